"""A replay buffer that lives on the device, so that drawing from it can be captured in a graph."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptan2._data._columns import Block
from ptan2._data._protocols import State
from ptan2._data._state import unpack
from ptan2._util import _checks, _sizes
from ptan2.devices import Device, pick_device, to_numpy, to_tensors
from ptan2.errors import InputError
from ptan2.records import Batch, ExperienceFirstLast, stack_records
from ptan2.replay._buffers import Numbers, _refusal
from ptan2.replay._device_columns import DeviceColumns, as_arrays
from ptan2.replay._device_priorities import DevicePriorities, widest_float
from ptan2.replay._feeding import FedBuffer

_FORMAT_VERSION = 1
# `populate` stacks no more records than this at a time, however many it is asked for.
_RECORDS_AT_ONCE = 1024


class DeviceBuffer(FedBuffer):
    """The latest `buffer_size` records as tensors on `device`, drawn uniformly or by priority.

    `sample_batch` and `update_priorities` never wait for the device, and no tensor that they use
    is ever replaced. A CUDA graph that has captured them therefore sees later records, a new
    `beta` and a loaded state. Draws come from torch's generator. The first record fixes the shapes
    and dtypes, and all the memory is taken then.

    A batch's `indices` are a tensor that numbers the records in the order in which they were
    added. A record's slot is its index modulo `capacity`.

    Args:
        experience_source: Any iterable, for `populate`, or None if you add records yourself.
        alpha: Draw with probability ∝ priority^alpha, as `PrioritizedReplayBuffer` does. None
            draws uniformly.
        stacked_frames: Read an observation of two or more dimensions as a stack of frames along
            its first, and keep each distinct frame once, as `FrameStorage` does.
        frames_per_record: The room for frames. Each step of an Atari game brings one at most.
            If they bring more, the oldest records are dropped early, with a warning.
    """

    def __init__(
        self,
        experience_source: Iterable[ExperienceFirstLast] | None,
        buffer_size: int,
        alpha: float | None = None,
        *,
        device: Device = "cpu",
        stacked_frames: bool = False,
        frames_per_record: float = 1.01,
    ) -> None:
        self.capacity = _sizes.limited("buffer_size", buffer_size, _sizes.BUFFER_RECORDS)
        self.device = pick_device(device)
        self._alpha = None if alpha is None else _checks.non_negative("alpha", alpha)
        room = _checks.positive("frames_per_record", frames_per_record)
        self._frames_per_record = room if stacked_frames else None
        super().__init__(experience_source)
        self._columns: DeviceColumns | None = None
        self._priorities: DevicePriorities | None = None
        self._unknown_discounts = self._warned = False
        # A draw reads this and not the length, or a compiled one would be built for each length.
        self._empty = True
        # The buffer holds the records from index `_oldest` up to `_writes`.
        self._oldest = self._writes = 0
        self._beta = 0.4
        # The same three on the device, where a captured draw reads them.
        self._device_oldest = torch.zeros((), dtype=torch.int64, device=self.device)
        self._device_size = torch.zeros((), dtype=torch.int64, device=self.device)
        self._float = widest_float(self.device)
        self._device_beta = torch.full((), self._beta, dtype=self._float, device=self.device)

    def __len__(self) -> int:
        return self._writes - self._oldest

    @property
    def beta(self) -> float:
        """The exponent of the importance weights, for draws that name none. It starts at 0.4."""
        return self._beta

    @beta.setter
    def beta(self, value: float) -> None:
        if value != self._beta:
            self._beta = _checks.non_negative("beta", value)
            self._device_beta.fill_(self._beta)

    @property
    def frame_count(self) -> int:
        """How many distinct frames are held."""
        return 0 if self._columns is None else sum(len(pool.ids) for pool in self._columns.pools)

    @property
    def priorities(self) -> np.ndarray:
        """A copy of each slot's priority. Without an `alpha` above 0 they are all 1."""
        if self._priorities is None:
            return np.ones(self._written)
        self._priorities.check()
        weights = to_numpy(self._priorities.weights[: self._written])
        priorities: np.ndarray = weights ** (1 / self._alpha if self._alpha else 1)
        return priorities

    @property
    def _written(self) -> int:
        return min(self._writes, self.capacity)

    def add(self, record: ExperienceFirstLast) -> None:
        """Store one record, over the oldest if the buffer is full. `extend` is far quicker."""
        self._add_records([record])

    def populate(self, samples: int) -> None:
        """Add the source's next `samples` records."""
        taken: list[ExperienceFirstLast] = []

        def write_taken() -> None:
            records = taken.copy()
            taken.clear()
            if records:
                self._add_records(records)

        def add_record(record: ExperienceFirstLast) -> None:
            taken.append(record)
            if len(taken) == _RECORDS_AT_ONCE:
                write_taken()

        def add_block(block: Block) -> None:
            write_taken()
            self.extend(block.columns)

        try:
            self._feed(samples, add_record, add_block)
        finally:
            write_taken()

    def _add_records(self, records: Sequence[ExperienceFirstLast]) -> None:
        self.extend(stack_records(records), priorities=[record.priority for record in records])

    def extend(
        self, columns: Mapping[str, Any], *, priorities: Iterable[float | None] | None = None
    ) -> None:
        """Store records that are laid out as `records.stack_records` returns them, or else none.

        `priorities` has their first priorities. None means the highest so far.
        """
        if self._priorities is not None:
            self._priorities.check_soon()
        checked = as_arrays(columns)
        count = len(checked["discount"])
        first = None if self._alpha is None else _first_priorities(priorities, count)
        table = self._lay_out(checked)
        arrays = table.check(checked)
        self._unknown_discounts |= not np.isfinite(checked["discount"]).all()
        done = 0
        while done < count:
            until_wrap = self.capacity - self._writes % self.capacity
            rows = slice(done, min(count, done + until_wrap, done + table.most_at_once))
            own = None if first is None else first[rows]
            self._write(table, [array[rows] for array in arrays], own)
            done = rows.stop

    def _lay_out(self, example: dict[str, Any]) -> DeviceColumns:
        if self._columns is None:
            other_bytes = 0 if self._alpha is None else DevicePriorities.BYTES_PER_RECORD
            self._columns = DeviceColumns(
                example, self.capacity, self.device, self._frames_per_record, other_bytes
            )
            if self._alpha is not None:
                self._priorities = DevicePriorities(self.capacity, self._alpha, self.device)
        return self._columns

    def _write(
        self, table: DeviceColumns, arrays: list[np.ndarray], priorities: np.ndarray | None
    ) -> None:
        """Records that go into slots in a row."""
        count, start = len(arrays[0]), self._writes % self.capacity
        values, frames = table.find_frames(arrays)
        self._drop_oldest(table, len(self) + count - self.capacity)
        size_before = len(self)
        while in_the_way := table.records_in_the_way(frames):
            dropped = self._drop_oldest(table, in_the_way)
            if self._priorities is not None:
                self._priorities.clear(dropped)
        ran_short = len(self) < size_before
        slots = slice(start, start + count)
        table.write(slots, values, frames)
        if self._priorities is not None:
            self._priorities.enter(slots, priorities)
        self._set_range(self._oldest, self._writes + count)
        if ran_short and not self._warned:
            self._warned = True
            warnings.warn(
                f"These records bring more than {self._frames_per_record:g} new frames each, so "
                f"the buffer has room for about {len(self):,} of them and not {self.capacity:,}. "
                "Raise frames_per_record, or leave stacked_frames off if they are no stacks.",
                stacklevel=1,
            )

    def _drop_oldest(self, table: DeviceColumns, count: int) -> np.ndarray:
        slots = np.arange(self._oldest, min(self._oldest + count, self._writes)) % self.capacity
        table.release(slots)
        self._oldest += len(slots)
        return slots

    def _set_range(self, oldest: int, writes: int) -> None:
        self._oldest, self._writes, self._empty = oldest, writes, oldest == writes
        self._device_oldest.fill_(oldest)
        self._device_size.fill_(len(self))

    def sample_batch(
        self,
        batch_size: int,
        device: Device | None = None,
        *,
        beta: float | None = None,
        gamma: float | None = None,
    ) -> Batch:
        """`batch_size` independent draws. For `gamma` see `Batch.from_records`.

        Args:
            device: Move the batch there. By default it stays on the buffer's.
            beta: For this draw. In a compiled update, set the attribute `beta` instead.
        """
        batch_size = _sizes.limited("batch_size", batch_size, _sizes.BATCH_RECORDS)
        if self._columns is None or self._empty:
            raise InputError("Cannot sample from an empty buffer. Call populate() or add() first.")
        exponent = self._device_beta if beta is None else _checks.non_negative("beta", beta)
        if gamma is None and self._unknown_discounts:
            raise InputError(
                "Some records have no discount, as they were made from four values. "
                "Pass gamma= (γ^n for n-step records), or give each record discount=."
            )
        indices = self._draw_indices(batch_size)
        slots = indices % self.capacity
        if self._priorities is None:
            weights = torch.ones(batch_size, dtype=torch.float32, device=self.device)
        else:
            weights = self._priorities.importance(slots, exponent)
        rest = self._columns.gather(slots)
        if gamma is not None:
            known = _checks.fraction("gamma", gamma)
            rest["discount"] = rest["discount"].nan_to_num(nan=known, neginf=0.0)
        if device is not None:
            rest, weights = to_tensors((rest, weights), device)
        names = ("state", "action", "reward", "discount", "next_state")
        states, actions, rewards, discounts, next_states = map(rest.pop, names)
        return Batch(states, actions, rewards, discounts, next_states, weights, indices, rest)

    def _draw_indices(self, count: int) -> Tensor:
        shares = torch.rand(count, dtype=self._float, device=self.device)
        if self._priorities is None:
            places = (shares * self._device_size).long()
        else:
            places = (self._priorities.draw(shares) - self._device_oldest) % self.capacity
        # Rounding must not lead past the newest record.
        return self._device_oldest + torch.minimum(places, self._device_size - 1)

    def update_priorities(self, idxes: Numbers, priorities: Numbers) -> None:
        """Set the priorities of a batch's `indices`, skipping records that have left the buffer.

        If one is not a finite number ≥ 0, none is set. To raise an error here would mean waiting
        for the device. It comes from the next call that adds records (on a GPU, from one of the
        next few), or from `priorities` or `state_dict`.
        """
        if self._priorities is None:
            raise InputError("This buffer has no priorities. It needs an alpha, and some records.")
        indices, values = self._flat(idxes), self._flat(priorities)
        if len(indices) != len(values):
            raise InputError(f"Got {len(indices)} indices but {len(values)} priorities.")
        if not len(indices):
            return
        if indices.is_floating_point() or indices.dtype is torch.bool:
            raise InputError(f"Indices must be whole numbers, not {indices.dtype}.")
        indices = indices.long()
        known = (indices >= 0) & (indices < self._device_oldest + self._device_size)
        held = indices >= self._device_oldest
        self._priorities.update(indices % self.capacity, values, held, known)

    def _flat(self, values: Numbers) -> Tensor:
        if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
            values = torch.stack(list(values))
        tensor = values.detach() if isinstance(values, Tensor) else np.array(values)
        flat: Tensor = to_tensors(tensor, self.device).reshape(-1)
        return flat

    def state_dict(self) -> State:
        """The records and their priorities, but not the source, which is a part of its own."""
        columns, priorities = self._columns, self._priorities
        return self._settings() | {
            "oldest": self._oldest,
            "writes": self._writes,
            "beta": self._beta,
            "unknown_discounts": self._unknown_discounts,
            "records": None if columns is None else columns.state_dict(self._written),
            "priorities": None if priorities is None else priorities.state_dict(self._written),
        }

    def load_state_dict(self, state: State) -> None:
        """Copy a state into the tensors that there are. It may come from another device."""
        for name, ours in self._settings().items():
            _checks.same(name, state.get(name), ours)
        oldest, writes, records = state["oldest"], state["writes"], state["records"]
        if records is None and self._columns is not None:
            raise InputError("The saved buffer never had a record. Load it into a new buffer.")
        if records is not None:
            table = self._lay_out(unpack(records["example"]))
            table.load_state_dict(records, np.arange(oldest, writes) % self.capacity)
        if self._priorities is not None:
            self._priorities.load_state_dict(state["priorities"])
        self._set_range(oldest, writes)
        self.beta, self._unknown_discounts = state["beta"], state["unknown_discounts"]

    def _settings(self) -> State:
        return {
            "kind": "DeviceBuffer",
            "version": _FORMAT_VERSION,
            "capacity": self.capacity,
            "alpha": self._alpha,
            "frames_per_record": self._frames_per_record,
        }


def _first_priorities(given: Iterable[float | None] | None, count: int) -> np.ndarray | None:
    """An array with NaN for each None, or None if that is all there is."""
    priorities = [None] * count if given is None else list(given)
    if len(priorities) != count:
        raise InputError(f"Got {count} records but {len(priorities)} priorities.")
    own = [float(priority) for priority in priorities if priority is not None]
    for priority in own:
        if not 0 <= priority < np.inf:
            raise _refusal("A record's priority", priority, "none was added.")
    return np.array([np.nan if p is None else float(p) for p in priorities]) if own else None
