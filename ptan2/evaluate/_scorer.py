"""Scoring policies on one env, in the same way for a run, for `ptan2 eval` and from Python."""

import contextlib
import functools
import random
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ptan2._data._random import separate_globals
from ptan2._util._gym_types import Env, Info, Observation, VecEnv, Wrapper
from ptan2.envs._elsewhere import apply_to
from ptan2.evaluate._episodes import Rule, measure
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._results import Evaluation

_MOST_ENVS = 20
_MOST_EMULATORS = 10  # One is slow to start, so fewer of them play more games each.
# A greedy agent in a deterministic game can fall into a loop, such as a rally that never ends.
# This is five minutes of play, and longer than a whole game of Freeway.
_ATARI_PATIENCE = 4500
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Scorer:
    """Plays episode after episode on one new env, as a person would.

    Envs whose copies are known to give the same are played side by side, and kept until `close`.

    Args:
        make_many: Makes as many envs as it is asked for.
        independent: Whether they are known to give the same side by side.
        atari_protocol: That of an Atari game, and None for any other env.
    """

    def __init__(
        self,
        make_many: Callable[[int], list[Env] | VecEnv],
        independent: bool,
        atari_protocol: str | None,
    ) -> None:
        self._make_many, self._independent = make_many, independent
        self._most_envs = _MOST_ENVS if atari_protocol is None else _MOST_EMULATORS
        self._patience = _ATARI_PATIENCE if atari_protocol == "default" else None
        self._envs: list[Env] | VecEnv | None = None
        self._count = 0

    def measure(
        self,
        policy: Policy | Rule,
        episodes: int,
        seed: int,
        info_keys: Sequence[str] = (),
        max_steps: int | None = None,
    ) -> Evaluation:
        """The same seed gives every policy the same games."""
        count = min(self._most_envs, episodes) if self._independent else 1
        if self._envs is None or count != self._count:
            self.close()
            with separate_globals(seed):
                self._envs, self._count = self._make_many(count), count
        envs: Any = self._envs
        if isinstance(envs, list) and isinstance(envs[0], gym.Env):
            envs = [_NumberedGames(env, stride=len(envs)) for env in envs]
        max_steps = getattr(policy, "max_steps", None) if max_steps is None else max_steps
        patience = self._patience if max_steps is None else None
        with contextlib.nullcontext() if self._independent else contextlib.closing(self):
            return measure(envs, policy, episodes, seed, max_steps, patience, info_keys)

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
            # Its `reset` may overlook a generator. `measure` has seeded the global ones.
            apply_to(self.env, functools.partial(_reseed_all, seed=seed, alone=False))
            return self.env.reset(seed=seed)
        self._game += self._stride
        # Envs side by side would share the global generators, and are known to use none.
        apply_to(self.env, functools.partial(_reseed_all, seed=self._game, alone=self._stride == 1))
        return self.env.reset()


def _reseed_all(env: Env, seed: int, alone: bool) -> None:
    core = env.unwrapped
    _reseed(core.np_random, seed)
    others = [one for one in vars(core).values() if one is not core.np_random]
    generators = [one for one in others if isinstance(one, _GENERATORS)]
    for index, one in enumerate([*generators, *[np.random, random] * alone]):
        _reseed(one, int(np.random.SeedSequence([seed, index]).generate_state(1)[0]))


def _reseed(generator: Any, seed: int) -> None:
    """In place, since parts of the env may hold it too."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif hasattr(generator, "seed"):
        generator.seed(seed % 2**32)
