"""Values that change with the step count, such as ε and β. A schedule is a pure function."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise

from ptan2._util import _checks
from ptan2.errors import InputError

__all__ = ["Exponential", "Linear", "Piecewise", "Schedule"]

Schedule = Callable[[int], float]


class Piecewise:
    """Straight lines through (step, value) points, and flat outside them.

    `Piecewise((0, 1.0), (10_000, 0.1), (100_000, 0.0))` falls from 1 to 0.1 in the first 10,000
    steps, and then slowly to 0.
    """

    def __init__(self, *points: tuple[float, float]) -> None:
        self._steps = [step for step, _ in points]
        self._values = [float(value) for _, value in points]
        if not points or not all(a < b for a, b in pairwise(self._steps)):
            raise InputError(f"A schedule needs points at rising steps, not at {self._steps}.")

    def __call__(self, step: int) -> float:
        after = bisect_right(self._steps, step)
        if after in (0, len(self._steps)):
            return self._values[max(after - 1, 0)]
        left, right = self._steps[after - 1 : after + 1]
        start, end = self._values[after - 1 : after + 1]
        return start + (end - start) * (step - left) / (right - left)


class Linear(Piecewise):
    """From `start` to `final` over `steps` steps, and then `final`."""

    def __init__(self, start: float, final: float, steps: float) -> None:
        super().__init__((0, start), (_checks.positive("steps", steps), final))


class Exponential:
    """From `start` to `final` over `steps` steps by a constant factor, and then `final`."""

    def __init__(self, start: float, final: float, steps: float) -> None:
        self._start = _checks.positive("The start of an exponential schedule", start)
        self._final = _checks.positive("The end of an exponential schedule", final)
        self._steps = _checks.positive("steps", steps)

    def __call__(self, step: int) -> float:
        if step >= self._steps:
            return self._final
        return float(self._start * (self._final / self._start) ** (max(step, 0) / self._steps))
