"""Replay buffers: a ring of slots over a storage, sampled uniformly or by priority."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ptan2._data._columns import Block, block_of
from ptan2._data._protocols import State
from ptan2._data._random import Random
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _sizes
from ptan2._util._memory import check_fits
from ptan2.devices import Device, to_numpy
from ptan2.errors import DivergedError, InputError
from ptan2.records import Batch, ExperienceFirstLast, stack_records
from ptan2.replay._arrays import ArrayStorage
from ptan2.replay._feeding import FedBuffer
from ptan2.replay._hindsight import Hindsight
from ptan2.replay._storage import Storage
from ptan2.replay._sum_tree import SumTree

# A priority of 0 would mean that a record is never seen again, however wrong it becomes.
_MIN_PRIORITY = 1e-6

Numbers = np.ndarray | torch.Tensor | Sequence[float] | Sequence[torch.Tensor]
"""Indices or priorities, one for each record of a batch."""


class ExperienceReplayBuffer(FedBuffer):
    """The latest `buffer_size` records, sampled uniformly.

    Args:
        experience_source: Any iterable, for `populate`, or None if you `add` records yourself.
        storage: Where the records are kept: an `ArrayStorage`, a `FrameStorage` or a `Storage` of
            your own. The default is a list, which takes any kind of record.
        hindsight: `populate` then also adds its records, for each episode that has ended.
    """

    # For PTAN subclasses, which often set their attributes without calling __init__.
    _random = Random()
    _writes = 0
    _hindsight: Hindsight | None = None

    def __init__(
        self,
        experience_source: Iterable[object] | None,
        buffer_size: int,
        *,
        storage: Storage | None = None,
        seed: int | None = None,
        hindsight: Hindsight | None = None,
    ) -> None:
        self.capacity = _sizes.limited("buffer_size", buffer_size, _sizes.BUFFER_RECORDS)
        super().__init__(experience_source)
        self._random, self._hindsight = Random(seed), hindsight
        if hindsight is not None:
            hindsight.check_source(experience_source)
        check_fits(self.capacity, bytes_per_record=8)
        if storage is not None:
            if not isinstance(storage, Storage):
                raise InputError(f"storage must be an instance of replay.Storage, not {storage!r}.")
            storage.reserve(self.capacity)
        self.buffer: Any = [] if storage is None else storage
        self.pos = 0

    def __len__(self) -> int:
        return len(self.buffer)

    def __iter__(self) -> Iterator[Any]:
        records: Iterable[Any] = self.buffer
        return iter(records)

    def add(self, record: object) -> None:
        """Store a record in the next slot, over the oldest one if the buffer is full."""
        self._add(record)

    def _add(self, sample: Any) -> None:  # PTAN's name, which subclasses call and override.
        if len(self.buffer) < self.capacity:
            self.buffer.append(sample)
        else:
            self.buffer[self.pos] = sample
        self.pos = (self.pos + 1) % self.capacity
        self._writes += 1

    def extend(
        self,
        columns: Mapping[str, Any],
        *,
        ended: ArrayLike | None = None,
        kind: type[ExperienceFirstLast] | None = None,
    ) -> None:
        """Store many records, as `add` would one after another. An `ArrayStorage` does it at once.

        Args:
            columns: Laid out as `records.stack_records` and a source's `next_columns` return them.
            ended: For each record, whether its `last_state` is None. What those two return knows
                that. In a dict of your own, it is by default so where the discount is 0.
            kind: The class of the records, if they have further fields of your own.
        """
        block = block_of(columns, ended, kind)
        if type(self).add is ExperienceReplayBuffer.add:
            self._add_block(block)
        else:
            for index in range(len(block)):
                self.add(block.record(index))

    def _add_block(self, block: Block) -> None:
        done, count, at_once = 0, len(block), self._takes_blocks()
        while done < count:
            size = min(count - done, self.capacity - self.pos) if at_once else count
            if at_once and not len(self.buffer):  # The first record lays out the storage.
                size = 1
            part = block if size == count else block.part(done, done + size)
            if at_once and self.buffer._write_block(self.pos, part):
                self._note_writes(size)
            else:
                for index in range(size):
                    self._add(part.record(index))
            done += size

    def _takes_blocks(self) -> bool:
        """Not if a subclass, of the buffer or of the storage, may want to see each record."""
        own_add = getattr(self._add, "__func__", None) in _OWN_ADDS
        return own_add and type(self.buffer) is ArrayStorage

    def _note_writes(self, count: int) -> None:
        self.pos = (self.pos + count) % self.capacity
        self._writes += count

    def populate(self, samples: int) -> None:
        """Add the source's next `samples` records."""
        try:
            self._feed(samples, self._add, self._add_block if self._takes_blocks() else None)
        except BaseException:
            if self._hindsight is not None:
                self._hindsight.clear()
            raise
        if self._hindsight is not None:
            for record in self._hindsight.pop_records():
                self._add(record)

    def sample(self, batch_size: int) -> Any:
        """A list of distinct records, or of all of them if there are no more than `batch_size`."""
        size = self._size_for(batch_size)
        if size <= batch_size:
            return list(self.buffer)
        picker = random.Random(self._random.number())
        return [self.buffer[slot] for slot in picker.sample(range(size), batch_size)]

    def sample_batch(
        self, batch_size: int, device: Device = "cpu", *, gamma: float | None = None
    ) -> Batch:
        """`batch_size` independent draws, as tensors. For `gamma` see `Batch.from_records`."""
        _check_draws(batch_size)
        slots = self._random.integers(self._size_for(batch_size), batch_size)
        return Batch.from_columns(self._gather(slots), device, gamma, indices=slots)

    def _gather(self, slots: np.ndarray) -> dict[str, Any]:
        if isinstance(self.buffer, Storage):
            return self.buffer.gather(slots)
        return stack_records([self.buffer[slot] for slot in slots.tolist()])

    def _size_for(self, batch_size: int) -> int:
        size = len(self.buffer)
        if not size:
            raise InputError("Cannot sample from an empty buffer. Call populate() or add() first.")
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        return size

    def state_dict(self) -> State:
        """The records and the random state, but not the source, which is a part of its own."""
        saves_itself = isinstance(self.buffer, Storage)
        return {
            "kind": self._kind(),
            "capacity": self.capacity,
            "pos": self.pos,
            "writes": self._writes,
            "random": self._random.state_dict(),
            "records": self.buffer.state_dict() if saves_itself else pack(self.buffer),
            **({} if self._hindsight is None else {"hindsight": self._hindsight.state_dict()}),
        }

    def load_state_dict(self, state: State) -> None:
        _checks.same("a buffer of kind", state["kind"], self._kind())
        _checks.same("a capacity of", state["capacity"], self.capacity)
        _checks.same("hindsight", "hindsight" in state, self._hindsight is not None)
        if self._hindsight is not None:
            self._hindsight.load_state_dict(state["hindsight"])
        if isinstance(self.buffer, Storage):
            self.buffer.load_state_dict(state["records"])
        else:
            self.buffer = unpack(state["records"])
        self.pos, self._writes = state["pos"], state["writes"]
        self._random = Random()
        self._random.load_state_dict(state["random"])

    def _kind(self) -> str:
        return f"uniform {type(self.buffer).__name__}"


class _Draw(np.ndarray):
    """Slots that remember how many writes their buffer had seen when they were drawn."""

    writes: int | None

    def __array_finalize__(self, parent: object) -> None:
        self.writes = getattr(parent, "writes", None)

    def __reduce__(self) -> tuple[object, ...]:
        return _draw, (np.asarray(self), self.writes)


def _draw(slots: np.ndarray, writes: int | None) -> _Draw:
    draw = slots.view(_Draw)
    draw.writes = writes
    return draw


class PrioritizedReplayBuffer(ExperienceReplayBuffer):
    """Draws a record with probability ∝ priority^alpha. Schaul et al. 2016.

    A new record gets its own `priority`, or else the highest seen so far. The importance weight
    of a draw is probability^-beta over the largest such value in its batch, so none is over 1.
    """

    def __init__(
        self,
        experience_source: Iterable[object] | None,
        buffer_size: int,
        alpha: float,
        *,
        storage: Storage | None = None,
        seed: int | None = None,
        hindsight: Hindsight | None = None,
    ) -> None:
        self._alpha = _checks.non_negative("alpha", alpha)
        super().__init__(
            experience_source, buffer_size, storage=storage, seed=seed, hindsight=hindsight
        )
        self._tree = SumTree(self.capacity)
        self._max_priority = 1.0
        self._writes_in_tree = 0
        self._first_priorities: dict[int, float] = {}  # By slot, until they enter the tree.

    def _add(self, sample: Any) -> None:
        slot, priority = self.pos, None
        if isinstance(sample, ExperienceFirstLast) and (priority := sample.priority) is not None:
            priority = float(priority)
            if not 0 <= priority < np.inf:
                raise _refusal("This record's priority", priority, "it was not added.")
        super()._add(sample)
        if priority is not None:
            self._first_priorities[slot] = max(priority, _MIN_PRIORITY)
        elif self._first_priorities:
            self._first_priorities.pop(slot, None)

    def _note_writes(self, count: int) -> None:
        if self._first_priorities:
            for slot in range(self.pos, self.pos + count):
                self._first_priorities.pop(slot, None)
        super()._note_writes(count)

    @property
    def priorities(self) -> np.ndarray:
        """Each filled slot's priority, read-only. With alpha = 0 they are all 1."""
        self._enter_new_records()
        values = self._tree.weights[: len(self)] ** (1 / self._alpha if self._alpha else 1)
        values.flags.writeable = False
        return values

    def sample(self, batch_size: int, beta: float = 0.4) -> tuple[list[Any], list[int], np.ndarray]:
        """(records, indices, importance weights) of `batch_size` independent draws."""
        slots, weights = self._pick(batch_size, beta)
        records = [self.buffer[slot] for slot in slots.tolist()]
        return records, _DrawList(slots.tolist(), self._writes), weights

    def sample_batch(
        self,
        batch_size: int,
        device: Device = "cpu",
        *,
        beta: float = 0.4,
        gamma: float | None = None,
    ) -> Batch:
        slots, weights = self._pick(batch_size, beta)
        columns, indices = self._gather(slots), _draw(slots, self._writes)
        return Batch.from_columns(columns, device, gamma, indices=indices, weights=weights)

    def update_priorities(self, idxes: Numbers, priorities: Numbers) -> None:
        """Set all of the priorities or, if one is not a finite number ≥ 0, none of them.

        Given the indices of a draw, it skips the slots that have been overwritten since. Given
        bare integers, it always applies.
        """
        slots, values = _flat(idxes), _flat(priorities).astype(np.float64, copy=False)
        if len(slots) != len(values):
            raise InputError(f"Got {len(slots)} indices but {len(values)} priorities.")
        if not len(slots):
            return
        (lowest, highest), (first, last) = _extremes(values), _extremes(slots)
        if not 0 <= lowest <= highest < np.inf:
            i = np.flatnonzero(~np.isfinite(values) | (values < 0))[0]
            raise _refusal(f"priorities[{i}]", values[i], "no priority was changed.")
        if type(first) is not int or first < 0 or last >= len(self.buffer):
            raise InputError(f"Indices must be whole numbers from 0 to {len(self) - 1}.")
        drawn_at = getattr(idxes, "writes", None)
        if drawn_at is not None and drawn_at != self._writes:
            writes_ago = (self.pos - 1 - slots) % self.capacity
            unchanged = writes_ago >= self._writes - drawn_at
            slots, values = slots[unchanged], values[unchanged]
            highest = float(values.max(initial=0))
        if lowest < _MIN_PRIORITY:
            values = np.maximum(values, _MIN_PRIORITY)
        self._enter_new_records()
        self._max_priority = max(self._max_priority, highest)
        self._tree.set(slots, values**self._alpha)

    def _pick(self, batch_size: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
        size = self._size_for(batch_size)
        _check_draws(batch_size)
        if not 0 <= beta < np.inf:
            raise InputError(f"beta must be a finite number of at least 0, not {beta!r}.")
        self._enter_new_records()
        slots = self._tree.find(self._random.uniform(batch_size))
        if slots.item(slots.argmax()) >= size:
            slots = np.minimum(slots, size - 1)
        chances = self._tree.weights[slots]
        return slots, ((chances[chances.argmin(), ...] / chances) ** beta).astype(np.float32)

    def _enter_new_records(self) -> None:
        """Priorities enter the tree when it is next used, in one call and not one per record."""
        if self._writes != self._writes_in_tree:
            new = min(self._writes - self._writes_in_tree, self.capacity)
            slots = np.arange(self.pos - new, self.pos) % self.capacity
            self._tree.set(slots, self._max_priority**self._alpha)
            if own := self._first_priorities:
                self._tree.set(np.array(list(own)), np.array(list(own.values())) ** self._alpha)
                self._max_priority, self._first_priorities = (
                    max(self._max_priority, *own.values()),
                    {},
                )
            self._writes_in_tree = self._writes

    def state_dict(self) -> State:
        self._enter_new_records()
        return super().state_dict() | {
            "alpha": self._alpha,
            "weights": pack(self._tree.weights[: len(self)].copy()),
            "max_priority": self._max_priority,
        }

    def load_state_dict(self, state: State) -> None:
        _checks.same("alpha", state.get("alpha"), self._alpha)
        super().load_state_dict(state)
        self._tree, self._first_priorities = SumTree(self.capacity), {}
        self._tree.set(np.arange(len(self)), unpack(state["weights"]))
        self._max_priority, self._writes_in_tree = state["max_priority"], self._writes

    def _kind(self) -> str:
        return f"prioritized {type(self.buffer).__name__}"


_OWN_ADDS = (ExperienceReplayBuffer._add, PrioritizedReplayBuffer._add)


class _DrawList(list[int]):
    """`_Draw` as the list that PTAN's `sample` returns."""

    def __init__(self, slots: Iterable[int], writes: int | None = None) -> None:
        super().__init__(slots)
        self.writes = writes


def _check_draws(batch_size: int) -> None:
    if batch_size > _sizes.BATCH_RECORDS:
        raise InputError(f"batch_size can be at most {_sizes.BATCH_RECORDS:,}, not {batch_size:,}.")


def _flat(values: Numbers) -> np.ndarray:
    if not isinstance(values, np.ndarray):
        if isinstance(values, list | tuple) and values and isinstance(values[0], torch.Tensor):
            values = torch.stack(list(values))
        if isinstance(values, torch.Tensor):
            values = to_numpy(values)
    return np.asarray(values).ravel()


def _extremes(values: np.ndarray) -> tuple[float, float]:
    # argmin and argmax stop at a NaN, and are much quicker than min and max on short arrays.
    return values.item(values.argmin()), values.item(values.argmax())


def _refusal(name: str, priority: float, outcome: str) -> ValueError:
    if np.isfinite(priority):
        return InputError(f"{name} is {priority}. Pass the error's absolute value; {outcome}")
    return DivergedError(f"{name} is {priority}. The loss has probably diverged; {outcome}")
