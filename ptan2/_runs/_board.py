"""TensorBoard's files: writing them so that a full disk cannot end a run, and reading them."""

import io
import os
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ptan2._util._files import Appender


def read_logged(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """The steps and values of each number under `train/`, as TensorBoard would show them."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()  # 0 keeps all.
    return {
        tag.removeprefix("train/"): [(point.step, point.value) for point in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
        if tag.startswith("train/")
    }


class EventFile:
    """A new event file in `folder`.

    `SummaryWriter`'s thread ends for good at its first error, and may leave half a record.

    Args:
        purge_step: TensorBoard will hide what older files hold from this step on.
    """

    def __init__(self, folder: Path, purge_step: int | None) -> None:
        # Files are read in the order of their names: by second, and then by process id. Were
        # this one read before an older one, that one's purge would hide all of it.
        while any(folder.glob(f"*.tfevents.{(second := int(time.time()))}.*")):
            time.sleep(0.05)
        self._file = Appender(folder / f"events.out.tfevents.{second}.ptan2.{os.getpid()}")
        self._write(file_version="brain.Event:2")
        if purge_step is not None:
            self._write(step=purge_step, session_log={"status": "START"})

    def add(self, values: Mapping[str, float], step: int) -> None:
        scalars = [{"tag": tag, "simple_value": value} for tag, value in values.items()]
        self._write(step=int(step), summary={"value": scalars})

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event  # Slow to import.
        from tensorboard.summary.writer.record_writer import RecordWriter

        event = Event(wall_time=time.time(), **fields)
        RecordWriter(record := io.BytesIO()).write(event.SerializeToString())
        self._file.append(record.getvalue())


class GuardedWriter:
    """`EventFile`'s methods on a `SummaryWriter`, whose failure becomes one warning."""

    def __init__(self, writer: Any) -> None:
        self.writer = writer
        self._warned = False

    def add(self, values: Mapping[str, Any], step: int) -> None:
        with self._guard():
            for tag, value in values.items():
                self.writer.add_scalar(tag, value, step)

    def flush(self) -> None:
        with self._guard():
            self.writer.flush()

    def close(self) -> None:
        with self._guard():
            self.writer.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                folder = getattr(self.writer, "log_dir", "its folder")
                warnings.warn(
                    f"The SummaryWriter could not write to {folder}, so TensorBoard will lack "
                    f"the later points: {error}",
                    stacklevel=1,
                )
