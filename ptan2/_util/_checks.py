"""Argument checks. Most return their value, so that they can sit inside an assignment."""

import difflib
import importlib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from types import ModuleType
from typing import SupportsInt, cast

import numpy as np
from gymnasium import spaces

from ptan2.errors import InputError

# The extra that installs each package which an env may need.
_EXTRAS = {"box2d": "box2d", "pygame": "play", "mujoco": "mujoco", "imageio": "mujoco"}


def count(name: str, value: object, minimum: int = 1) -> int:
    """A whole number. `1e5` counts as one, as that is how people write buffer sizes."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or (number := int(cast(SupportsInt, value))) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return number


def fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be between 0 and 1, not {value!r}.")
    return float(value)


def positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def non_negative(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)


def is_continuous(space: object) -> bool:
    """A Box of integers is not: rounding a draw would all but hide its highest value."""
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def describe_actions(space: object) -> str:
    """The end of a refusal, such as "continuous ones (Box)"."""
    kind = "discrete" if isinstance(space, spaces.Discrete) else "compound"
    if isinstance(space, spaces.Box):
        kind = "integer-array"
        if is_continuous(space):
            kind = "continuous" if space.is_bounded() else "unbounded continuous"
    return f"{kind} ones ({type(space).__name__})"


def nested_over(levels: int, value: object) -> bool:
    """Whether `value` has more than this many dicts, lists and tuples inside each other."""
    if not isinstance(value, dict | list | tuple):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(nested_over(levels - 1, item) for item in items)


def same(what: str, saved: object, ours: object) -> None:
    """Refuse a saved state that came from a differently configured part."""
    if saved != ours:
        raise InputError(f"The saved state has {what} {saved!r}, but this one has {ours!r}.")


def did_you_mean(word: str, known: Iterable[str], form: str = "{}") -> str:
    """A sentence to add to a refusal, with a space before it. It is empty if no name is close."""
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {form.format(close[0])}?" if close else ""


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(f'{purpose} needs the "{extra}" extra: pip install "ptan2[{extra}]"')


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    """The module, or else an `InputError` that says how to install the extra which has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, extra) from error


def explain_missing(error: Exception, purpose: str) -> InputError:
    """Gymnasium's "not installed" error, with our install command where an extra covers it."""
    for package, extra in _EXTRAS.items():
        if package in str(error).lower() and not isinstance(error, RuntimeError):
            return missing_extra(purpose, extra)
    return InputError(f"{purpose} cannot be made: {error}")
