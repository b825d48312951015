"""A nest is an array, a scalar or a string, or a dict or tuple of nests, as observations are.

torch's pytree is private. It would also look inside a list, which here is a leaf: a batch of texts
or of packed screens.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ptan2.errors import InputError

_NUMBERS = (np.ndarray, int, float, np.number)
_IMMUTABLE = (int, float, str, bytes, np.generic, type(None))


class Batched(tuple[Any, ...]):
    """A vector env's tuple of arrays, as opposed to a tuple with an observation for each env."""


def map_leaves(function: Callable[..., Any], first: object, *others: Any) -> Any:
    """Apply `function` to the matching leaves of nests that have one structure."""
    if isinstance(first, np.ndarray):
        return function(first, *others)
    if isinstance(first, Mapping):
        if not all(isinstance(nest, Mapping) and nest.keys() == first.keys() for nest in others):
            raise InputError(f"Expected values of one shape: a dict with the keys {list(first)}.")
        return {
            key: map_leaves(function, value, *(nest[key] for nest in others))
            for key, value in first.items()
        }
    if isinstance(first, tuple):
        if not all(isinstance(nest, tuple) and len(nest) == len(first) for nest in others):
            raise InputError(f"Expected values of one shape: a tuple of {len(first)} items.")
        items = [map_leaves(function, *group) for group in zip(first, *others, strict=True)]
        return type(first)(*items) if hasattr(first, "_fields") else tuple(items)
    return function(first, *others)


def leaves(nest: object) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def equal(first: object, second: object) -> bool:
    def same(a: Any, b: Any) -> bool:
        return a is b or (torch.equal if isinstance(a, torch.Tensor) else np.array_equal)(a, b)

    return first is second or all(leaves(map_leaves(same, first, second)))


def snapshot(value: Any) -> Any:
    """A copy of the same type that the env which made `value` cannot overwrite."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    return value if isinstance(value, _IMMUTABLE) else copy.deepcopy(value)


def stack(nests: Sequence[object]) -> Any:
    """Many nests to one nest of arrays with a batch axis. Text and objects become lists."""
    if isinstance(nests[0], _NUMBERS):
        return _stack_leaves(*nests)
    return map_leaves(_stack_leaves, *nests)


def _stack_leaves(*values: Any) -> Any:
    if not isinstance(values[0], _NUMBERS):  # Asking whether a value is a tensor is slow.
        if isinstance(values[0], str | bytes):
            return list(values)
        if isinstance(values[0], torch.Tensor):
            return torch.stack(values).detach()
    try:
        array = np.array(values)
    except ValueError as error:
        if np.asarray(values[0]).dtype.kind not in "biuf":
            return list(values)
        shapes = sorted({np.shape(value) for value in values})
        raise InputError(f"Cannot stack values of different shapes: {shapes}.") from error
    return array if array.dtype.kind in "biuf" else list(values)
