"""`Run`: the helpers that a training script calls for everything that is not its algorithm."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from gymnasium import spaces
from torch import nn

from ptan2 import _checks, envs
from ptan2._random import separate_globals
from ptan2.errors import InputError
from ptan2.evaluate import Policy, play_episodes, watch
from ptan2.run._config import RunConfig
from ptan2.run._task import TaskRun

Config = TypeVar("Config", bound=RunConfig)

_LONGEST_ATARI_GAME = 27_000
# A greedy agent in a deterministic game can fall into a loop, such as a rally that never ends.
_ATARI_PATIENCE = 1500
# For envs that have no time limit of their own, such as CliffWalking.
_LONGEST_EPISODE = 2000


class Run(TaskRun[Config]):
    """A run on a Gymnasium env. For one that no id can make, override `make_env`.

    with Run.from_flags(Config) as run:
        ...  # Build a net, a source and an engine from run.config.
        run.train(engine, batches, source, net, optimizer=optimizer)
    """

    def __init__(self, config: Config, script: str = "python") -> None:
        super().__init__(config, script)
        self._by_id = type(self).make_env is Run.make_env
        self._atari = self._by_id and envs.is_atari(config.env)
        self._evaluation_envs: Any = None
        # Making an env may draw from the global generators, which were just seeded for training.
        with separate_globals(0), contextlib.closing(self.make_env()) as env:
            self.observation_space, self.action_space = env.observation_space, env.action_space
            spec = None if self._atari else env.spec
        self._max_steps = _LONGEST_ATARI_GAME if self._atari else _LONGEST_EPISODE
        if spec is not None:
            self._max_steps = spec.max_episode_steps or self._max_steps
            self.pass_mark = spec.reward_threshold if self.pass_mark is None else self.pass_mark

    def make_env(self, render_mode: str | None = None) -> Any:
        """One env with whole games and real rewards."""
        return envs.make(**self._env_options(), render_mode=render_mode)

    @property
    def make_envs(self) -> Callable[..., Any]:
        """Call it for the training envs. It can be sent to another process and called there."""
        return self._plain_envs

    def score(self, net: Any, seed: int, final: bool) -> Sequence[float]:
        """Play greedily, on envs of its own."""
        episodes = self.config.eval_episodes
        if self._evaluation_envs is None:
            # An emulator is slow to start, so fewer of them play more games each.
            self._evaluation_envs = self._many(count=min(10 if self._atari else 20, episodes))
        agent, patience = self._policy(net).agent, _ATARI_PATIENCE if self._atari else None
        return play_episodes(
            self._evaluation_envs, agent, episodes, seed, self._max_steps, patience
        )

    def show(self, net: Any) -> dict[str, Any]:
        config = self.config
        playback = watch(self._policy(net), config.video, seed=config.seed, make_env=self.make_env)
        print(playback)
        return {"scores": playback.scores}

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
    def _many(self) -> Callable[..., Any]:
        if self._by_id:
            return functools.partial(envs.make_many, **self._env_options())
        return lambda count, **options: [self.make_env() for _ in range(count)]

    @property
    def _plain_envs(self) -> Callable[..., Any]:
        config = self.config
        return functools.partial(
            self._many,
            count=config.n_envs,
            clip_reward=config.clip_reward,
            episodic_life=config.episodic_life,
            num_threads=config.threads,
        )

    def _env_options(self) -> dict[str, Any]:
        return {"env_id": self.config.env, "ram": self.config.ram, "size": self.config.frame_size}

    def _policy(self, net: nn.Module) -> Policy:
        options = self._env_options() if self._by_id else None
        continuous = isinstance(self.action_space, spaces.Box)
        return Policy(net, options, self.device, continuous=continuous)

    def _close(self, source: Any) -> None:
        many, self._evaluation_envs = self._evaluation_envs, None
        for env in many if isinstance(many, list) else filter(None, [many]):
            env.close()
        super()._close(source)
