"""Off-policy training alternates between collecting records and learning from batches."""

from collections.abc import Iterator

from ptan2._data._protocols import ActsAhead, State
from ptan2._util import _checks, _sizes
from ptan2._util._resumable import resumable
from ptan2.devices import Device, pick_device
from ptan2.errors import InputError
from ptan2.records import Batch
from ptan2.replay._buffers import ExperienceReplayBuffer, PrioritizedReplayBuffer
from ptan2.replay._device import DeviceBuffer
from ptan2.schedules import Schedule

# A write to a device costs about as much for one record as for this many.
_DEVICE_WARMUP_RECORDS = 64


class BatchStream:
    """Endless batches for `Engine.run` or a `for` loop. It keeps the buffer filled as it goes.

    Args:
        warmup: Learning starts after this many records have been collected.
        steps_per_update: The training frequency, in records collected per batch. DQN uses 4, and
            0.5 gives two gradient steps for each record.
        updates_per_collect: The number of gradient steps in a row. The records for this many
            batches are collected at once, and then the batches are yielded one after another.
        beta: For a prioritized buffer: a number, or a schedule over the records collected.
        device: Where the batches go. By default a `DeviceBuffer`'s stay on its own device.
        gamma: For records without a discount of their own; see `Batch.from_records`.
        act_ahead: After each collection, have the agent choose its next actions at once. The next
            env step then need not wait for the updates in between: it runs while a GPU works
            through them, or for Atari on another core. Those actions come from the net as it was
            before these updates.
    """

    def __init__(
        self,
        buffer: ExperienceReplayBuffer | DeviceBuffer,
        batch_size: int,
        *,
        warmup: int = 1000,
        steps_per_update: float = 1,
        updates_per_collect: int = 1,
        beta: float | Schedule = 0.4,
        device: Device = "cpu",
        gamma: float | None = None,
        act_ahead: bool = False,
    ) -> None:
        self.buffer = buffer
        self._batch_size = _sizes.limited("batch_size", batch_size, _sizes.BATCH_RECORDS)
        self._warmup = _checks.count("warmup", warmup, minimum=0)
        self._steps_per_update = _checks.positive("steps_per_update", steps_per_update)
        self._updates_per_collect = _checks.count("updates_per_collect", updates_per_collect)
        self._beta, self._gamma = beta, gamma
        self._device = pick_device(device)
        if buffer.experience_source_iter is None:
            raise InputError("A BatchStream needs a buffer that has a source.")
        self._source_ahead: ActsAhead | None = None
        if act_ahead:
            if not isinstance(buffer._endless_source, ActsAhead):
                raise InputError(
                    "act_ahead needs a buffer whose source is an ExperienceSourceFirstLast."
                )
            self._source_ahead = buffer._endless_source
        self._collected = 0
        self._batches = 0

    @resumable
    def warm_up(self) -> Iterator[None]:
        """Collect the warm-up a little at a time, for a caller that reports progress."""
        most = _DEVICE_WARMUP_RECORDS if isinstance(self.buffer, DeviceBuffer) else 1
        while (due := self._warmup - self._collected) > 0 and self._collect(min(due, most)):
            yield

    @resumable
    def __iter__(self) -> Iterator[Batch]:
        while self._collect_for_next_batch():
            yield self._draw(self._batch_size)

    def _collect_for_next_batch(self) -> bool:
        """False if the source has ended."""
        burst = self._updates_per_collect
        paid_for = (self._batches // burst + 1) * burst
        due = max(self._warmup + int(paid_for * self._steps_per_update), 1) - self._collected
        if due > 0:
            if not self._collect(due):
                return False
            if self._source_ahead is not None:
                self._source_ahead.act_ahead()
        self._batches += 1
        if isinstance(self.buffer, DeviceBuffer):
            self.buffer.beta = self._beta_now()
        return True

    def _beta_now(self) -> float:
        return self._beta(self._collected) if callable(self._beta) else self._beta

    def _draw(self, size: int) -> Batch:
        buffer, gamma = self.buffer, self._gamma
        if isinstance(buffer, DeviceBuffer):
            device = None if self._device.type == "cpu" else self._device
            return buffer.sample_batch(size, device, gamma=gamma)
        if isinstance(buffer, PrioritizedReplayBuffer):
            return buffer.sample_batch(size, self._device, beta=self._beta_now(), gamma=gamma)
        return buffer.sample_batch(size, self._device, gamma=gamma)

    def _collect(self, count: int) -> bool:
        before = self.buffer._writes
        try:
            self.buffer.populate(count)
        except BaseException as error:
            self._collected += self.buffer._writes - before
            if isinstance(error, StopIteration):
                return False
            raise
        self._collected += count
        return True

    def state_dict(self) -> State:
        return {"collected": self._collected, "batches": self._batches}

    def load_state_dict(self, state: State) -> None:
        self._collected, self._batches = state["collected"], state["batches"]


class UpdateStream(BatchStream):
    """A `BatchStream` that leaves the drawing to you, so that it can be part of a captured update.

    It collects at the same pace, and yields the number of each update as that falls due. The loss
    function calls `draw`. Only a `DeviceBuffer`'s draws can be captured.
    """

    @resumable
    def __iter__(self) -> Iterator[int]:  # type: ignore[override]
        while self._collect_for_next_batch():
            yield self._batches

    def draw(self) -> Batch:
        """A new batch, with the β that holds for the update in hand."""
        return self._draw(self._batch_size)
