"""What may be assumed of several copies of an env, and a trial that finds it out."""

import contextlib
import copy
import pickle
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ptan2._data._random import separate_globals
from ptan2._util import _nest
from ptan2.envs._wrapped import layers_of
from ptan2.masks import inner_space

# The envs and wrappers of these modules keep nothing from one episode for the next, and share
# nothing with their copies.
_INDEPENDENT = (
    *("gymnasium.envs.", "gymnasium.wrappers.common.", "ale_py.", "minigrid.envs."),
    *("gymnasium.wrappers.transform_observation.FlattenObservation", "ptan2.envs.", "ptan2.masks."),
)
_FEWEST_STEPS, _MOST_STEPS, _MOST_SECONDS = 32, 256, 0.5  # Of a trial.

MakeCopies = Callable[[int], Sequence[Any]]
"""It gives so many new envs, each with global generators of its own."""


def known_to_be_independent(env: object) -> bool:
    """Whether its copies, played side by side, give what one gives episode after episode."""
    names = (f"{type(layer).__module__}.{type(layer).__name__}" for layer in layers_of(env))
    return all(name.startswith(_INDEPENDENT) for name in names)


class Probe(NamedTuple):
    """What `try_copies` has found.

    Attributes:
        interfere: Whether an env's steps go otherwise while a second one is played too, as they
            do if both drive one simulator in a module's globals.
        behaviour: A digest of its first steps, if those repeat under a seed.
    """

    interfere: bool
    behaviour: str | None


class _Trial(NamedTuple):
    seen: list[bytes]
    ends: list[int]


def try_copies(make: MakeCopies) -> Probe:
    """An env that does not repeat under a seed is judged only by where its episodes end.

    If `make` raises, so does this.
    """
    alone = _trial(make, copies=1)
    steps = max(len(alone.seen), _FEWEST_STEPS)
    together = _trial(make, copies=2, steps=steps)
    again = alone if alone == together else _trial(make, copies=1, steps=steps)
    if alone.seen and alone == again:
        behaviour = xxhash.xxh3_64_hexdigest(b"".join(alone.seen[:_FEWEST_STEPS]))
        return Probe(alone != together, behaviour)
    return Probe(bool(alone.ends and together.ends != alone.ends == again.ends), None)


def _trial(make: MakeCopies, copies: int, steps: int | None = None) -> _Trial:
    """What the first env gives under random actions. An error ends it, for training to report.

    With no `steps`, it goes on a little longer where that may show the end of an episode.
    """
    trial = _Trial([], [])
    with separate_globals(0), contextlib.ExitStack() as stack:
        envs = [stack.enter_context(contextlib.closing(env)) for env in make(copies)]
        stack.enter_context(contextlib.suppress(Exception))
        first, *others = [_RandomPlay(env, seed) for seed, env in enumerate(envs)]
        deadline = time.monotonic() + _MOST_SECONDS
        for step in range(steps or _MOST_STEPS):
            if not steps and step >= _FEWEST_STEPS and (trial.ends or time.monotonic() > deadline):
                break
            trial.seen.append(first.advance())
            trial.ends.extend([step] if first.ended else [])
            for other in others:
                other.advance()
    return trial


class _RandomPlay:
    def __init__(self, env: Any, seed: int) -> None:
        self._env, self._actions = env, copy.deepcopy(env.action_space)
        self._actions.seed(seed)
        self._seed: int | None = seed
        self._masked = inner_space(env.observation_space) is not env.observation_space
        self.ended = True

    def advance(self) -> bytes:
        """Take a step or begin an episode, and return the observation and the reward as bytes."""
        if self.ended:
            self._seen, _ = self._env.reset(seed=self._seed)
            self._seed, self.ended, reward = None, False, 0.0
        else:
            legal = self._seen["action_mask"] if self._masked else None
            self._seen, given, terminated, truncated, _ = self._env.step(
                self._actions.sample(legal)
            )
            self.ended, reward = bool(terminated or truncated), float(given)
        return b"".join(map(_as_bytes, (*_nest.leaves(self._seen), reward)))


def _as_bytes(leaf: object) -> bytes:
    """The last digits of a float64 are dropped, as they may depend on the machine."""
    array = np.asarray(leaf)
    if array.dtype.hasobject:
        return pickle.dumps(leaf)
    with np.errstate(over="ignore"):
        return (array.astype(np.float32) if array.dtype.kind == "f" else array).tobytes()
