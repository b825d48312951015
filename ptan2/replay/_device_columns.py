"""The records of a `DeviceBuffer`: a tensor for each leaf, which is made once and never moves."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _nest
from ptan2._util._memory import check_fits
from ptan2.devices import to_numpy, to_tensors
from ptan2.errors import InputError
from ptan2.replay._device_frames import DeviceFrames, Frames, digests_of, rows_of

# Each env's latest records show frames that no record starts from yet.
_SPARE_FRAMES = 4096
# What the host keeps about one frame: its digest, and its place in a dict, a list and an array.
_BOOKKEEPING_BYTES = 200


def as_arrays(columns: Mapping[str, Any]) -> dict[str, Any]:
    """`columns` with an array at each leaf, in the dtype that a batch has."""
    if not isinstance(columns, Mapping):
        raise InputError("Expected a dict of columns. Make one with records.stack_records.")
    missing = {"state", "action", "reward", "discount", "next_state"} - columns.keys()
    if missing:
        raise InputError(f"These columns have no {min(missing)!r}. See records.stack_records.")
    arrays = {
        name: _nest.map_leaves(lambda leaf, name=name: _as_array(name, leaf), nest)
        for name, nest in columns.items()
    }
    if len(lengths := {len(leaf) for leaf in _nest.leaves(arrays)}) > 1:
        raise InputError(f"Columns must be of one length, not of {sorted(lengths)}.")
    return arrays


def _as_array(name: str, leaf: object) -> np.ndarray:
    array = to_numpy(leaf) if isinstance(leaf, Tensor) else leaf
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf" or not array.ndim:
        raise InputError(
            f"A DeviceBuffer holds only arrays of numbers, and the {name} of these records is "
            "not one. For text, objects or packed patches, use a buffer with a storage."
        )
    single = name in ("reward", "discount") or array.dtype == np.float64
    return array.astype(np.float32, copy=False) if single else array


class _Column:
    """One leaf of every record. If it is a stack of frames, `values` holds the frames' ids."""

    values: Tensor
    ids: np.ndarray  # The host's copy of those ids.

    def __init__(self, name: str, example: np.ndarray) -> None:
        self.name, self.shape, self.dtype = name, example.shape[1:], example.dtype
        self.torch_dtype = torch.from_numpy(np.zeros(0, self.dtype)).dtype
        self.pool: int | None = None  # Which pool has its frames.

    @property
    def frame_kind(self) -> tuple[object, ...] | None:
        stack = len(self.shape) >= 2 and all(self.shape)
        return (self.shape[1:], self.dtype) if stack else None

    def check(self, array: np.ndarray) -> np.ndarray:
        if not isinstance(array, np.ndarray):
            raise self._refusal(f"the type {type(array).__name__}", "arrays")
        if array.shape[1:] != self.shape:
            raise self._refusal(f"shape {array.shape[1:]}", self.shape)
        if array.dtype == self.dtype:
            return array
        with np.errstate(over="ignore", invalid="ignore"):
            cast = array.astype(self.dtype)
        if self.dtype.kind != "f" and not np.array_equal(cast, array):
            raise self._refusal(f"dtype {array.dtype}", f"{self.dtype}, as its first record did")
        return cast

    def _refusal(self, theirs: str, ours: object) -> InputError:
        return InputError(f"This record's {self.name} has {theirs}, but the buffer holds {ours}.")


class DeviceColumns:
    """Slots for `capacity` records that are like those in `example`, as `as_arrays` gives them.

    Args:
        frames_per_record: Keep stacks as frames, with room for this many per record. None keeps
            them whole.
        other_bytes: What the buffer needs for each record besides, for the check of memory.
    """

    def __init__(
        self,
        example: dict[str, Any],
        capacity: int,
        device: torch.device,
        frames_per_record: float | None,
        other_bytes: int,
    ) -> None:
        self._capacity, self._device = capacity, device
        self._layout = {
            name: _nest.map_leaves(lambda leaf, name=name: _Column(name, leaf), nest)
            for name, nest in example.items()
        }
        self._columns: list[_Column] = _nest.leaves(self._layout)
        # For each stack in the state, the columns that show its frames.
        self._groups = [] if frames_per_record is None else self._group_stacks()
        self._frames_per_record = frames_per_record or 0.0
        self._check_memory(other_bytes)
        for column in self._columns:
            if column.pool is None:
                shape, dtype = (capacity, *column.shape), column.torch_dtype
            else:
                shape, dtype = (capacity, column.shape[0]), torch.int32
                column.ids = np.zeros(shape, np.int32)
            column.values = torch.empty(shape, dtype=dtype, device=device)
        self.pools = list(map(self._new_pool, self._groups))

    def _group_stacks(self) -> list[list[_Column]]:
        states = _nest.leaves(self._layout["state"])
        groups: dict[int, list[_Column]] = {i: [] for i, c in enumerate(states) if c.frame_kind}
        for nest in self._layout.values():
            for i, column in enumerate(_nest.leaves(nest)):
                if i in groups and column.frame_kind == states[i].frame_kind:
                    column.pool = list(groups).index(i)
                    groups[i].append(column)
        return list(groups.values())

    def _new_pool(self, group: list[_Column]) -> DeviceFrames:
        width = math.prod(group[0].shape[1:])
        return DeviceFrames(self._pool_size(group), width, group[0].torch_dtype, self._device)

    def _pool_size(self, group: list[_Column]) -> int:
        shown = _frames_shown(group)
        expected = int(self._capacity * self._frames_per_record) + _SPARE_FRAMES
        return min(max(expected, shown), self._capacity * shown)

    def _check_memory(self, other_bytes: int) -> None:
        whole = (c for c in self._columns if c.pool is None)
        each = float(other_bytes + sum(math.prod(c.shape) * c.dtype.itemsize for c in whole))
        on_host, fixed = 0.0, 0.0
        for group in self._groups:
            shown = _frames_shown(group)
            frame_bytes = math.prod(group[0].shape[1:]) * group[0].dtype.itemsize
            frames = min(self._frames_per_record, shown)
            each += frames * frame_bytes + 4 * shown
            fixed += max(self._pool_size(group) - frames * self._capacity, 0) * frame_bytes
            on_host += frames * _BOOKKEEPING_BYTES + 4 * shown
        if self._device.type == "cuda":
            check_fits(self._capacity, each, self._device, fixed_bytes=fixed)
            check_fits(self._capacity, on_host)
        else:
            check_fits(self._capacity, each + on_host, fixed_bytes=fixed)

    @property
    def most_at_once(self) -> int:
        """The number of records whose frames are sure to fit, once all others have gone."""
        fitting = (self._pool_size(group) // _frames_shown(group) for group in self._groups)
        return min(fitting, default=self._capacity)

    def check(self, columns: dict[str, Any]) -> list[np.ndarray]:
        """An array for each column, in its dtype. Writing these cannot be refused."""
        if columns.keys() != self._layout.keys():
            raise InputError(f"The buffer holds {list(self._layout)}, not {list(columns)}.")
        return _nest.leaves(_nest.map_leaves(_Column.check, self._layout, columns))

    def find_frames(self, arrays: list[np.ndarray]) -> tuple[list[Any], list[Frames]]:
        """`arrays` with digests in the place of stacks, and the distinct frames for each pool."""
        frames: list[Frames] = [{} for _ in self.pools]
        values = [
            array if column.pool is None else digests_of(array, frames[column.pool])
            for column, array in zip(self._columns, arrays, strict=True)
        ]
        return values, frames

    def records_in_the_way(self, frames: list[Frames]) -> int:
        """At least this many records must be released before `frames` fit. 0 if they do."""
        needs = zip(self.pools, frames, self._groups, strict=True)
        counts = (pool.shortage(new) / _frames_shown(group) for pool, new, group in needs)
        return math.ceil(max(counts, default=0))

    def write(self, slots: slice, values: list[Any], frames: list[Frames]) -> None:
        """Put what `find_frames` gave into slots that are empty or have been released."""
        for pool, new in zip(self.pools, frames, strict=True):
            pool.store(new)
        for column, value in zip(self._columns, values, strict=True):
            if column.pool is not None:
                ids = self.pools[column.pool].ids.acquire(value)
                value = column.ids[slots] = np.array(ids, np.int32).reshape(-1, column.shape[0])
            rows = np.require(value, requirements=["C", "W"])
            column.values[slots].copy_(to_tensors(rows, self._device))

    def release(self, slots: np.ndarray) -> None:
        for pool, group in zip(self.pools, self._groups, strict=True):
            pool.ids.release(_ids_in(group, slots).tolist())

    def gather(self, slots: Tensor) -> dict[str, Any]:
        def read(column: _Column) -> Tensor:
            values = rows_of(column.values, slots)
            if column.pool is None:
                return values
            frames = rows_of(self.pools[column.pool].values, values.view(-1))
            return frames.view(-1, *column.shape)

        return {name: _nest.map_leaves(read, nest) for name, nest in self._layout.items()}

    def state_dict(self, written: int) -> State:
        """`written` is the number of slots that have ever held a record."""
        example = _nest.map_leaves(lambda c: np.zeros((0, *c.shape), c.dtype), self._layout)
        return {
            "example": pack(example),
            "columns": [column.values[:written] for column in self._columns],
            "frames": [pool.pieces() for pool in self.pools],
        }

    def load_state_dict(self, state: State, held: np.ndarray) -> None:
        """`held` lists the slots whose records count."""
        theirs = _nest.map_leaves(lambda x: f"{x.dtype}{x.shape[1:]}", unpack(state["example"]))
        ours = _nest.map_leaves(lambda column: f"{column.dtype}{column.shape}", self._layout)
        _checks.same("records of", str(theirs), str(ours))  # As text, so that order counts too.
        for column, saved in zip(self._columns, state["columns"], strict=True):
            column.values[: len(saved)].copy_(saved)
            if column.pool is not None:
                column.ids[: len(saved)] = to_numpy(saved)
        for pool, group, pieces in zip(self.pools, self._groups, state["frames"], strict=True):
            pool.load(pieces, _ids_in(group, held))


def _frames_shown(group: list[_Column]) -> int:
    return sum(column.shape[0] for column in group)


def _ids_in(group: list[_Column], slots: np.ndarray) -> np.ndarray:
    return np.concatenate([column.ids[slots].ravel() for column in group])
