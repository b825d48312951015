"""A checkpoint is one file that holds everything needed to resume a run."""

import signal
import sys
import threading
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any, Self

import numpy as np
import torch

from ptan2._data._protocols import State, Stateful
from ptan2._data._random import GlobalGenerators
from ptan2._util import _checks
from ptan2._util._files import PathLike, waiting_for_room
from ptan2.checkpoint._file import read, write
from ptan2.errors import DivergedError, InputError
from ptan2.nets._saving import with_names_of

# The timer waits at least this many times as long as the last save took.
_WORK_PER_SAVE = 20
_HANG_UP = getattr(signal, "SIGHUP", None)  # A closed terminal sends it. Windows has none.

Part = Stateful | State | np.random.Generator


class Checkpoint:
    """Saves and loads the objects of a run, called its parts, and the global random generators.

        with Checkpoint("run.ptan2", {"net": net, "optimizer": optimizer, ...}) as checkpoint:
            for batch in batches:
                ...
                if checkpoint.poll():
                    break

    Entering loads the file if there is one. Inside, Ctrl-C, SIGTERM and SIGHUP only set
    `stop_signal`, so that state is never saved in the middle of an update; a second Ctrl-C or
    SIGTERM interrupts at once. Leaving saves, unless an exception is the reason.

    Args:
        parts: Objects with `state_dict` and `load_state_dict`, NumPy generators, and plain
            dicts, which are updated in place.
        seconds: How often `poll` saves.
    """

    def __init__(self, path: PathLike, parts: Mapping[str, Part], seconds: float = 60) -> None:
        for name, part in parts.items():
            if not (
                hasattr(part, "load_state_dict") or isinstance(part, dict | np.random.Generator)
            ):
                raise InputError(
                    f"The part {name!r} is a {type(part).__name__}, with no load_state_dict(). "
                    "Put plain values in a dict."
                )
        self.path = Path(path)
        self.stop_signal: signal.Signals | None = None
        self._parts = dict(parts)
        self._seconds = _checks.non_negative("seconds", seconds)
        self._due = 0.0  # The first poll saves, so that a part or path that cannot is found early.
        self._path_works = False
        self._old_handlers: dict[signal.Signals, Any] = {}

    def save(self) -> None:
        """Write the file now. A net that has diverged is refused, to keep the last good one."""
        started = time.monotonic()
        for name, part in self._parts.items():
            weights = part.parameters() if isinstance(part, torch.nn.Module) else ()
            if any(weight.requires_grad and not weight.isfinite().all() for weight in weights):
                raise DivergedError(
                    f"The weights of {name!r} are not finite, so nothing was saved."
                )
        try:
            parts = {name: _state_of(part) for name, part in self._parts.items()}
            write(self.path, {"parts": parts, "generators": GlobalGenerators().state_dict()})
            self._path_works = True
        finally:
            now = time.monotonic()
            self._due = now + max(self._seconds, _WORK_PER_SAVE * (now - started))

    def load(self) -> None:
        """Put every part back as it was saved."""
        saved = read(self.path)
        if not isinstance(saved, dict) or saved.keys() != {"parts", "generators"}:
            raise InputError(f"{self.path} is a ptan2 file, but not a checkpoint.")
        self._complete(saved["parts"])
        if saved["parts"].keys() != self._parts.keys():
            raise InputError(
                f"{self.path} holds the parts {sorted(saved['parts'])}, "
                f"but this run has {sorted(self._parts)}."
            )
        for name, part in self._parts.items():
            try:
                _restore(part, saved["parts"].pop(name))
            except (RuntimeError, ValueError, LookupError, TypeError) as error:
                cause = " ".join(str(error).split())
                raise InputError(
                    f"{name!r} in {self.path} does not match this run: {cause}"
                ) from error
        GlobalGenerators().load_state_dict(saved["generators"])
        self._due, self._path_works = time.monotonic() + self._seconds, True

    def _complete(self, states: State) -> None:
        """A subclass may add the state of a part that older files lack."""

    def save_soon(self) -> None:
        """Make the next `poll` save."""
        self._due = 0.0

    def poll(self) -> bool:
        """Call this between updates. It saves if that is due, and says whether to stop."""
        if time.monotonic() >= self._due and self.stop_signal is None:
            try:
                self.save()
            except OSError as error:
                if not self._path_works:
                    raise
                # Stopping now would lose all that was learned since the last save.
                warnings.warn(f"Could not save {self.path}, and will retry: {error}", stacklevel=2)
        return self.stop_signal is not None

    def __enter__(self) -> Self:
        if self.path.exists():
            self.load()
        self._catch_signals()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        try:
            if kind is None:
                waiting_for_room(self.save)
        finally:
            self._release_signals()

    def _catch_signals(self) -> None:
        self.stop_signal = None
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if _HANG_UP and signal.getsignal(_HANG_UP) is not signal.SIG_IGN:  # As under nohup.
                numbers.append(_HANG_UP)
            if sys.platform == "win32":  # All that one process can send another to ask it to stop.
                numbers.append(signal.SIGBREAK)
            for number in numbers:
                self._old_handlers.setdefault(number, signal.signal(number, self._on_signal))

    def _release_signals(self) -> None:
        while self._old_handlers:
            number, handler = self._old_handlers.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if self.stop_signal is None:
            self.stop_signal, self._signalled = signal.Signals(number), now
        # `timeout` and some shells deliver one Ctrl-C twice, so a second one must come later.
        elif number != _HANG_UP and now - self._signalled > 0.2:
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


def _state_of(part: Part) -> object:
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    return part if isinstance(part, dict) else part.state_dict()


def _restore(part: Part, state: State) -> None:
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif isinstance(part, dict):
        _refill(part, state)
    elif isinstance(part, torch.nn.Module):
        part.load_state_dict(with_names_of(part, state))
    else:
        part.load_state_dict(state)
    if isinstance(part, torch.optim.Optimizer):
        _lay_out_as_weights(part)


def _lay_out_as_weights(optimizer: torch.optim.Optimizer) -> None:
    """A fused step takes its state to lie in memory as the weights do, and a file has C order."""
    for weight, state in optimizer.state.items():
        if isinstance(weight, torch.Tensor) and not weight.is_contiguous():
            for name, value in state.items():
                if isinstance(value, torch.Tensor) and value.shape == weight.shape:
                    state[name] = torch.empty_like(weight, dtype=value.dtype).copy_(value)


def _refill(old: object, new: Any) -> object:
    """`new`, held in `old` where it can be: an optimizer, say, may refer to that very tensor."""
    if isinstance(old, dict) and isinstance(new, dict):
        items = {key: _refill(old.get(key), value) for key, value in new.items()}
        old.clear()
        old.update(items)
    elif isinstance(old, list) and isinstance(new, list):
        old[:] = [*map(_refill, old, new), *new[len(old) :]]
    elif isinstance(old, torch.Tensor) and _alike(old, new):
        old.detach().copy_(new)
    elif isinstance(old, np.ndarray) and _alike(old, new) and old.flags.writeable:
        old[...] = new
    else:
        return new
    return old


def _alike(old: torch.Tensor | np.ndarray, new: Any) -> bool:
    return isinstance(old, type(new)) and (old.shape, old.dtype) == (new.shape, new.dtype)
