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
from collections.abc import Callable, Iterable, Sequence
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


class Died(WorkerError):
    """The worker is gone, and raised nothing: it was killed, or its machine was lost."""


class Host:
    """The far end of any worker. It holds the object, and turns each outcome into bytes."""

    def __init__(self) -> None:
        torch.set_num_threads(1)  # The other cores are for the learner and the other workers.
        self._target: Any = None

    def call(self, method: str | None, *args: Any) -> bytes:
        """With no method, make the object anew from a pickled function."""
        try:
            if method is None:
                self._target = None
                self._target = pickle.loads(args[0])()
                return _packed("ok", os.getpid())
            if self._target is None:  # Ray has restarted this process, and it is empty.
                return _packed("died", "died.")
            return _packed("ok", getattr(self._target, method)(*args))
        except Exception:
            self._target = None
            return _packed("raised", f"failed:\n{traceback.format_exc()}")


def _packed(outcome: str, value: Any) -> bytes:
    data: bytes = lz4.block.compress(pickle.dumps((outcome, value), protocol=5))
    return data


def unpacked(data: bytes, who: str) -> Any:
    """The value that a `Host` sent, or else its failure as an error."""
    outcome, value = pickle.loads(lz4.block.decompress(data))
    if outcome == "ok":
        return value
    raise (Died if outcome == "died" else WorkerError)(f"The worker {who} {value}")


class Worker:
    """Runs `make()` in a new process. The process ends with `close`, or when this one does.

    Its first answer is its process id, which says that `make` has returned.
    """

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        recipe = cloudpickle.dumps(make)
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), name=name, daemon=True)
        _start_deaf_to_ctrl_c(self._process)
        theirs.close()
        # A thread sends, so that a worker which is still importing torch holds nobody up.
        self._calls: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=_send, args=(self._calls, self._pipe), daemon=True).start()
        self.close = weakref.finalize(self, _end, self._process, self._calls)
        self._failure: WorkerError | None = None
        self.call(None, recipe)

    @classmethod
    def start_all(cls, name: str, makers: Iterable[Callable[[], Any]]) -> list[Self]:
        """They start side by side, and are ready for calls when this returns."""
        workers = [cls(f"{name}-{i}", make) for i, make in enumerate(makers)]
        try:
            for worker in workers:
                worker.answer()
        except BaseException:
            for worker in workers:
                worker.close()
            raise
        return workers

    def call(self, method: str | None, *args: Any) -> None:
        """Ask, without waiting for the answer."""
        self._calls.put(pickle.dumps((method, *args), protocol=5))

    def answer(self) -> Any:
        """The result of the oldest call that is unanswered."""
        if self._failure is None:
            who = f"{self._process.name} (pid {self._process.pid})"
            try:
                while not Processes.ready([self]):
                    pass
                if not self._pipe.poll():
                    raise EOFError
                return unpacked(self._pipe.recv_bytes(), who)
            except WorkerError as error:
                self._failure = error
            except (EOFError, OSError):
                self._process.join(5)
                code = self._process.exitcode
                self._failure = Died(f"The worker {who} died with exit code {code}.")
            self.close()
        raise self._failure

    def kill(self) -> None:
        self._process.kill()


class Processes:
    """Workers on this machine. `_ray.Cluster` has the same methods."""

    @staticmethod
    def start(name: str, make: Callable[[], Any], old: Worker | None) -> Worker:
        return Worker(name, make)

    @staticmethod
    def share(data: bytes) -> Any:
        """Make `data` cheap to pass to many workers."""
        return data

    @staticmethod
    def ready(workers: Sequence[Worker]) -> list[Worker]:
        """Those that have an answer or have failed, after a short wait if there are none."""
        if failed := [worker for worker in workers if worker._failure]:
            return failed
        pipes = wait([worker._pipe for worker in workers], timeout=0.5)
        # A child of a worker may keep the pipe open, so watch the process as well.
        return [w for w in workers if w._pipe in pipes or not w._process.is_alive()]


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


def _send(calls: queue.SimpleQueue[bytes | None], pipe: Any) -> None:
    with pipe:
        while (data := calls.get()) is not None:
            # If the worker is gone, `answer` says so, with the reason that it left in the pipe.
            with contextlib.suppress(OSError):
                pipe.send_bytes(data)


def _end(process: Any, calls: queue.SimpleQueue[bytes | None]) -> None:
    process.kill()
    process.join()
    calls.put(None)


def _serve(pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    multiprocessing.current_process().daemon = False  # An AsyncVectorEnv has children.
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # Threads keep both directions of the pipe moving, so neither process blocks the other.
    for get, put in ((pipe.recv_bytes, calls.put), (answers.get, pipe.send_bytes)):
        threading.Thread(target=_relay, args=(get, put), daemon=True).start()
    host = Host()
    while True:
        answers.put(host.call(*pickle.loads(calls.get())))


def _relay(get: Callable[[], bytes], put: Callable[[bytes], None]) -> None:
    try:
        while True:
            put(get())
    except (EOFError, OSError):
        os._exit(0)  # The learner is gone, however it died.
