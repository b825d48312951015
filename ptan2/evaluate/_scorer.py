"""Scoring policies on one env, in the same way for a run, for `ptan2 eval` and from Python."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ptan2._data._random import separate_globals
from ptan2._util._gym_types import Env, Info, Observation, VecEnv, Wrapper
from ptan2.envs._copies import known_to_be_independent
from ptan2.evaluate._episodes import measure
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._results import Evaluation

_MOST_ENVS = 20
_MOST_EMULATORS = 10  # One is slow to start, so fewer of them play more games each.
# A greedy agent in a deterministic game can fall into a loop, such as a rally that never ends.
# This is five minutes of play, and longer than a whole game of Freeway.
_ATARI_PATIENCE = 4500


class Scorer:
    """Plays episode after episode on one new env, as a person would.

    Envs whose copies are known to give the same are played side by side, and kept until `close`.

    Args:
        make_many: Makes as many envs as it is asked for.
        example: One such env, which is only looked at.
        atari_protocol: That of an Atari game, and None for any other env.
    """

    def __init__(
        self,
        make_many: Callable[[int], list[Env] | VecEnv],
        example: Env,
        atari_protocol: str | None,
    ) -> None:
        self._make_many, self._independent = make_many, known_to_be_independent(example)
        self._most_envs = _MOST_ENVS if atari_protocol is None else _MOST_EMULATORS
        self._patience = _ATARI_PATIENCE if atari_protocol == "default" else None
        self._envs: list[Env] | VecEnv | None = None

    def measure(
        self, policy: Policy, episodes: int, seed: int, info_keys: Sequence[str] = ()
    ) -> Evaluation:
        """The same seed gives every policy the same games."""
        if self._envs is None:
            with separate_globals(seed):
                self._envs = self._make_many(
                    min(self._most_envs, episodes) if self._independent else 1
                )
        envs: Any = self._envs
        if isinstance(envs, list) and isinstance(envs[0], gym.Env):
            envs = [_NumberedGames(env, stride=len(envs)) for env in envs]
        patience = self._patience if policy.max_steps is None else None
        with contextlib.nullcontext() if self._independent else contextlib.closing(self):
            return measure(envs, policy, episodes, seed, patience=patience, info_keys=info_keys)

    def close(self) -> None:
        many, self._envs = self._envs, None
        if many is not None:
            for env in many if isinstance(many, list) else [many]:
                env.close()


class _NumberedGames(Wrapper):
    """Gives each game random numbers of its own, whatever the games before it have drawn.

    Only the first `reset` gets a seed, since an env may take one as a sign to rewind its data.
    """

    def __init__(self, env: Env, stride: int) -> None:
        super().__init__(env)
        self._stride, self._game = stride, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        if seed is not None:
            self._game = seed
            return self.env.reset(seed=seed)
        self._game += self._stride
        random: object = self.env.unwrapped.np_random
        if isinstance(random, np.random.Generator):
            random.bit_generator.state = type(random.bit_generator)(self._game).state
        elif isinstance(random, np.random.RandomState):  # As dm_control has it.
            random.seed(self._game % 2**32)
        return self.env.reset()
