"""An object in a spawned process, whose methods are called in order and answered in order."""

import contextlib
import multiprocessing
import os
import pickle
import queue
import signal
import threading
import traceback
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from typing import Any, Self

import cloudpickle
import lz4.block
import torch

from ptan2.errors import WorkerError


class Closing(ABC):
    """An owner of workers, which a `with` block closes."""

    @abstractmethod
    def close(self) -> None:
        """End its processes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Worker:
    """Runs `make()` in a new process. The process ends with `close`, or when this one does."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        recipe = cloudpickle.dumps(make)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), name=name, daemon=True)
        _start_deaf_to_ctrl_c(self._process)
        theirs.close()
        self.close = weakref.finalize(self, _end, self._process, self._pipe)
        self._failure: WorkerError | None = None
        self._send(recipe)

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def call(self, method: str, *args: Any) -> None:
        """Ask, without waiting for the answer."""
        self._send(pickle.dumps((method, args), protocol=5))

    def answer(self) -> Any:
        """The result of the oldest call that is unanswered."""
        if self._failure is None:
            try:
                # A child of the worker may keep the pipe open, so watch the process as well.
                while not wait([self._pipe], timeout=0.5) and self._process.is_alive():
                    pass
                if not self._pipe.poll():
                    raise EOFError
                ok, value = pickle.loads(lz4.block.decompress(self._pipe.recv_bytes()))
            except (EOFError, OSError):
                self._process.join(5)
                ok, value = False, f"died with exit code {self._process.exitcode}."
            if ok:
                return value
            self._failure = WorkerError(f"The worker {self._process.name} (pid {self.pid}) {value}")
            self.close()
        raise self._failure

    def _send(self, data: bytes) -> None:
        # If the worker is gone, `answer` says so, with the reason that it left in the pipe.
        with contextlib.suppress(OSError):
            self._pipe.send_bytes(data)


def _start_deaf_to_ctrl_c(process: Any) -> None:
    """Ctrl-C goes to the whole process group, but it is the learner's to act on."""
    if not hasattr(signal, "pthread_sigmask"):
        process.start()
        return
    resource_tracker.ensure_running()  # Starting it would unblock the signal again.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end(process: Any, pipe: Any) -> None:
    pipe.close()
    process.kill()
    process.join()


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)  # The other cores are for the learner and the other workers.
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Threads keep both directions of the pipe moving, so neither process blocks the other.
    for get, put in ((pipe.recv_bytes, calls.put), (answers.get, pipe.send_bytes)):
        threading.Thread(target=_relay, args=(get, put), daemon=True).start()

    def reply(ok: bool, value: Any) -> None:
        answers.put(lz4.block.compress(pickle.dumps((ok, value), protocol=5)))

    try:
        target = pickle.loads(calls.get())()
        while True:
            method, args = pickle.loads(calls.get())
            reply(True, getattr(target, method)(*args))
    except Exception:
        reply(False, f"failed:\n{traceback.format_exc()}")
        threading.Event().wait()  # Until the learner has read that, and ends this process.


def _relay(get: Callable[[], bytes], put: Callable[[bytes], None]) -> None:
    try:
        while True:
            put(get())
    except (EOFError, OSError):
        os._exit(0)  # The learner is gone, however it died.
