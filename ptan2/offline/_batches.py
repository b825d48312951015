"""Batches for offline training, which learns from a fixed buffer and collects nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptan2._data._protocols import State
from ptan2._util import _sizes
from ptan2.devices import Device, pick_device
from ptan2.errors import InputError
from ptan2.records import Batch
from ptan2.replay import ExperienceReplayBuffer, PrioritizedReplayBuffer, Storage
from ptan2.schedules import Schedule

_READ_ONLY = (
    "A dataset's own buffer takes no more records. To go on online, fill a buffer of yours from "
    "dataset.records()."
)


class Batches:
    """Endless batches from a buffer that stays as it is. Its state includes the buffer's.

    Handlers measure progress in a source's env steps, so give them this in place of a source.
    It counts each batch as one step, and never finishes an episode.

    Args:
        beta: For a prioritized buffer: a number, or a schedule over the batches drawn.
    """

    def __init__(
        self,
        buffer: ExperienceReplayBuffer,
        batch_size: int,
        *,
        beta: float | Schedule = 0.4,
        device: Device = "cpu",
    ) -> None:
        self.buffer = buffer
        self.env_steps = 0
        self._batch_size = _sizes.limited("batch_size", batch_size, _sizes.BATCH_RECORDS)
        self._beta, self._device = beta, pick_device(device)

    def __iter__(self) -> Iterator[Batch]:
        while True:
            self.env_steps += 1
            options = {}
            if isinstance(self.buffer, PrioritizedReplayBuffer):
                options["beta"] = self._beta(self.env_steps) if callable(self._beta) else self._beta
            yield self.buffer.sample_batch(self._batch_size, self._device, **options)

    def pop_rewards_steps(self) -> list[tuple[float, int]]:
        return []

    def state_dict(self) -> State:
        return {"steps": self.env_steps, "buffer": self.buffer.state_dict()}

    def load_state_dict(self, state: State) -> None:
        if isinstance(self.buffer.buffer, Sealed):  # First, so that the error names the dataset.
            self.buffer.buffer.load_state_dict(state["buffer"]["records"])
        self.buffer.load_state_dict(state["buffer"])
        self.env_steps = state["steps"]


class Sealed(Storage):
    """A full storage, for reading only. Its state is its dataset's fingerprint.

    Checkpoints hold the name of this class, so it must stay as it is.
    """

    def __init__(self, storage: Storage, name: str, fingerprint: str) -> None:
        self._storage, self.capacity = storage, storage.capacity
        self._name, self._fingerprint = name, fingerprint

    def __len__(self) -> int:
        return len(self._storage)

    def __getitem__(self, slot: int) -> Any:
        return self._storage[slot]

    def gather(self, slots: np.ndarray) -> dict[str, Any]:
        return self._storage.gather(slots)

    def append(self, record: object) -> None:
        raise InputError(_READ_ONLY)

    def __setitem__(self, slot: int, record: object) -> None:
        raise InputError(_READ_ONLY)

    def state_dict(self) -> State:
        return {"fingerprint": self._fingerprint}

    def load_state_dict(self, state: State) -> None:
        if state.get("fingerprint") != self._fingerprint:
            raise InputError(f"{self._name} no longer has the steps that were trained on.")
