"""What the values of a Gymnasium space are like as arrays."""

import math

from gymnasium import spaces


def is_made_of_arrays(space: object) -> bool:
    """Whether each of its values is an array of one shape, or a dict or tuple of such arrays."""
    if isinstance(space, spaces.Dict):
        return all(map(is_made_of_arrays, space.values()))
    if isinstance(space, spaces.Tuple):
        return all(map(is_made_of_arrays, space))
    return getattr(space, "shape", None) is not None


def bytes_of(space: spaces.Space[object]) -> int:
    """The size of the arrays in one of its values."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(bytes_of, space.values() if isinstance(space, spaces.Dict) else space))
    return 0 if space.dtype is None else math.prod(space.shape or ()) * space.dtype.itemsize
