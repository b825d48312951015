"""`Run`: the helpers that a training script calls for everything that is not its algorithm."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import torch
from gymnasium import spaces
from ignite.engine import Engine
from torch import nn

from ptan2 import _checks, envs
from ptan2._random import seed_globals
from ptan2.errors import InputError
from ptan2.evaluate import load_policy, watch
from ptan2.run._config import RunConfig, seed_for
from ptan2.run._judge import Judge
from ptan2.run._script import Script
from ptan2.run._training import Training

Config = TypeVar("Config", bound=RunConfig)


class Run(Script[Config]):
    """A script's settings, envs and folder. Making one seeds the global generators.

    with Run.from_flags(Config) as run:
        ...  # Build a net, a source and an engine from run.config.
        run.train(engine, batches, source, net, optimizer=optimizer)
    """

    def __init__(self, config: Config, script: str = "python") -> None:
        self._started = time.monotonic()
        super().__init__(config, script)
        with contextlib.closing(envs.make(**self._env_options())) as env:
            self.observation_space, self.action_space = env.observation_space, env.action_space
            self._judge = Judge(config, self._env_options(), env, self.device)
        self.env_seed = seed_for(config, "training")
        seed_globals(seed_for(config, "globals"))

    @property
    def make_envs(self) -> Callable[..., Any]:
        """Call it for the training envs. It can be sent to another process and called there."""
        return self._plain_envs

    @property
    def action_count(self) -> int:
        """The number of actions. It is an `InputError` to ask if they are not discrete."""
        return int(self._require_discrete("This script").n)

    def require_continuous(self, bounded: bool = True) -> spaces.Box:
        """The action space. It is an `InputError` if that is not a Box of floats."""
        space: Any = self.action_space
        if not _checks.is_continuous(space) or (bounded and not space.is_bounded()):
            raise self._wrong_actions(
                "This script needs continuous actions" + " with bounds" * bounded
            )
        return cast(spaces.Box, space)

    @property
    def _discrete(self) -> bool:
        """Which of the two it is, for a script that takes discrete or continuous actions."""
        discrete = isinstance(self.action_space, spaces.Discrete)
        if not (discrete or _checks.is_continuous(self.action_space)):
            raise self._wrong_actions("This script needs discrete or continuous actions")
        return discrete

    def _require_discrete(self, who: str) -> Any:
        if not isinstance(self.action_space, spaces.Discrete):
            raise self._wrong_actions(f"{who} needs discrete actions")
        return self.action_space

    def _wrong_actions(self, need: str) -> InputError:
        space, kind = self.action_space, "compound"
        if isinstance(space, spaces.Box):
            kind = "continuous" if space.is_bounded() else "unbounded continuous"
            kind = kind if _checks.is_continuous(space) else "integer-array"
        elif isinstance(space, spaces.Discrete):
            kind = "discrete"
        return InputError(
            f"{need}, but {self.config.env} has {kind} ones ({type(space).__name__})."
        )

    @property
    def _plain_envs(self) -> Callable[..., Any]:
        config = self.config
        return functools.partial(
            envs.make_many,
            count=config.n_envs,
            clip_reward=config.clip_reward,
            episodic_life=config.episodic_life,
            num_threads=config.threads,
            **self._env_options(),
        )

    def train(
        self, engine: Engine, batches: Iterable[Any], source: Any, net: nn.Module, **parts: Any
    ) -> dict[str, Any]:
        """Run `engine` to the pass mark or the budget, and return what result.json says.

        It attaches handlers for episodes, evaluation, stopping, logs and checkpoints. `parts`
        are the other things to save: the optimizer, a target net, handlers of your own. With
        --play, it plays the folder's policy and returns its scores.
        """
        config = self.config
        if config.play:
            playback = watch(
                load_policy(config.play, self.device, net), config.video, seed=config.seed
            )
            print(playback)
            return {"scores": playback.scores}
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(contextlib.closing(self._open_folder(config.name)))
            stack.callback(self._close_envs, source)
            # Adam's averages for idle weights decay into denormals, which CPUs are very slow at.
            torch.set_flush_denormal(True)
            stack.callback(torch.set_flush_denormal, False)
            training = Training(config, folder, self._judge, source, net, self._started)
            training.attach(engine, batches, parts)
            self._write_config(folder)
            return training.run(engine, batches)

    def _close_envs(self, source: Any) -> None:
        self._judge.close()
        for thing in (*getattr(source, "pool", ()), source):
            if hasattr(thing, "close"):
                thing.close()

    def _env_options(self) -> dict[str, Any]:
        return {"env_id": self.config.env, "ram": self.config.ram, "size": self.config.frame_size}
