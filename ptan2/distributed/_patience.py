"""Telling a worker that hangs from one that is slow."""

import math
import signal
import time
import warnings
from typing import Protocol

from ptan2._util import _checks
from ptan2.distributed._host import Died
from ptan2.errors import WorkerError

PATIENCE = 300.0
"""The seconds that a worker gets for one answer, unless the user says otherwise."""

STARTING_SECONDS = 60.0
"""The least that a worker gets to start, since it has to import torch."""

# A save, or a run that has been told to stop, waits only for the longer of these two.
HURRIED_SECONDS = 10.0
_TIMES_THE_SLOWEST = 5


def checked_patience(patience: float | None) -> float:
    return math.inf if patience is None else _checks.positive("patience", patience)


class Timer:
    """Measures for how long a worker has owed its next answer."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._owed = self._answers = 0
        self._since = self._slowest = 0.0

    def note_call(self) -> None:
        if not self._owed:
            self._since = time.monotonic()
        self._owed += 1

    def note_answer(self, seconds: float) -> None:
        """`seconds` is how long the worker worked on it. The first answer is its start."""
        if self._answers:
            self._slowest = max(self._slowest, seconds)
        self._owed, self._answers, self._since = self._owed - 1, self._answers + 1, time.monotonic()

    @property
    def waited(self) -> float:
        return time.monotonic() - self._since if self._owed else 0.0

    @property
    def is_late(self) -> bool:
        """Whether it has taken far longer than it ever has, so that a save should not wait."""
        least = HURRIED_SECONDS if self._answers > 1 else STARTING_SECONDS
        return self.waited > max(least, _TIMES_THE_SLOWEST * self._slowest)

    @property
    def has_run_out(self) -> bool:
        limit = self._patience if self._answers else max(self._patience, STARTING_SECONDS)
        return self.waited > limit or (self.is_late and _stop_is_pending())

    def error(self, who: str) -> Died:
        what = "given no answer for" if self._answers else "not started in"
        return Died(
            f"The worker {who} hangs: it has {what} {self.waited:.0f} s, and was ended. "
            "If it is only slow, raise `patience`."
        )


class TimedWorker(Protocol):
    """A local worker, or one on Ray."""

    timer: Timer

    @property
    def who(self) -> str: ...

    def answers_soon(self) -> bool: ...


def wait_to_save(worker: TimedWorker) -> None:
    """Wait for its next answer. If that is late, warn and raise, but let the worker go on."""
    if not worker.answers_soon():
        late = f"The worker {worker.who} has given no answer for {worker.timer.waited:.0f} s"
        warnings.warn(f"{late}, so its open episodes are not saved.", stacklevel=1)
        raise WorkerError(f"{late}.")


def _stop_is_pending() -> bool:
    """Whether a `Checkpoint` has caught a signal, and waits for this step to end to act on it."""
    catcher = getattr(signal.getsignal(signal.SIGINT), "__self__", None)
    return getattr(catcher, "stop_signal", None) is not None
