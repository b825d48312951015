"""Types for settings that must lie in a range. A config refuses a flag that does not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_args

from ptan2._util import _checks


@dataclass(frozen=True)
class Range:
    check: Callable[[str, Any], Any]


Count = Annotated[int, Range(_checks.count)]
"""A whole number of at least 1."""
Whole = Annotated[int, Range(partial(_checks.count, minimum=0))]
"""A whole number of at least 0."""
Fraction = Annotated[float, Range(_checks.fraction)]
"""A number from 0 to 1."""
Positive = Annotated[float, Range(_checks.positive)]
"""A finite number above 0."""
PositiveFraction = Annotated[Fraction, Range(_checks.positive)]
"""A number above 0, and at most 1."""
NonNegative = Annotated[float, Range(_checks.non_negative)]
"""A finite number of at least 0."""


def ranges_in(hint: Any) -> Iterator[Range]:
    """Those of a type such as `Count | None`."""
    for part in get_args(hint):
        yield from [part] if isinstance(part, Range) else ranges_in(part)
