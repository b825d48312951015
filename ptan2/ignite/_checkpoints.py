"""A handler that saves and resumes an Ignite `Engine` with a `checkpoint.Checkpoint`."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import cast

import ignite.distributed as idist
from filelock import FileLock, Timeout
from ignite.engine import Engine, Events

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util._files import PathLike, waiting_for_room
from ptan2.checkpoint import Checkpoint
from ptan2.checkpoint._checkpoint import Part
from ptan2.errors import InputError
from ptan2.ignite._events import on_end, on_error, on_exit
from ptan2.replay import BatchStream


class Checkpointer(Checkpoint):
    """Resumes from `path` when it is attached, and saves on a timer, on a signal and at the end.

    The engine's counters and scalar metrics are saved with `parts`. SIGINT, SIGTERM or SIGHUP ends
    the run after the current iteration, and is then found in `stop_signal`. An engine has no
    iterations during a warm-up, so then it takes a second signal to quit at once.

    If several ranks of `ignite.distributed` have the same path, one of them writes it.

    Attributes:
        after_error: An exception has cut the latest iteration short. Its update may be half done,
            so the engine's end does not save, even if a handler of yours swallowed the exception.
    """

    def __init__(self, path: PathLike, parts: Mapping[str, object], seconds: float = 60) -> None:
        if "engine" in parts:
            raise InputError('Leave "engine" out of the parts: attach() adds it.')
        super().__init__(path, cast(Mapping[str, Part], parts), seconds)
        self.after_error = False
        self._writes: bool | None = None

    def attach(self, engine: Engine) -> None:
        self._parts["engine"] = counters = _Counters(engine)
        if self.path.exists():
            self.load()
        engine.add_event_handler(Events.STARTED, self._start, counters)
        engine.add_event_handler(Events.INTERRUPT, self._release_signals)
        on_end(engine, self._save_at_end)
        on_error(engine, self._note_error)
        on_exit(engine, self._release_signals)
        if idist.get_rank() == 0:
            self._claim_path()  # Ahead of the others, which try at their first save.

    def save(self) -> None:
        if self._claim_path():
            super().save()

    def _claim_path(self) -> bool:
        """A lock decides, as asking the other ranks would hang if only some have a Checkpointer."""
        if self._writes is None:
            self._writes = True
            if idist.get_world_size() > 1:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._lock = FileLock(f"{self.path}.lock", is_singleton=True)
                try:
                    self._lock.acquire(timeout=0)
                except Timeout:
                    self._writes = False
                    warnings.warn(
                        f"Another rank writes {self.path}, so a resume gives this one that rank's "
                        "parts and random generators. To keep its own, give it its own path.",
                        stacklevel=1,
                    )
        return self._writes

    def _note_error(self) -> None:
        self.after_error = True

    def _save_at_end(self) -> None:
        if not self.after_error:
            waiting_for_room(self.save)

    def _start(self, engine: Engine, counters: "_Counters") -> None:
        batches = engine.state.dataloader
        if isinstance(batches, BatchStream):
            saved = set(map(id, self._parts.values()))
            if (id(batches) in saved) != (id(batches.buffer) in saved):
                warnings.warn(
                    "Save both the BatchStream and its buffer, or neither. With only one of them, "
                    "a resumed run repeats its warm-up, or skips it with an empty buffer.",
                    stacklevel=1,
                )
        counters.apply()
        self._catch_signals()
        # Added only now, to come after every other handler whatever the order of attaching.
        if not engine.has_event_handler(self._poll, Events.ITERATION_COMPLETED):
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._poll)

    def _poll(self, engine: Engine) -> None:
        self.after_error = False
        if not self._old_handlers:  # The engine has gone on after an interrupt or an exception.
            self._catch_signals()
        if self.poll():
            engine.terminate()


class _Counters:
    """Ignite's own `state_dict` has no metrics, and for an endless iterator cannot be loaded."""

    _NAMES = ("iteration", "episode", "evaluation")

    def __init__(self, engine: Engine) -> None:
        self._state = engine.state
        self._loaded: dict[str, int] = {}

    def state_dict(self) -> State:
        counters = self._loaded or {name: getattr(self._state, name, 0) for name in self._NAMES}
        metrics = {k: v for k, v in self._state.metrics.items() if isinstance(v, Real)}
        return {"counters": counters, "metrics": pack(metrics)}

    def load_state_dict(self, state: State) -> None:
        self._loaded = state["counters"]
        self._state.metrics.update(unpack(state["metrics"]))

    def apply(self) -> None:
        """`Engine.run` zeroes the iteration, so this must wait until it has started."""
        if self._loaded:
            vars(self._state).update(self._loaded)
            length = self._state.epoch_length
            self._state.epoch = self._state.iteration // length if length else 0
            self._loaded = {}
