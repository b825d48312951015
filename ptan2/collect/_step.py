"""One step of one env, as a stepper hands it to a source."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ptan2._util._gym_types import Action, Observation


class Step(NamedTuple):
    """What happened when one env took one action."""

    # Checkpoints store a step as a plain tuple, so these fields must keep their number and order.
    state: Observation
    action: Action
    reward: Any
    next_state: Observation
    """The observation that was reached. At an episode's end it is that episode's last one."""
    terminated: bool
    """The episode reached a terminal state, so no value is bootstrapped from `next_state`."""
    ended: bool
    """The episode is over, by termination or by truncation."""
    env: int
    """Which env took the step, counted from 0."""
    valid: bool = True
    """False if the env only reset itself, as some vector envs do. That is not a transition."""
    score: Any = None
    """What the step adds to the reported score. None means that this is `reward`."""
    life_lost: bool = False
    """The episode has ended for the learner, but the game and its score go on."""


class VectorStep(NamedTuple):
    """A step of all the envs of a vector env. Each field has a row for each env, as in `Step`."""

    states: Observation
    actions: Action
    """An array if the agent gave one, and otherwise a list."""
    rewards: np.ndarray
    reached: Observation
    finals: dict[int, Observation]
    """By env, the last observations of those whose place in `reached` is their next episode's."""
    terminated: np.ndarray
    ended: np.ndarray
    valid: np.ndarray
    scores: np.ndarray
    life_lost: np.ndarray

    def score_rows(self) -> list[float]:
        """What the step adds to each env's score."""
        plain = self.scores is self.rewards and self.rewards.ndim == 1
        return self.scores.tolist() if plain else list(self.scores)


# A `Step` from all ten values in order. It skips the constructor, for loops that run per env step.
as_step: Callable[[Iterable[object]], Step] = functools.partial(tuple.__new__, Step)


def to_tuples(steps: Iterable[Step | None]) -> list[tuple[object, ...] | None]:
    """Steps as a checkpoint stores them. None pads a window before its episode, and is kept."""
    return [None if step is None else tuple(step) for step in steps]


def from_tuples(saved: Iterable[Any]) -> list[Any]:
    return [None if values is None else Step(*values) for values in saved]
