"""D4RL's layout, in HDF5 or NPZ: a row for each step, and flags where episodes end."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ptan2 import _nest
from ptan2.errors import InputError
from ptan2.offline._episode import Episode, require_finite
from ptan2.offline._hdf5 import arrays_in, open_hdf5

_NEEDED = ("observations", "actions", "rewards", "terminals")
_KEYS = {key: key for key in (*_NEEDED, "timeouts", "next_observations")}
_KEYS |= {"terminations": "terminals", "truncations": "timeouts"}
# A larger HDF5 array stays in its file, and is read an episode at a time.
_READ_WHOLE = 2**27


def read_arrays(path: Path, hdf5: bool) -> Iterator[Episode]:
    with contextlib.ExitStack() as stack:
        if hdf5:
            file = stack.enter_context(open_hdf5(path))
            found = {key: arrays_in(file, key) for key in _KEYS if key in list(file)}
        else:
            file = stack.enter_context(np.load(path, allow_pickle=False))
            found = _read_npz(file)
        fields = {_KEYS[key]: _prepared(key, value) for key, value in found.items()}
        if missing := [key for key in _NEEDED if key not in fields]:
            raise InputError(f"there is no {missing[0]!r} array, only {sorted(file)}.")
        yield from _episodes(fields)


def _read_npz(file: Any) -> dict[str, Any]:
    """A name with slashes is an item of a dict, as in HDF5."""
    found: dict[str, Any] = {}
    for name in file:
        *groups, leaf = parts = name.split("/")
        if parts[0] in _KEYS:
            place = found
            for group in groups:
                place = place.setdefault(group, {})
            try:
                place[leaf] = file[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise InputError(
                    f"{name} holds pickled objects, which could run code. Save it as numbers."
                ) from None
    return found


def _prepared(name: str, value: Any) -> Any:
    """A dict whose keys count from 0 is a tuple."""
    if isinstance(value, dict):
        items = {key: _prepared(f"{name}/{key}", item) for key, item in value.items()}
        for prefix in ("", "_index_"):
            if items.keys() == set(keys := [f"{prefix}{i}" for i in range(len(items))]):
                return tuple(items[key] for key in keys)
        return items
    if not getattr(value, "shape", None):
        raise InputError(f"{name} should be an array with a row for each step.")
    small = math.prod(value.shape) * value.dtype.itemsize <= _READ_WHOLE
    return value[()] if small else value


def _episodes(fields: dict[str, Any]) -> Iterator[Episode]:
    size = _common_length(fields)
    fields.setdefault("timeouts", np.zeros(size, bool))
    flags = [np.asarray(fields[key]) for key in ("terminals", "timeouts")]
    ends = np.any([flag.any(axis=tuple(range(1, flag.ndim))) for flag in flags], axis=0)
    start, number = 0, 0
    for stop in [*(np.flatnonzero(ends[:-1]) + 1).tolist(), size] if size else []:
        try:
            for episode in _pieces(_cut(fields, start, stop)):
                yield episode
                number += 1
        except InputError as error:
            raise InputError(f"episode {number}, from row {start:,}: {error}") from None
        start = stop


def _common_length(fields: dict[str, Any]) -> int:
    lengths = [(key, len(leaf)) for key, nest in fields.items() for leaf in _nest.leaves(nest)]
    sizes = [size for _, size in lengths]
    usual = max(sizes, key=sizes.count)
    for key, size in lengths:
        if size != usual:
            ended = np.asarray(fields["terminals"])[: min(size, usual)]
            timeouts = np.asarray(fields.get("timeouts", ()))[: min(size, usual)]
            episode = len({*np.flatnonzero(ended), *np.flatnonzero(timeouts)})
            raise InputError(
                f"{key} has {size:,} rows, but the other arrays have {usual:,}. "
                f"They part in episode {episode}."
            )
    return usual


def _pieces(rows: dict[str, Any]) -> Iterator[Episode]:
    """The rows up to a flag are one episode, unless their next observations say otherwise."""
    size = len(rows["rewards"])
    if "next_observations" not in rows:
        yield _episode(rows)
        return
    for key in ("observations", "next_observations"):  # A NaN would look like a gap.
        _nest.map_leaves(functools.partial(require_finite, key), rows[key])
    gaps = _nest.leaves(_nest.map_leaves(_gaps, rows["observations"], rows["next_observations"]))
    start = 0
    for stop in [*(np.flatnonzero(np.any(gaps, axis=0)) + 1).tolist(), size]:
        yield _episode(_cut(rows, start, stop))
        start = stop


def _gaps(states: np.ndarray, reached: np.ndarray) -> Any:
    """Where a row does not go on from the one before: rows were dropped, or shuffled."""
    if states.shape != reached.shape:
        raise InputError(f"next_observations has shape {reached.shape}, not {states.shape}.")
    if states.dtype != reached.dtype and states.dtype.kind == reached.dtype.kind == "f":
        coarser = min(states.dtype, reached.dtype)  # Rounding is no gap.
        with np.errstate(over="ignore"):
            states, reached = states.astype(coarser), reached.astype(coarser)
    return (reached[:-1] != states[1:]).any(axis=tuple(range(1, states.ndim)))


def _episode(rows: dict[str, Any]) -> Episode:
    states, known = rows["observations"], "next_observations" in rows
    last = rows["next_observations"] if known else states
    states = _nest.map_leaves(lambda a, b: np.concatenate([a, b[-1:]]), states, last)
    flags = rows["terminals"], rows["timeouts"]
    return Episode(states, rows["actions"], rows["rewards"], *flags, known)


def _cut(fields: dict[str, Any], start: int, stop: int) -> Any:
    return _nest.map_leaves(lambda leaf: leaf[start:stop], fields)
