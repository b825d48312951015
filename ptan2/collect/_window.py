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

from ptan2.collect._steppers import Row
from ptan2.records import ExperienceFirstLast, ExperienceWithOneStep


class Window:
    """The last steps of one env. With `stride`, only every stride-th step starts a run.

    With `lead`, a run comes after that many earlier steps, which are None before the episode.
    """

    __slots__ = ("first", "lead", "size", "steps", "stride")

    def __init__(self, size: int, stride: int = 1, lead: int = 0) -> None:
        self.size, self.stride, self.lead = lead + size, stride, lead
        self.steps: list[Any] = [None] * lead
        self.first = 0  # Where steps[lead] is in its episode.

    def push(self, step: Row, ended: bool) -> Sequence[list[Row]]:
        """Take a step, and return the runs that it completes."""
        steps = self.steps
        steps.append(step)
        if ended:
            return self.flush()
        if len(steps) < self.size:
            return ()
        self.steps, start = steps[1:], self.first
        self.first += 1
        return () if start % self.stride else (steps,)

    def cut(self) -> list[list[Row]]:
        """What `flush` would give if a time limit fell on the latest step. Nothing changes."""
        other = copy.copy(self)
        if len(self.steps) > self.lead:
            *earlier, last = self.steps
            other.steps = [*earlier, (*last[:5], True, *last[6:])]
        return other.flush()

    def flush(self) -> list[list[Row]]:
        """Close the episode: every step that still waits starts a run, however short."""
        starts = range(-self.first % self.stride, len(self.steps) - self.lead, self.stride)
        runs = [self.steps[start:] for start in starts]
        self.steps, self.first = [None] * self.lead, 0
        return runs


def first_last(run: list[Row], gamma: float) -> ExperienceFirstLast:
    """Fold a run of steps into one transition."""
    reward: Any = 0.0
    for step in reversed(run):
        reward = step[2] + gamma * reward
    _, _, _, next_state, terminated, ended, _, _, _, _ = run[-1]
    # A frozen dataclass's constructor takes three times as long, and this is the hottest line.
    record = object.__new__(ExperienceFirstLast)
    values = record.__dict__
    values["state"] = run[0][0]
    values["action"] = run[0][1]
    values["reward"] = reward
    values["last_state"] = None if ended else next_state
    values["next_state"] = next_state
    values["discount"] = 0.0 if terminated else gamma ** len(run)
    return record


def with_one_step(run: list[Row], gamma: float) -> ExperienceWithOneStep:
    one = first_last(run[:1], gamma)
    return ExperienceWithOneStep(
        **vars(first_last(run, gamma)),
        one_step_reward=one.reward,
        one_step_next_state=one.next_state,
        one_step_discount=one.discount or 0.0,
    )
