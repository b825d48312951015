"""TensorBoard's files: writing them so that a full disk cannot end a run, and reading them."""

import os
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from ptan2._util._files import PathLike


class Writer(Protocol):
    """What is asked of a `SummaryWriter`, whether it is torch's or tensorboardX's."""

    def add_scalar(self, tag: str, value: float, step: int, /) -> object: ...

    def flush(self) -> object: ...

    def close(self) -> object: ...


def read_logged(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """The steps and values of each number under `train/`, as TensorBoard would show them."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()  # 0 keeps all.
    return {
        tag.removeprefix("train/"): [(point.step, point.value) for point in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
        if tag.startswith("train/")
    }


class GuardedWriter:
    """A `SummaryWriter` whose first failure becomes a warning. Later points are dropped.

    Args:
        target: A writer, or a folder in which to open one at the first point.

    Attributes:
        purge_step: TensorBoard will hide what the folder's older files hold from this step on.
    """

    def __init__(self, target: Writer | PathLike) -> None:
        self.target = target
        self.purge_step: int | None = None
        self._writer = None if isinstance(target, str | os.PathLike) else target
        self._failed = False

    def add(self, values: Mapping[str, float], step: int) -> None:
        if self._failed:  # The writer's thread has ended for good.
            return
        with self._guard():
            writer = self._opened()
            for tag, value in values.items():
                writer.add_scalar(tag, value, step)

    def flush(self) -> None:
        if self._writer is not None:
            with self._guard():
                self._writer.flush()

    def close(self) -> None:
        """A later point begins a new file."""
        if self._writer is not None:
            with self._guard():
                self._writer.close()
            self._writer = None

    def _opened(self) -> Writer:
        if not isinstance(self.target, str | os.PathLike):
            self._writer = self.target
        elif self._writer is None:
            self._writer = _open(os.fspath(self.target), self.purge_step)
            self.purge_step = None  # Given again, it would hide this writer's own points.
        return self._writer

    @contextmanager
    def _guard(self) -> Iterator[None]:
        from tensorboard.compat import tf  # If TensorFlow is installed, it does the writing.

        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            if not self._failed:
                self._failed = True
                folder = getattr(self.target, "log_dir", self.target)
                warnings.warn(
                    f"Could not write to {folder}, so TensorBoard will lack the later points: "
                    f"{error}",
                    stacklevel=1,
                )


def _open(folder: str, purge_step: int | None) -> Writer:
    from torch.utils.tensorboard import SummaryWriter  # Slow to import.

    # Files are read in the order of their names, which go by the second. Were this one read
    # before an older one, that one's purge would hide all of it.
    while any(Path(folder).glob(f"*.tfevents.{int(time.time())}.*")):
        time.sleep(0.05)
    # TensorBoard's server passes over a run's first purge, so each file has one, if only in name.
    return SummaryWriter(folder or ".", purge_step=purge_step or sys.maxsize)
