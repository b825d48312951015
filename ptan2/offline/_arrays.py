"""D4RL's layout, in HDF5 or NPZ: a row for each step, and flags where episodes end."""

import contextlib
import functools
import math
import statistics
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from ptan2._util import _nest
from ptan2.errors import InputError
from ptan2.offline._declared import require_held, require_memory, size_of
from ptan2.offline._episode import Episode, require_finite
from ptan2.offline._hdf5 import arrays_in, open_hdf5

_NEEDED = ("observations", "actions", "rewards", "terminals")
_KEYS = {key: key for key in (*_NEEDED, "timeouts", "next_observations")}
_KEYS |= {"terminations": "terminals", "truncations": "timeouts"}
# A larger HDF5 array stays in its file, and is read an episode at a time.
_READ_WHOLE = 2**27


def read_arrays(path: Path, hdf5: bool, time_limit: int | None) -> Iterator[Episode]:
    with contextlib.ExitStack() as stack:
        if hdf5:
            file = stack.enter_context(open_hdf5(path))
            found = {key: arrays_in(file, key) for key in _KEYS if key in list(file)}
        else:
            file = stack.enter_context(np.load(path, allow_pickle=False))
            found = _read_npz(file, path.stat().st_size)
        fields = {_KEYS[key]: _prepared(key, value) for key, value in found.items()}
        if missing := [key for key in _NEEDED if key not in fields]:
            raise InputError(f"there is no {missing[0]!r} array, only {sorted(file)}.")
        size = _common_length(fields)
        if np.any(np.asarray(fields.setdefault("timeouts", np.zeros(size, bool)))):
            yield from episodes_in(fields, size, None)
            return
        finished = []
        for episode in episodes_in(fields, size, time_limit):
            finished.append(episode.finished)
            yield episode
        # An unfinished episode before the last means that next observations show the limits.
        if finished and time_limit is None and all(finished[:-1]):
            _warn_of_joined_episodes(path)


def _warn_of_joined_episodes(path: Path) -> None:
    warnings.warn(
        f"{path} marks no timeouts, so episodes that ended at a time limit are read as one with "
        "those after them. If the env has a time limit, pass it as max_episode_steps.",
        stacklevel=1,
    )


def _read_npz(file: Any, file_size: int) -> dict[str, Any]:
    """A name with slashes is an item of a dict, as in HDF5."""
    _check_npz_sizes(file.zip, file_size)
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


def _check_npz_sizes(archive: ZipFile, file_size: int) -> None:
    """NumPy makes room for the shape in an array's header before it reads a row."""
    total, formats = 0, np.lib.format
    for entry in archive.infolist():
        name = entry.filename.removesuffix(".npy")
        if name.split("/")[0] in _KEYS:
            with archive.open(entry) as member:
                first = formats.read_magic(member) == (1, 0)
                read = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
                shape, _, dtype = read(member)
            if not dtype.hasobject:  # Those are refused as pickles.
                declared = size_of(shape, dtype.itemsize)
                require_held(name, declared, entry.file_size, ratio=1)
                total += declared
    require_held("its data", total, file_size)  # The archive's own list of sizes may be wrong too.
    require_memory("its data", total)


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


def episodes_in(fields: dict[str, Any], size: int, time_limit: int | None) -> Iterator[Episode]:
    """`fields` has D4RL's arrays, each of `size` rows."""
    flags = [np.asarray(fields[key]) for key in ("terminals", "timeouts")]
    ends = np.any([flag.any(axis=tuple(range(1, flag.ndim))) for flag in flags], axis=0)
    start, number = 0, 0
    for flagged in [*(np.flatnonzero(ends[:-1]) + 1).tolist(), size]:
        while start < flagged:
            stop = flagged if time_limit is None else min(flagged, start + time_limit)
            try:
                rows = _cut(fields, start, stop)
                bounds = [*_starts(rows), stop - start]
                if bounds == [0, time_limit] and not ends[stop - 1]:
                    rows["timeouts"] = np.arange(stop - start) == stop - start - 1
                elif stop < flagged:  # The last piece began later, so its limit is further on.
                    bounds.pop()
                for first, last in pairwise(bounds):
                    yield _episode(_cut(rows, first, last))
                    number += 1
            except InputError as error:
                raise InputError(f"episode {number}, from row {start:,}: {error}") from None
            start += bounds[-1]


def _common_length(fields: dict[str, Any]) -> int:
    lengths = [(key, len(leaf)) for key, nest in fields.items() for leaf in _nest.leaves(nest)]
    usual = statistics.mode(size for _, size in lengths)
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


def _starts(rows: dict[str, Any]) -> list[int]:
    """Where episodes start in rows that have no flag: at 0, and after each gap."""
    if "next_observations" not in rows:
        return [0]
    for key in ("observations", "next_observations"):  # A NaN would look like a gap.
        _nest.map_leaves(functools.partial(require_finite, key), rows[key])
    gaps = _nest.leaves(_nest.map_leaves(_gaps, rows["observations"], rows["next_observations"]))
    return [0, *(np.flatnonzero(np.any(gaps, axis=0)) + 1).tolist()]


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
