"""`Run`: the chores of a training script, which keeps its algorithm and its loop to itself."""

import contextlib
import dataclasses
import functools
import shutil
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Generic, Self, cast

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from typing_extensions import TypeVar

from ptan2 import ignite, nets, offline, optim, units
from ptan2._data._protocols import ReportsEpisodes
from ptan2._data._random import seed_globals, separate_globals
from ptan2._runs._folder import CHECKPOINT, Folder
from ptan2._runs._sources import digest_of_file
from ptan2._util._named import name_for
from ptan2.agent import TargetNet
from ptan2.envs._games import FoundGame
from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.records import Batch, Rollout
from ptan2.run import _provenance, _speed
from ptan2.run._command import command_line
from ptan2.run._config import CustomOptions, GymConfig, chosen_policy, seed_for
from ptan2.run._custom import (
    Brought,
    custom_settings,
    envs_for_handlers,
    handlers_of,
    saved_parts,
    take_objects,
)
from ptan2.run._envs import MakeEnv
from ptan2.run._fine_tuning import load_start
from ptan2.run._game_task import GameTask
from ptan2.run._gym_task import GymTask
from ptan2.run._leaving import Loop
from ptan2.run._log_task import LogTask
from ptan2.run._origin import check_env_function, continued_folder
from ptan2.run._precedence import ONLY_LOGS, resolve
from ptan2.run._saving import STANDARDIZER
from ptan2.run._script import Script, parse
from ptan2.run._shortcuts import TaskShortcuts
from ptan2.run._task import NO_ENV, Config, Task
from ptan2.run._trackers import import_tracker
from ptan2.run._training import Training

Item = TypeVar("Item")
Result = TypeVar("Result")
TaskType = TypeVar("TaskType", bound=Task[Any], default=GymTask)


class Run(Script[Config], TaskShortcuts, Generic[Config, TaskType]):
    """Settings, a folder, logs, checkpoints and stopping, around a loop that you write.

        with Run.from_flags(Config) as run:
            ...  # Build a net, a source and batches from run.config.
            for batch in run.loop(batches, source, net, optimizer=optimizer):
                ...

    Making one seeds the global generators. Its `task` makes the envs and scores the net. What a
    `GymTask` offers can also be asked of the run, as in `run.make_envs()` and `run.action_count`.

    Args:
        script: The name that the folder keeps. A resumed run must give the same.
        make_env: A function that makes a new env at each call, in place of an id. It gets
            `env_kwargs` as its keywords. To resume or play the run, give it again.
        task: A subclass of `Task`. By default it is `GymTask` for a config that describes an env.

    Attributes:
        updates: The number of the batch in hand, from 1. It goes on counting after a resume.
        env_seed: For whatever the training data comes from.
        path: The run's folder, once the loop has begun.
    """

    path: Path
    updates: int = 0
    _from_python = False
    _standardizer: units.Standardizer | None = None

    def __init__(
        self,
        config: Config,
        script: str = "python",
        *,
        make_env: MakeEnv | None = None,
        task: Callable[[Config, torch.device], TaskType] | None = None,
        _brought: Brought | None = None,
    ) -> None:
        self._started = time.monotonic()
        super().__init__(config, script)
        if config.track:
            import_tracker(config.track)  # A missing extra is refused before any work is done.
        self.env_seed = seed_for(config, "training")
        self._logged_values: dict[str, object] = {}
        self._final_result: dict[str, Any] | None = None
        self._in_block = False
        self._open_loop: Loop[Any] | None = None
        self._from_function = make_env is not None
        if (folder := continued_folder(config)) and (folder / "config.json").is_file():
            check_env_function(folder, self._from_function)
        self._brought = _brought or Brought()
        self._handlers = handlers_of(config, self._brought)
        self._code |= _provenance.of_parts(custom_settings(config).encoder, self._handlers)
        seed_globals(seed_for(config, "globals"))
        self._task = self._make_task(task, make_env)
        self.device = self._task.device
        if not continued_folder(config):
            on_cuda = self.device.type == "cuda"
            self._conventions = dataclasses.replace(self._conventions, began_on_cuda=on_cuda)

    @functools.cached_property
    def task(self) -> TaskType:
        """What makes the envs and scores the net."""
        return cast(TaskType, self._task)

    def _make_task(
        self, task: Callable[[Config, torch.device], TaskType] | None, make_env: MakeEnv | None
    ) -> Task[Any]:
        config = self.config
        own = None if type(self).make_env is Run.make_env else self.make_env
        if task is None and isinstance(config, GymConfig) and not (own and make_env):
            if config.env == ONLY_LOGS:
                return LogTask(config, self.device)
            try:
                return GymTask(config, self.device, make_env, own, self._brought)
            except FoundGame as found:
                if found.game is None:  # It was made in a worker.
                    raise
                with separate_globals(0):
                    return GameTask(config, self.device, found.game, make_env)
        if make_env is not None:
            raise InputError("This run makes its own env, so it has no use for make_env.")
        return Task(config, self.device) if task is None else task(config, self.device)

    @classmethod
    @contextlib.contextmanager
    def from_flags(
        cls,
        config_type: type[Config],
        description: str | None = None,
        args: Sequence[str] | None = None,
        script: str | None = None,
        *,
        task: Callable[[Config, torch.device], TaskType] | None = None,
    ) -> Iterator[Self]:
        """Parse the command line. Inside the block, bad input exits with one line of text."""
        with command_line():
            config, script = parse(config_type, description, args, script)
            with cls(config, script, **_given(task=task)) as run:
                yield run

    @classmethod
    def from_settings(
        cls,
        config_type: type[Config],
        /,
        script: str = "python",
        make_env: MakeEnv | None = None,
        **settings: object,
    ) -> Self:
        """`from_flags` for a program: `with Run.from_settings(Config, steps=3000) as run:`.

        Each keyword stands for the flag of its name, and `task` may be a subclass of `Task`. Bad
        input raises an `InputError`, and Ctrl-C saves the run and then raises `KeyboardInterrupt`.
        """
        task = settings.pop("task") if callable(settings.get("task")) else None
        brought = take_objects(settings) if issubclass(config_type, CustomOptions) else None
        unnamed = None if make_env is None else name_for(make_env)
        config = resolve(config_type, script, settings, default_env=unnamed)
        if config.dry_run:
            raise InputError("dry_run is for the command line. To check settings, use make_config.")
        run = cls(config, script, **_given(make_env=make_env, task=task, _brought=brought))
        run._from_python = True
        return run

    def standardize(
        self, *parts: nn.Module | TargetNet, critics: nn.Module | None = None
    ) -> units.Standardizer:
        """Pass each `Batch` of the loop through a `units.Standardizer` with these arguments.

        It follows the config's `UnitOptions`, and is saved with the run. A loop that makes its own
        batches calls the standardizer itself.
        """
        self._standardizer = units.Standardizer(
            *parts, critics=critics, rewards=self.scales_rewards
        )
        return self._standardizer

    @property
    def reward_scale(self) -> float:
        """What `standardize` now multiplies rewards by, and so values too."""
        return 1.0 if self._standardizer is None else self._standardizer.reward_scale

    def make_update(
        self,
        loss_function: Callable[..., Result],
        optimizer: torch.optim.Optimizer,
        steps_per_update: float | None,
        grad_clip: float | None = None,
    ) -> optim.Update[Result]:
        """An `optim.Update` that follows `SpeedOptions`, or compiles if the budget repays that.

        Args:
            steps_per_update: How many of the run's steps pass for each call. With None it compiles
                only if asked to, which suits batches that change their shape.
        """
        wait = None
        if (asked := getattr(self.config, "compile", None)) is not None:
            wait = 0 if asked else None
        elif steps_per_update is not None:
            wait = _speed.updates_before_compiling(self._task, steps_per_update)
            if wait == 0 and _speed.COMPILING not in self._task.remarks:
                self._task.remarks.append(_speed.COMPILING)
        return optim.Update(
            loss_function,
            optimizer,
            compile=wait is not None,
            compile_after=wait or 0,
            grad_clip=grad_clip,
        )

    def replays_on_gpu(self, records: int) -> bool:
        """Whether a buffer of this size should be a `DeviceBuffer`, and its stream act ahead."""
        return self._conventions.began_on_cuda and _speed.fits_on_a_gpu(self._task, records)

    def loop(
        self, batches: Iterable[Item], source: ReportsEpisodes, net: nn.Module, **parts: object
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

        if not self._in_block:
            return iterate()
        self._open_loop = Loop(iterate())
        return self._open_loop

    @contextlib.contextmanager
    def attach(
        self,
        engine: Engine,
        batches: Iterable[Item],
        source: ReportsEpisodes,
        net: nn.Module,
        **parts: object,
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
        with contextlib.ExitStack() as stack:
            stack.callback(self._close, source)
            if self.config.play:
                self.path = self._task.path = Path(self.config.play)
                policy = load_policy(self.path, self.device, net, chosen_policy(self.config))
                self._final_result = self.show(policy.net)
                ignite.Stopper().attach(engine)  # It registers the events that a script may use.
                yield iter(())
            else:
                yield stack.enter_context(self._training(engine, batches, source, net, parts))

    @functools.cached_property
    def engine(self) -> Engine:
        """The engine whose events `loop` fires. Attach any further handlers before the loop."""
        return Engine(lambda engine, batch: None)

    def log(self, **values: float | Tensor | None) -> None:
        """Note numbers or 0-d tensors. TensorBoard gets the latest of each, from time to time.

        A `loss` that is not finite stops the run, and `epsilon` is shown in the progress bar.
        """
        for name, value in values.items():
            if not (value is None or isinstance(value, Real) or getattr(value, "ndim", 1) == 0):
                raise InputError(f"run.log takes single numbers, but {name} is {value!r:.60}.")
            self._logged_values[name] = value.detach() if isinstance(value, Tensor) else value

    def finish(self) -> dict[str, Any]:
        """What result.json says, or with --play what `show` gave. It ends a loop that was left."""
        self._leave_loop(None)
        if self._final_result is None:
            raise InputError("The run has no result, since its loop has not ended in order.")
        return self._final_result

    def __enter__(self) -> Self:
        self._in_block = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._in_block = False
        with contextlib.closing(self._task):
            self._leave_loop(error)

    def _leave_loop(self, error: BaseException | None) -> None:
        loop = self._open_loop
        if loop is None or not loop.under_way:
            return
        self._open_loop = None
        if error is None and not loop.left_by_error:
            # The script may have caught an error halfway through an update, and then left.
            if (earlier := self.path / CHECKPOINT).exists():
                shutil.copyfile(earlier, earlier.with_stem("checkpoint-before-break"))
            self.engine.terminate()
            next(loop.items, None)
        else:
            with contextlib.suppress(_CaughtByScript):
                loop.items.throw(error or _CaughtByScript())

    def seed_for(self, purpose: str) -> int:
        """A seed that follows from --seed, and is unrelated to those for other purposes."""
        return seed_for(self.config, purpose)

    def sample_episodes(self, net: nn.Module, gamma: float) -> Rollout:
        """`GymTask.sample_episodes`, with a seed that follows from the update in hand."""
        if not isinstance(self._task, GymTask):
            raise InputError(NO_ENV)
        seed = self.seed_for(f"episodes at update {self.updates}")
        return self._task.sample_episodes(net, gamma, seed)

    @contextlib.contextmanager
    def _training(
        self,
        engine: Engine,
        batches: Iterable[Item],
        source: ReportsEpisodes,
        net: nn.Module,
        parts: dict[str, object],
    ) -> Iterator[Iterator[Item]]:
        config, task = self.config, self._task
        if isinstance(task, GymTask) and not isinstance(source, offline.Batches):
            task.refuse_other_envs()
        if standardizer := self._standardizer or _for_open_supports(net, *parts.values()):
            parts = parts | {STANDARDIZER: standardizer}
            engine.add_event_handler(Events.GET_BATCH_COMPLETED, _standardize, standardizer)
        if config.init_from and not (config.resume and Path(config.resume, CHECKPOINT).exists()):
            keep_background = isinstance(task, GymTask) and task.made_patch_encoder
            load_start(Path(config.init_from), chosen_policy(config), net, parts, keep_background)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(contextlib.closing(self._open_folder(config.name)))
            self.path = task.path = folder.path
            # Adam's averages for idle weights decay into denormals, which CPUs are very slow at.
            torch.set_flush_denormal(True)
            stack.callback(torch.set_flush_denormal, False)
            if self._conventions.wide_layers:
                dtype = _speed.learning_dtype(config, self.device)
                stack.enter_context(nets.multiply_in(dtype, *_nets_among(net, *parts.values())))
            files = _provenance.of_data(config)
            training = Training(
                task, self.score, folder, source, net, self._started, self._from_python, files
            )
            parts = parts | task.saved_parts(net) | saved_parts(self._handlers)
            training.attach(engine, batches, parts)
            vars(engine.state).update(run=self, source=source, envs=envs_for_handlers(source))
            for handler in self._handlers:
                handler.attach(engine)
            self._write_config(folder, self._from_function, env=task.sources)
            stack.callback(self._note_data, folder, files)
            with training.tracking(), training.running(engine, batches) as data:
                yield data
            self._final_result = training.result

    def _note_data(self, folder: Folder, files: dict[str, str]) -> None:
        """A file that has changed meanwhile is one that the run writes, and does not read."""
        if read := {name: one for name, one in files.items() if digest_of_file(Path(name)) == one}:
            self._write_config(folder, self._from_function, env=self._task.sources, data=read)

    def _announce(self) -> None:
        """Not yet: training names the preset after the folder, once nothing has been refused."""

    def _count_update(self, engine: Engine) -> None:
        self.updates = engine.state.iteration

    def _add_logged(self, engine: Engine) -> None:
        if self._logged_values:
            state: Any = engine.state
            if not isinstance(state.output, dict):
                state.output = {} if state.output is None else {"loss": state.output}
            state.output = self._logged_values | state.output

    def _close(self, source: ReportsEpisodes) -> None:
        for thing in (self._task, *getattr(source, "pool", ()), source):
            if hasattr(thing, "close"):
                thing.close()


class _CaughtByScript(Exception):
    """Stands for an error that ended the loop, and that the script has dealt with."""


def _standardize(engine: Engine, standardizer: units.Standardizer) -> None:
    if isinstance(engine.state.batch, Batch):
        standardizer(engine.state.batch)


def _nets_among(*parts: object) -> list[nn.Module]:
    models = (part.target_model if isinstance(part, TargetNet) else part for part in parts)
    return [model for model in models if isinstance(model, nn.Module)]


def _for_open_supports(*parts: object) -> units.Standardizer | None:
    """For a script that standardises nothing, but has left an end of a support open."""
    layers = nn.ModuleList(_nets_among(*parts)).modules()
    heads = [one for one in layers if isinstance(one, nets.Categorical) and one.has_open_end]
    return units.Standardizer(*heads, rewards=False) if heads else None


def _given(**options: object) -> dict[str, Any]:
    """Those that are not None, since a subclass's `__init__` need not take the others."""
    return {name: value for name, value in options.items() if value is not None}
