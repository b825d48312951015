"""Gymnasium's spaces as plain data for a policy file, and whether one can stand for another."""

from typing import TypedDict

import numpy as np
from gymnasium import spaces

from ptan2._util import _nest
from ptan2._util._gym_types import Space

# For a text space that states no limit. Nothing is held to it.
_LONGEST_TEXT = 1_000_000


class SavedSpace(TypedDict, total=False):
    """The keys that it has tell its kind, as docs/formats.md lists them."""

    low: np.ndarray
    high: np.ndarray
    sizes: np.ndarray
    start: np.ndarray
    bits: np.ndarray
    text: int
    keys: list[str]
    items: list["SavedSpace"]


def describe_space(space: Space | None) -> SavedSpace | None:
    """None for a space that holds anything but text and arrays of one shape, such as graphs."""
    match space:
        case spaces.Box():
            return {"low": space.low, "high": space.high}
        case spaces.Discrete():
            return {"sizes": np.asarray(space.n), "start": np.asarray(space.start)}
        case spaces.MultiDiscrete():
            return {"sizes": np.asarray(space.nvec), "start": np.asarray(space.start)}
        case spaces.MultiBinary():
            return {"bits": np.zeros(space.shape, np.int8)}
        case spaces.Dict():
            described = describe_space(spaces.Tuple(space.values()))
            return None if described is None else {"keys": list(space.keys()), **described}
        case spaces.Tuple():
            items = [item for item in map(describe_space, space) if item is not None]
            return {"items": items} if len(items) == len(space) else None
    return {"text": getattr(space, "max_length", _LONGEST_TEXT)} if is_text(space) else None


def is_text(space: Space | None) -> bool:
    """Some packages have text spaces of their own, as MiniGrid has for its missions."""
    return (dtype := getattr(space, "dtype", None)) is not None and dtype.kind == "U"


def space_from(saved: SavedSpace) -> Space:
    if "items" in saved:
        items = [space_from(item) for item in saved["items"]]
        if "keys" in saved:
            return spaces.Dict(list(zip(saved["keys"], items, strict=True)))
        return spaces.Tuple(items)
    if "low" in saved:
        return spaces.Box(saved["low"], saved["high"], dtype=saved["low"].dtype.type)
    if "text" in saved:
        return spaces.Text(saved["text"])
    if "bits" in saved:
        shape = saved["bits"].shape
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    sizes, start = saved["sizes"], saved["start"]
    if sizes.ndim:
        return spaces.MultiDiscrete(sizes, sizes.dtype.type, start=start)
    if sizes.dtype == np.int64:  # Gymnasium 1.2.0 has no other kind, and takes no dtype.
        return spaces.Discrete(int(sizes), start=int(start))
    return spaces.Discrete(int(sizes), start=int(start), dtype=sizes.dtype.type)


def laid_out_as(trained: Space | None, found: Space) -> Space:
    """`found` with the order of keys and the bounds that a net for `trained` depends on."""
    if trained is None or not fits(trained, found):
        return found
    if isinstance(trained, spaces.Dict) and isinstance(found, spaces.Dict):
        return spaces.Dict([(key, laid_out_as(item, found[key])) for key, item in trained.items()])
    if isinstance(trained, spaces.Tuple) and isinstance(found, spaces.Tuple):
        return spaces.Tuple(map(laid_out_as, trained, found))
    return trained if isinstance(trained, spaces.Box) and trained != found else found


def fits(trained: Space, found: Space) -> bool:
    """Whether a net for the first space can work on the second. A Box's bounds may differ."""
    if isinstance(trained, spaces.Dict) and isinstance(found, spaces.Dict):
        same_keys = trained.keys() == found.keys()
        return same_keys and all(fits(item, found[key]) for key, item in trained.items())
    if isinstance(trained, spaces.Tuple) and isinstance(found, spaces.Tuple):
        return len(trained) == len(found) and all(map(fits, trained, found))
    if isinstance(trained, spaces.Box) and isinstance(found, spaces.Box):
        return trained.shape == found.shape
    if is_text(trained) and is_text(found):
        return True
    first, second = describe_space(trained), describe_space(found)
    if first is None or second is None:
        return first is second
    return first.keys() == second.keys() and _nest.equal(first, second)
