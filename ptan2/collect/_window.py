"""The n-step window: the one place where steps become overlapping runs of steps.

With n=2, an episode of steps 0 to 3 gives these runs. Its end releases the shorter ones.

    step 0    -
    step 1    (0, 1)
    step 2    (1, 2)
    step 3    (2, 3) (3)
"""

import copy
from collections.abc import Sequence
from typing import Any

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _sizes
from ptan2.collect._step import Step, from_tuples, to_tuples
from ptan2.records import ExperienceFirstLast, ExperienceWithOneStep


class Window:
    """Collects one env's steps, and gives them back as overlapping runs of `size` steps.

    A run never spans two episodes, so the last runs of an episode are shorter.

    Args:
        stride: Start a run at every this many steps, counted from the episode's start.
        lead: Put this many earlier steps before each run. They are None before the episode.
    """

    __slots__ = ("_lead", "_size", "_stride", "first", "steps")

    def __init__(self, size: int, stride: int = 1, lead: int = 0) -> None:
        self._lead = _sizes.limited("lead", lead, _sizes.WINDOW_STEPS, minimum=0)
        self._size = self._lead + _checks.count("size", size)
        self._stride = _checks.count("stride", stride)
        self.steps: list[Any] = [None] * self._lead
        self.first = 0  # Where steps[lead] is in its episode.

    def push(self, step: Step) -> Sequence[list[Step]]:
        """Take a step, and return the runs that it completes."""
        steps = self.steps
        steps.append(step)
        if step.ended:
            return self.flush()
        if len(steps) < self._size:
            return ()
        self.steps, start = steps[1:], self.first
        self.first += 1
        return () if start % self._stride else (steps,)

    def cut(self) -> list[list[Step]]:
        """The runs that truncating the episode at its latest step would give. Nothing changes."""
        other = copy.copy(self)
        if len(self.steps) > self._lead:
            *earlier, last = self.steps
            other.steps = [*earlier, last._replace(ended=True)]
        return other.flush()

    def flush(self) -> list[list[Step]]:
        """End the episode, and return the runs that have begun, however short they are."""
        starts = range(-self.first % self._stride, len(self.steps) - self._lead, self._stride)
        runs = [self.steps[start:] for start in starts]
        self.steps, self.first = [None] * self._lead, 0
        return runs

    def state_dict(self) -> State:
        return {"steps": pack(to_tuples(self.steps)), "first": self.first}

    def load_state_dict(self, state: State) -> None:
        self.steps, self.first = from_tuples(unpack(state["steps"])), state["first"]


def first_last(run: Sequence[Step], gamma: float) -> ExperienceFirstLast:
    """The n-step transition for a run of steps, with their discounted sum as its reward."""
    reward: Any = 0.0
    for step in reversed(run):
        reward = step.reward + gamma * reward
    first, last = run[0], run[-1]
    # A frozen dataclass's constructor takes three times as long, and this is the hottest line.
    record = object.__new__(ExperienceFirstLast)
    values = record.__dict__
    values["state"] = first.state
    values["action"] = first.action
    values["reward"] = reward
    values["last_state"] = None if last.ended else last.next_state
    values["next_state"] = last.next_state
    values["discount"] = 0.0 if last.terminated else gamma ** len(run)
    return record


def with_one_step(run: Sequence[Step], gamma: float) -> ExperienceWithOneStep:
    """Like `first_last`, and the record also holds the 1-step transition of the first step."""
    one = first_last(run[:1], gamma)
    return ExperienceWithOneStep(
        **vars(first_last(run, gamma)),
        one_step_reward=one.reward,
        one_step_next_state=one.next_state,
        one_step_discount=one.discount or 0.0,
    )
