"""A worker for many short calls, such as the steps of an env."""

import contextlib
import multiprocessing
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

from ptan2.distributed._host import CLOSING_SECONDS, Host
from ptan2.distributed._worker import STOP, Post, Worker, become_a_worker, exit_worker, start


class LightWorker(Worker):
    """Its calls pass through no threads, so wait for each answer before the next call.

    It does not import the main program. On Linux it is a copy of a process that has imported ptan2
    already, so it starts at once and shares that memory.
    """

    def _start(self, name: str) -> tuple[BaseProcess, Post]:
        context: Any = multiprocessing.get_context("spawn")
        if sys.platform == "linux":
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["ptan2.run"])
        with _main_program_hidden():
            process, pipe = start(context, _serve, name)
        self._pipe: Connection | None = pipe

        def post(call: bytes | None) -> None:
            with contextlib.suppress(OSError):  # Reading will tell that the other end is gone.
                pipe.close() if call is None else pipe.send_bytes(call)

        return process, post

    def _wait(self) -> bool:
        try:
            if self._pipe is not None and self._pipe.poll(0.5):
                self._answers.append(self._pipe.recv_bytes())
        except (EOFError, OSError):
            self._pipe = None
        return self._is_ready()

    def _is_connected(self, after: float = 0) -> bool:
        return self._pipe is not None


@contextlib.contextmanager
def _main_program_hidden() -> Iterator[None]:
    """A new process would import it, and so train again if it has no `if __name__` guard."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _serve(pipe: Connection) -> None:
    become_a_worker()
    threading.Thread(target=_end_with_the_learner, daemon=True).start()
    host = Host()
    with contextlib.suppress(EOFError, OSError):
        while (call := pipe.recv_bytes()) != STOP:
            pipe.send_bytes(host.call(*pickle.loads(call)))
    host.close()
    exit_worker()


def _end_with_the_learner() -> None:
    """Even if this process is stuck in a call."""
    learner: Any = multiprocessing.parent_process()
    wait([learner.sentinel])
    time.sleep(CLOSING_SECONDS)
    exit_worker()
