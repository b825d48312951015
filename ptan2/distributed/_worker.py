"""An object in a spawned process, whose methods are called in order and answered in order.

A `ProcessPoolExecutor` would not end a worker that hangs, or the processes that its envs started.
"""

import contextlib
import multiprocessing
import os
import pickle
import queue
import signal
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Self

from ptan2.distributed._copies import pickled
from ptan2.distributed._host import CLOSING_SECONDS, Died, Host, unpacked
from ptan2.distributed._patience import PATIENCE, Timer
from ptan2.errors import WorkerError

Post = Callable[[bytes | None], None]
"""Sends a call to a worker, or with None lets go of its pipe."""

STOP = b""
_STOP_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_ARRIVAL = threading.Condition()  # Notified when any worker has answered.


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
    """Runs `make()` in a new process. The process ends with `close`, or when this one does.

    Its first answer is its process id, which says that `make` has returned. One that owes an
    answer for longer than `patience` seconds is ended.
    """

    def __init__(self, name: str, make: Callable[[], object], patience: float = PATIENCE) -> None:
        pickled_make = pickled(make)
        self._answers: deque[bytes] = deque()
        self._process, self._post = self._start(name)
        self.timer = Timer(patience)
        self.close = weakref.finalize(self, _end, self._process, self._post)
        self._failure: WorkerError | None = None
        self.call(None, pickled_make)

    def _start(self, name: str) -> tuple[BaseProcess, Post]:
        process, pipe = start(multiprocessing.get_context("spawn"), _serve, name)
        # A thread sends, so that a worker which is still importing torch holds nobody up.
        calls: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=_send, args=(calls, pipe), daemon=True).start()
        # Another receives, since a worker may hang in the middle of an answer.
        self._receiver = threading.Thread(target=_receive, args=(pipe, self._answers), daemon=True)
        self._receiver.start()
        return process, calls.put

    def _wait(self) -> bool:
        """Whether it has an answer or has failed, after a short wait if need be."""
        return bool(Processes.ready([self]))

    def _is_connected(self, after: float = 0) -> bool:
        self._receiver.join(after)
        return self._receiver.is_alive()

    @classmethod
    def start_all(
        cls, name: str, makers: Iterable[Callable[[], object]], patience: float
    ) -> list[Self]:
        """They start side by side, and are ready for calls when this returns."""
        workers = [cls(f"{name}-{i}", make, patience) for i, make in enumerate(makers)]
        try:
            for worker in workers:
                worker.answer()
        except BaseException:
            for worker in workers:
                worker.close()
            raise
        return workers

    def call(self, method: str | None, *args: object) -> None:
        """Ask, without waiting for the answer."""
        self._post(pickle.dumps((method, *args), protocol=5))
        self.timer.note_call()

    @property
    def who(self) -> str:
        return f"{self._process.name} (pid {self._process.pid})"

    def answer(self) -> Any:
        """The result of the oldest call that is unanswered."""
        if self._failure is None:
            while not self._wait():
                pass
            try:
                return self._take_answer()
            except WorkerError as error:
                self._failure = error
            self.close()
        raise self._failure

    def answers_soon(self) -> bool:
        """Wait until `answer` would not block, but give up once the worker is late."""
        while not self._wait():
            if self.timer.is_late:
                return False
        return True

    def _is_ready(self) -> bool:
        if self._answers or self._failure or self.timer.has_run_out:
            return True
        # A child of a worker may keep the pipe open, so watch the process as well.
        return not (self._is_connected() and self._process.is_alive())

    def _take_answer(self) -> Any:
        if not self._answers:
            if self._is_connected() and self._process.is_alive():
                raise self.timer.error(self.who)
            self._is_connected(after=0.5)  # Its last answers may still be in the pipe.
        if not self._answers:
            self._process.join(5)
            raise Died(f"The worker {self.who} died with exit code {self._process.exitcode}.")
        value, seconds = unpacked(self._answers.popleft(), self.who)
        self.timer.note_answer(seconds)
        return value

    def kill(self) -> None:
        self._process.kill()


class Processes:
    """Workers on this machine. `_ray.Cluster` has the same methods."""

    @staticmethod
    def start(name: str, make: Callable[[], object], old: Worker | None, patience: float) -> Worker:
        return Worker(name, make, patience)

    @staticmethod
    def share(data: bytes) -> bytes:
        """Make `data` cheap to pass to many workers."""
        return data

    @staticmethod
    def ready(workers: Sequence[Worker]) -> list[Worker]:
        """Those that have an answer or have failed, after a short wait if there are none."""
        with _ARRIVAL:
            return _ARRIVAL.wait_for(lambda: [w for w in workers if w._is_ready()], timeout=0.5)


def start(
    context: Any, serve: Callable[[Connection], None], name: str
) -> tuple[BaseProcess, Connection]:
    pipe, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,), name=name, daemon=True)
    _start_with_signals_held(process)
    theirs.close()
    return process, pipe


def _start_with_signals_held(process: BaseProcess) -> None:
    """Until it has imported torch and left our process group, they would reach it too."""
    if not hasattr(signal, "pthread_sigmask"):
        process.start()
        return
    resource_tracker.ensure_running()  # Starting it would unblock the signal again.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _send(calls: queue.SimpleQueue[bytes | None], pipe: Connection) -> None:
    while (data := calls.get()) is not None:
        with contextlib.suppress(OSError):  # Reading will tell that the other end is gone.
            pipe.send_bytes(data)


def _receive(pipe: Connection, answers: deque[bytes]) -> None:
    """The pipe closes itself once this thread and the sending one have both let go of it."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            answer = pipe.recv_bytes()
            with _ARRIVAL:
                answers.append(answer)
                _ARRIVAL.notify_all()


def _end(process: BaseProcess, post: Post) -> None:
    post(STOP)
    wait([process.sentinel], CLOSING_SECONDS)
    if process.pid is not None:
        _kill_group(process.pid)
    process.kill()
    process.join(CLOSING_SECONDS)  # One that is stuck in a driver outlasts even a kill.
    post(None)


def _kill_group(leader: int) -> None:
    """An env's own processes, such as a simulator's, are in its worker's group."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _serve(pipe: Connection) -> None:
    become_a_worker()
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stopping = threading.Event()

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):  # The learner is gone, however it died.
            while (call := pipe.recv_bytes()) != STOP:
                calls.put(call)
        stopping.set()
        calls.put(STOP)
        time.sleep(CLOSING_SECONDS)
        exit_worker()

    # Threads keep both directions of the pipe moving, so neither process blocks the other.
    threading.Thread(target=listen, daemon=True).start()
    threading.Thread(target=_send, args=(answers, pipe), daemon=True).start()
    host = Host()
    while (call := calls.get()) and not stopping.is_set():
        answers.put(host.call(*pickle.loads(call)))
    host.close()
    exit_worker()


def become_a_worker() -> None:
    """A signal to the group is the learner's to act on, and it may want this one's state first."""
    multiprocessing.current_process().daemon = False  # An AsyncVectorEnv has children.
    for one in _STOP_SIGNALS:
        signal.signal(one, signal.SIG_IGN)  # This drops one that came while starting.
    if hasattr(os, "setsid"):
        os.setsid()
        for one in _STOP_SIGNALS:
            signal.signal(one, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


def exit_worker() -> None:
    _kill_group(os.getpid())
    os._exit(0)
