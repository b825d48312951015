"""Starting an online agent from logged play."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ptan2._data._protocols import State
from ptan2._util import _checks, _nest
from ptan2._util._resumable import resumable
from ptan2.devices import Device, pick_device
from ptan2.records import Batch
from ptan2.replay import BatchStream, DeviceBuffer, ExperienceReplayBuffer

_COLUMNS = ("states", "actions", "rewards", "discounts", "next_states", "weights", "extras")


class Demonstrations:
    """Batches of logged steps, and a weight for imitating them which fades as the agent plays.

    The weight is 1 at first, a half after `fade_steps` env steps, a third after twice as many, and
    so on. The agent soon departs from the logs where that clearly pays, and elsewhere stays near.

    Args:
        buffer: The logs, as `Dataset.buffer` gives them.
        first_updates: How many updates learn from the logs alone, before the agent plays.
    """

    def __init__(
        self,
        buffer: ExperienceReplayBuffer,
        first_updates: int,
        fade_steps: int,
        device: Device = "cpu",
    ) -> None:
        self._buffer, self._device = buffer, pick_device(device)
        self.first_updates = _checks.count("first_updates", first_updates, minimum=0)
        self._fade_steps = _checks.count("fade_steps", fade_steps)

    def draw(self, size: int, env_steps: int = 0) -> Batch:
        """Its `extras["imitation"]` holds the weight for each record."""
        batch = self._buffer.sample_batch(size, self._device)
        weight = 1 / (1 + env_steps / self._fade_steps)
        batch.extras["imitation"] = torch.full_like(batch.rewards, weight)
        return batch

    def state_dict(self) -> State:
        """It has the logs' fingerprint, and no copy of them."""
        return self._buffer.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._buffer.buffer.load_state_dict(state["records"])  # First, so that an error names them.
        self._buffer.load_state_dict(state)


class GuidedStream(BatchStream):
    """A `BatchStream` that begins with batches of `demonstrations`, and then fills half with them.

    The agent's own records come first in a batch, and have an `extras["imitation"]` of 0. Its
    `indices` are theirs alone. Ball et al. 2023.
    """

    def __init__(
        self,
        demonstrations: Demonstrations,
        buffer: ExperienceReplayBuffer | DeviceBuffer,
        batch_size: int,
        **options: Any,
    ) -> None:
        super().__init__(buffer, batch_size, **options)
        self._demonstrations, self._first_updates = demonstrations, 0

    @resumable
    def __iter__(self) -> Iterator[Batch]:
        logs, size = self._demonstrations, self._batch_size
        while self._first_updates < logs.first_updates:
            self._first_updates += 1
            batch = logs.draw(size)
            yield dataclasses.replace(batch, indices=batch.indices[:0])
        while self._collect_for_next_batch():
            if not (share := min(size // 2, len(self.buffer))):
                yield self._own(size)
                continue
            own, logged = self._own(share), logs.draw(size - share, self._collected)
            joined = {
                name: _nest.map_leaves(_join, getattr(own, name), getattr(logged, name))
                for name in _COLUMNS
            }
            yield Batch(**joined, indices=own.indices)

    def _own(self, size: int) -> Batch:
        batch = self._draw(size)
        batch.extras["imitation"] = torch.zeros_like(batch.rewards)
        return batch

    def state_dict(self) -> State:
        logs = self._demonstrations.state_dict()
        return super().state_dict() | {"first_updates": self._first_updates, "logs": logs}

    def load_state_dict(self, state: State) -> None:
        self._demonstrations.load_state_dict(state["logs"])
        self._first_updates = state["first_updates"]
        super().load_state_dict(state)


def _join(own: Any, logged: Any) -> Any:
    """Text and packed screens are lists."""
    return torch.cat([own, logged.to(own.dtype)]) if isinstance(own, Tensor) else own + logged
