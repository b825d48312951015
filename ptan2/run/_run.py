"""`Run`: the chores of a training script, which keeps its algorithm and its loop to itself."""

import contextlib
import functools
import inspect
import shutil
import sys
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import torch
from gymnasium import spaces
from ignite.engine import Engine, Events
from torch import Tensor, nn

from ptan2 import envs, ignite, nets, offline
from ptan2._data._random import seed_globals, separate_globals
from ptan2._runs._folder import CHECKPOINT
from ptan2._util import _checks
from ptan2.devices import pick_device
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy, watch
from ptan2.records import Rollout
from ptan2.run._built_in import built_in
from ptan2.run._config import DatasetConfig, RunConfig, TaskConfig, seed_for
from ptan2.run._device import suits_the_cpu
from ptan2.run._fine_tuning import load_start
from ptan2.run._precedence import resolve
from ptan2.run._script import Script, check_env_function
from ptan2.run._task import BLOCK_CHANNELS, GymTask, env_changes, name_for
from ptan2.run._trackers import import_tracker
from ptan2.run._training import Training
from ptan2.run._values import checked

Config = TypeVar("Config", bound=TaskConfig)
Item = TypeVar("Item")


class Run(Script[Config]):
    """Flags, a folder, evaluation, logs, checkpoints and stopping, around a loop that you write.

        with Run.from_flags(Config) as run:
            ...  # Build a net, a source and batches from run.config.
            for batch in run.loop(batches, source, net, optimizer=optimizer):
                ...

    Making one seeds the global generators. With a `RunConfig` it evaluates on that Gymnasium env;
    for one that no id can make, give a function as `make_env`, or override that method. With a
    plain `TaskConfig` it has no env, and you override `score` and `show`.

    Attributes:
        updates: The number of the batch in hand, from 1. It goes on counting after a resume.
        env_seed: For whatever the training data comes from.
        pass_mark: The mean score that counts as solved, if there is one.
        stops_early: Whether passing that by the margin ends the run.
        figures: Further results by name, which the final `score` may add for result.json.
        path: The run's folder, once the loop has begun.
    """

    path: Path
    updates: int = 0
    _from_python = False

    def __init__(
        self, config: Config, script: str = "python", *, make_env: Callable[..., Any] | None = None
    ) -> None:
        self._started = time.monotonic()
        super().__init__(config, script)
        if tracker := built_in(config, "track"):
            import_tracker(tracker)  # A missing extra is refused before any work is done.
        self.pass_mark, self.stops_early = config.pass_mark, True
        self.figures: dict[str, float] = {}
        self.env_seed = seed_for(config, "training")
        self._eval_from = config.eval_from
        self._logged_values: dict[str, Any] = {}
        self._final_result: dict[str, Any] | None = None
        self._in_block = False
        self._open_loop: Generator[Any, None, None] | None = None
        seed_globals(seed_for(config, "globals"))
        self._optional_task: GymTask | None = None
        self._from_function, self._gave_out_envs = make_env is not None, False
        own = None if type(self).make_env is Run.make_env else self.make_env
        if make_env is not None and (own is not None or not self._has_env()):
            raise InputError("This run makes its own env, so it has no use for make_env.")
        if (folder := config.resume or config.play) and Path(folder, "config.json").is_file():
            check_env_function(Path(folder), make_env)
        if self._has_env():
            task = GymTask(config, self.device, own, self._inputs == "dtype", make_env)
            self._optional_task = task
            self.observation_space, self.action_space = task.observation_space, task.action_space
            if config.device == "auto" and suits_the_cpu(config, task.observation_space):
                self.device = task.device = pick_device("cpu")
            self.pass_mark = task.threshold if self.pass_mark is None else self.pass_mark

    @classmethod
    @contextlib.contextmanager
    def from_flags(
        cls,
        config_type: type[Config],
        description: str | None = None,
        args: Sequence[str] | None = None,
        script: str | None = None,
    ) -> Iterator[Self]:
        """Parse the command line. Inside the block, bad input exits with one line of text."""
        with super().from_flags(config_type, description, args, script) as run, run:
            yield run

    @classmethod
    def from_settings(
        cls,
        config_type: type[Config],
        /,
        script: str = "python",
        make_env: Callable[..., Any] | None = None,
        **settings: Any,
    ) -> Self:
        """`from_flags` for a program: `with Run.from_settings(Config, steps=3000) as run:`.

        Each keyword stands for the flag of its name. Bad input raises an `InputError`, and Ctrl-C
        saves the run and then raises `KeyboardInterrupt`.

        Args:
            script: The name that the folder keeps. A resumed run must give the same.
            make_env: A function that makes a new env at each call, in place of an id. It gets
                `env_kwargs` as its keywords. To resume or play the run, give it again.
        """
        given = checked(config_type, settings)
        unnamed = None if make_env is None else name_for(make_env)
        config = resolve(config_type, script, given, default_env=unnamed)
        if built_in(config, "dry_run"):
            raise InputError("dry_run is for the command line. To check settings, use make_config.")
        run = cls(config, script) if make_env is None else cls(config, script, make_env=make_env)
        run._from_python = True
        return run

    def loop(
        self, batches: Iterable[Item], source: Any, net: nn.Module, **parts: Any
    ) -> Iterator[Item]:
        """Yield `batches` until the pass mark or the budget, and then report the result.

        Between two batches it logs, evaluates and saves, and a resumed run goes on from there.
        With --play it shows the folder's policy, and yields nothing. You may `break` out of it
        inside the run's `with` block, whose end then saves and reports.

        Args:
            source: Has `env_steps`, `pop_rewards_steps` and a state. It is closed at the end.
            net: What is evaluated, and saved as the policy.
            parts: The other things to save: the optimizer, a target net, a dict of your own.
        """

        def iterate() -> Generator[Item, None, None]:
            with self.attach(self.engine, batches, source, net, **parts) as data:
                try:
                    yield from ignite.iterate(self.engine, data)
                except GeneratorExit:  # Python does not tell a break from an error here.
                    warnings.warn(
                        "The loop was left early, so nothing has been saved since the last "
                        "checkpoint. Inside `with Run(...) as run:` a break ends the run in order.",
                        stacklevel=2,
                    )
                    raise

        loop = iterate()
        if self._in_block:
            self._open_loop = loop
        return loop

    @contextlib.contextmanager
    def attach(
        self, engine: Engine, batches: Iterable[Item], source: Any, net: nn.Module, **parts: Any
    ) -> Iterator[Iterable[Item]]:
        """`loop` for your own engine: `with run.attach(...) as data: engine.run(data)`.

        It attaches handlers for episodes, evaluation, stopping, logs and checkpoints.
        """
        if self._final_result is not None:
            raise InputError(f"The run in {self.path} has ended. Make a new Run to train again.")
        engine.add_event_handler(
            Events.EPOCH_STARTED | Events.ITERATION_STARTED, self._count_update
        )
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add_logged)
        with self._attach(engine, batches, source, net, parts) as data:
            yield data

    @functools.cached_property
    def engine(self) -> Engine:
        """The engine whose events `loop` fires. Attach any further handlers before the loop."""
        return Engine(lambda engine, batch: None)

    def log(self, **values: Any) -> None:
        """Note numbers or 0-d tensors. TensorBoard gets the latest of each, from time to time.

        A `loss` that is not finite stops the run, and `epsilon` is shown in the progress bar.
        """
        for name, value in values.items():
            if not (value is None or isinstance(value, Real) or getattr(value, "ndim", 1) == 0):
                raise InputError(f"run.log takes single numbers, but {name} is {value!r:.60}.")
            self._logged_values[name] = value.detach() if isinstance(value, Tensor) else value

    def finish(self) -> dict[str, Any]:
        """What result.json says, or with --play what `show` gave. It ends a loop that was left."""
        if loop := self._take_open_loop():
            self.engine.terminate()
            next(loop, None)
        if self._final_result is None:
            raise InputError("The run has no result, since its loop has not ended in order.")
        return self._final_result

    def train(
        self, engine: Engine, batches: Iterable[Any], source: Any, net: nn.Module, **parts: Any
    ) -> dict[str, Any]:
        """`attach`, `engine.run` and `finish` in one call."""
        with self._attach(engine, batches, source, net, parts) as data:
            if not self.config.play:
                engine.run(data)
        return cast(dict[str, Any], self._final_result)

    def __enter__(self) -> Self:
        self._in_block = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._in_block = False
        if error is None and self._open_loop and _is_under_way(self._open_loop):
            # A break looks the same as an error that the script caught halfway through an update.
            if (earlier := self.path / CHECKPOINT).exists():
                shutil.copyfile(earlier, earlier.with_stem("checkpoint-before-break"))
            self.finish()
        elif error is not None and (loop := self._take_open_loop()):
            loop.throw(error)

    def score(self, net: Any, seed: int, final: bool) -> Sequence[float]:
        """The scores of `config.eval_episodes` episodes. Only `final` ones go in result.json.

        `net` is a copy, in eval mode and without noise. The global generators are set aside.
        By default it plays greedily, on envs of its own.
        """
        return self._gym_task.play(self._policy(net).agent, seed)

    def show(self, net: Any) -> dict[str, Any]:
        """What --play does with the best net."""
        config = self.config
        policy, limit = self._policy(net), getattr(config, "eval_max_steps", None)
        playback = watch(
            policy, config.video, seed=config.seed, make_env=self.make_env, max_steps=limit
        )
        print(playback)
        return {"scores": playback.scores}

    def make_env(self, render_mode: str | None = None) -> Any:
        """One env with whole games and real rewards."""
        self._gave_out_envs = True
        return envs.make(**self._gym_task.evaluation_options, render_mode=render_mode)

    @property
    def make_envs(self) -> Callable[..., Any]:
        """Call it for `config.n_envs` training envs, which are `make_env`'s if that is your own."""
        self._gave_out_envs = True
        return self._gym_task.make_training_envs

    @functools.cached_property
    def env_options(self) -> dict[str, Any]:
        """The keywords of `envs.make_many` for training, from all the env's flags."""
        self._gave_out_envs = True
        if not self._gym_task.by_id:
            raise InputError("This run has its own make_env, so get its envs from run.make_envs().")
        return self._gym_task.training_options | {"observe": self._gym_task.packer()}

    @property
    def single_env_options(self) -> dict[str, Any]:
        """The same for `envs.make`, which makes one env, and never uses ALE's vector env."""
        for_many = ("observe", "num_threads")
        return {name: value for name, value in self.env_options.items() if name not in for_many}

    @property
    def action_count(self) -> int:
        """The number of actions. It is an `InputError` to ask if they are not discrete."""
        return int(self.require_discrete().n)

    @functools.cached_property
    def state_count(self) -> int:
        """The number of states, for a table. It is an `InputError` to ask if none can hold them."""
        self.require_discrete("A table")
        space = self.observation_space
        if not isinstance(space, spaces.Discrete) or space.start != 0:
            raise InputError(
                f"A table needs states that are numbered from 0, but {self.config.env} has "
                f"{type(space).__name__} observations."
            )
        return int(space.n)

    def require_discrete(self, who: str = "This script") -> Any:
        """The action space. It is an `InputError`, which names `who`, if that is not discrete."""
        if not isinstance(self.action_space, spaces.Discrete):
            raise self._wrong_actions(f"{who} needs discrete actions")
        return self.action_space

    def require_continuous(self, bounded: bool = True) -> spaces.Box:
        """The action space. It is an `InputError` if that is not a Box of floats."""
        space: Any = self.action_space
        if not _checks.is_continuous(space) or (bounded and not space.is_bounded()):
            need = "continuous actions with bounds" if bounded else "continuous actions"
            raise self._wrong_actions(f"This script needs {need}")
        return cast(spaces.Box, space)

    def patch_encoder(self, block_channels: int = BLOCK_CHANNELS) -> nets.PatchEncoder | None:
        """With --pixels patches a new encoder that knows the env's background, and else None."""
        patches = getattr(self.config, "pixels", None) == "patches"
        return self._gym_task.patch_encoder(block_channels) if patches else None

    def sample_states(self) -> list[Any]:
        """About 250 observations, from random play or from the run's dataset."""
        return self._gym_task.sample_states()

    def sample_episodes(self, net: nn.Module, gamma: float) -> Rollout:
        """Episodes that `net` plays greedily on an env of their own, until they have 1,000 steps.

        Their rewards and endings are those of training, so a Q-net should predict their returns.
        One that lasts 2,000 steps is cut there. They leave the run as it was.
        """
        seed = seed_for(self.config, f"episodes at update {self.updates}")
        player = self._policy(net).agent_for(self.action_space)
        return self._gym_task.sample_episodes(player, gamma, seed)

    def support(self, v_min: float | None, v_max: float | None) -> tuple[float, float]:
        """The ends of a categorical support. One that is None is guessed from random play."""
        if v_min is not None and v_max is not None:
            return v_min, v_max
        bound = self._gym_task.guess_largest_return()
        return -bound if v_min is None else v_min, bound if v_max is None else v_max

    def load_dataset(self) -> offline.Dataset:
        """The data of a `DatasetConfig`, checked against the env, which then only evaluates.

        Call it first, since `patch_encoder` and `support` look at the data from then on. --play
        learns nothing, so it reads no file and gets one random step in the data's place.
        """
        task = self._gym_task
        dataset = (
            task.one_random_step() if self.config.play else self._note_dataset(task.read_dataset())
        )
        task.get_dataset, self._eval_from = lambda: dataset, None
        return dataset

    def seed_for(self, purpose: str) -> int:
        """A seed that follows from --seed, and is unrelated to those for other purposes."""
        return seed_for(self.config, purpose)

    @contextlib.contextmanager
    def _attach(
        self, engine: Engine, batches: Any, source: Any, net: nn.Module, parts: dict[str, Any]
    ) -> Iterator[Iterator[Any]]:
        config = self.config
        with contextlib.ExitStack() as stack:
            stack.callback(self._close, source)
            if config.play:
                self.path = Path(config.play)
                self._final_result = self.show(load_policy(self.path, self.device, net).net)
                ignite.Stopper().attach(engine)  # It registers the events that a script may use.
                yield iter(())
                return
            self._refuse_other_envs(source)
            resumes = config.resume and Path(config.resume, CHECKPOINT).exists()
            if (start := built_in(config, "init_from")) and not resumes:
                task = self._optional_task
                load_start(Path(start), net, parts, task is not None and task.made_patch_encoder)
            folder = stack.enter_context(contextlib.closing(self._open_folder(config.name)))
            self.path = folder.path
            # Adam's averages for idle weights decay into denormals, which CPUs are very slow at.
            torch.set_flush_denormal(True)
            stack.callback(torch.set_flush_denormal, False)
            training = Training(self, folder, source, net)
            training.attach(engine, batches, parts)
            self._write_config(folder, **{"env_from_function": True} if self._from_function else {})
            with training.tracking(), training.running(engine, batches) as data:
                yield data
            self._final_result = training.result

    def _refuse_other_envs(self, source: Any) -> None:
        """A script that makes its envs from the bare id would train on one env and test another."""
        if (
            self._optional_task is None
            or self._gave_out_envs
            or isinstance(source, offline.Batches)
        ):
            return
        changes = [f"--{name.replace('_', '-')}" for name in env_changes(self.config)]
        if changes or self._from_function:
            raise InputError(
                f"This script does not take its envs from the run, so {[*changes, 'make_env'][0]} "
                "would not reach them. Make them with run.make_envs()."
            )

    def _announce(self) -> None:
        """Not yet: training names the preset after the folder, once nothing has been refused."""

    def _note_dataset(self, dataset: offline.Dataset) -> offline.Dataset:
        print(dataset, file=sys.stderr, flush=True)
        if isinstance(self.config, DatasetConfig) and self.config.pass_mark is None:
            self.pass_mark, self.stops_early = dataset.mean_return, False
        return dataset

    def _count_update(self, engine: Engine) -> None:
        self.updates = engine.state.iteration

    def _add_logged(self, engine: Engine) -> None:
        if self._logged_values:
            state: Any = engine.state
            if not isinstance(state.output, dict):
                state.output = {} if state.output is None else {"loss": state.output}
            state.output = self._logged_values | state.output

    def _take_open_loop(self) -> Generator[Any, None, None] | None:
        loop, self._open_loop = self._open_loop, None
        return loop if loop and _is_under_way(loop) else None

    def _has_env(self) -> bool:
        return isinstance(self.config, RunConfig)

    @property
    def _gym_task(self) -> GymTask:
        if self._optional_task is None:
            raise InputError("This run has no env. Use a RunConfig, or override score and show.")
        return self._optional_task

    def _wrong_actions(self, need: str) -> InputError:
        actions = _checks.describe_actions(self.action_space)
        return InputError(f"{need}, but {self.config.env} has {actions}.")

    def _policy(self, net: nn.Module) -> Policy:
        if (task := self._optional_task) is None:
            return Policy(net, None, self.device)
        knows_its_start = any(isinstance(part, nets.MultiDiscretePolicy) for part in net.modules())
        return Policy(
            net,
            task.policy_options,
            self.device,
            action_space=task.own_space if knows_its_start else task.policy_space,
            observation_space=task.observation_space,
        )

    def _scores(self, policy: Policy, purpose: str) -> Sequence[float]:
        """Each `purpose` has its own seeds."""
        seed = seed_for(self.config, purpose)
        with separate_globals(seed), torch.no_grad():
            return self.score(policy.net, seed, purpose == "final")

    def _pop_infos(self, evaluation: bool) -> dict[str, float]:
        """The means of `is_success` and of --info-keys, in the latest episodes of that kind."""
        if (task := self._optional_task) is None:
            return {}
        if not evaluation:
            return task.pop_training_figures()
        figures, task.figures = task.figures, {}
        return figures

    def _close(self, source: Any) -> None:
        for thing in (self._optional_task, *getattr(source, "pool", ()), source):
            if thing is not None and hasattr(thing, "close"):
                thing.close()


def _is_under_way(loop: Generator[Any, None, None]) -> bool:
    return inspect.getgeneratorstate(loop) == inspect.GEN_SUSPENDED
