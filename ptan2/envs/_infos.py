"""Reading a number from a step's `info`, in the same way in training and in evaluation."""

import contextlib
import math

import numpy as np
from torch import Tensor

from ptan2.devices import to_numpy
from ptan2.errors import InputError

SUCCESS = "is_success"


def reported_number(key: str, value: object) -> float:
    """`value`, which is `info.get(key)`, as a number. NaN means that the env reported none."""
    if (number := as_number(value)) is not None:
        return number
    if value is None or key == SUCCESS:  # Nobody asks for that, and some envs give one per goal.
        return math.nan
    raise InputError(f"The env's info[{key!r}] must be one number, not {value!r:.60}.")


def as_number(value: object) -> float | None:
    """The one number that a scalar, list, array or tensor holds, or else None."""
    with contextlib.suppress(ValueError, TypeError, RuntimeError):  # No array can hold it.
        array = np.asarray(to_numpy(value) if isinstance(value, Tensor) else value)
        if array.size == 1 and array.dtype.kind in "biuf":
            return float(array.item())
    return None
