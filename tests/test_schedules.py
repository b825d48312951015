import pytest

from ptan2.errors import InputError
from ptan2.schedules import Exponential, Linear, Piecewise


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (Linear(0.4, 1, 100), [0.4, 0.43, 0.7, 1, 1]),
        (Exponential(1, 0.01, 100), [1, 10**-0.1, 0.1, 0.01, 0.01]),
        (Piecewise((0, 1), (10, 0.09), (100, 0)), [1, 0.545, 0.05, 0, 0]),
    ],
)
def test_values_on_the_way_and_after_the_end(schedule, values):
    assert [schedule(step) for step in (0, 5, 50, 100, 10**9)] == pytest.approx(values)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Linear(1, 0, 0), "steps"),
        (lambda: Exponential(1, 0, 10), "end of an exponential"),
        (lambda: Piecewise((5, 1), (5, 0)), "rising"),
    ],
)
def test_impossible_schedules_are_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
