"""What a replay buffer needs from the place where it keeps its records."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2.errors import InputError
from ptan2.records import stack_records


class Storage(ABC):
    """Keeps a buffer's records in slots that are numbered from 0, as a list would.

    The buffer appends until the storage holds `capacity` records, and from then on overwrites
    the oldest. It also chooses the slots to sample, so any storage works with uniform and with
    prioritized replay. A subclass writes `__len__`, `append`, `__setitem__` and `__getitem__`.

    Attributes:
        capacity: The buffer's size, or 0 until a buffer has taken this storage.
    """

    capacity: int = 0

    def reserve(self, capacity: int) -> None:
        """The buffer calls this once, before the first record. Extend it to allocate memory."""
        if self.capacity:
            raise InputError("This storage already belongs to a buffer. Make one for each.")
        self.capacity = capacity

    @abstractmethod
    def __len__(self) -> int:
        """The number of slots that are filled."""

    @abstractmethod
    def append(self, record: Any) -> None:
        """Keep a record in the first empty slot."""

    @abstractmethod
    def __setitem__(self, slot: int, record: Any) -> None:
        """Replace the record in a filled slot."""

    @abstractmethod
    def __getitem__(self, slot: int) -> Any:
        """The record in a filled slot."""

    def __iter__(self) -> Iterator[Any]:
        return (self[slot] for slot in range(len(self)))

    def gather(self, slots: np.ndarray) -> dict[str, Any]:
        """The records in `slots` as columns, laid out as `records.stack_records` returns them.

        By default it reads one record at a time. Override it if there is a faster way.
        """
        return stack_records([self[slot] for slot in slots.tolist()])

    def state_dict(self) -> State:
        """By default this is every record. Override both methods to save a more compact form."""
        return {"records": pack(list(self))}

    def load_state_dict(self, state: State) -> None:
        records = unpack(state["records"])
        if len(records) < len(self):
            raise InputError(
                f"The saved state has {len(records)} records, and this storage cannot shrink to "
                f"that from {len(self)}. Load it into a new buffer."
            )
        for slot, record in enumerate(records):
            if slot < len(self):
                self[slot] = record
            else:
                self.append(record)
