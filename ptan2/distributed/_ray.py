"""Workers as the actors of a Ray cluster that is already running."""

import contextlib
import os
import socket
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from ptan2._util import _checks
from ptan2.distributed._copies import pickled
from ptan2.distributed._host import CLOSING_SECONDS, Died, Host, unpacked
from ptan2.distributed._patience import Timer
from ptan2.errors import InputError, WorkerError


class _RayHost(Host):
    def ping(self) -> None:
        """It returns once the process is up."""


class Cluster:
    """`_worker.Processes` on Ray, which places the workers, moves their data and restarts them."""

    def __init__(self, address: str, options: Mapping[str, Any], workers: int) -> None:
        ray = join_cluster(address)
        options = {"num_cpus": 1, "scheduling_strategy": "SPREAD", **options}
        # A call that is retried may run twice, and so give the same records again.
        self._hosts = ray.remote(**options | {"max_restarts": -1, "max_task_retries": 0})(_RayHost)
        if workers * options["num_cpus"] > (cpus := ray.cluster_resources().get("CPU", 0)):
            warnings.warn(
                f"The cluster has {cpus:g} CPUs, too few for {workers} actors. "
                "The rest will wait for more nodes.",
                stacklevel=3,
            )

    def start(
        self, name: str, make: Callable[[], object], old: "RayWorker | None", patience: float
    ) -> "RayWorker":
        """Ray restarts the process of `old`, on another node if need be. It comes back empty."""
        _ray()
        if old is None or old.pid is None:  # It hung, or Ray may have given up on it.
            if old is not None:
                old.close()
            old = RayWorker(name, self._hosts.remote(), patience)
        old.begin(make)
        return old

    def share(self, data: bytes) -> object:
        """Put `data` in the object store, from where each node fetches it once."""
        return _ray().put(data)

    def ready(self, workers: Sequence["RayWorker"]) -> list["RayWorker"]:
        ray, oldest = _ray(), [worker.pending[0] for worker in workers]
        done = ray.wait(oldest, num_returns=len(oldest), timeout=0)[0]
        done = set(done or ray.wait(oldest, timeout=0.5)[0])
        ready = [
            worker
            for worker in workers
            if (worker.pending[0] in done and worker.has_answer()) or worker.timer.has_run_out
        ]
        if done and not ready:
            time.sleep(0.005)
        return ready


class RayWorker:
    """`_worker.Worker`'s methods, on a Ray actor. It ends with `close`, or with this process."""

    def __init__(self, name: str, handle: Any, patience: float) -> None:
        self._name, self._handle, self._patience = name, handle, patience
        self.timer = Timer(patience)
        self._hang: Died | None = None
        self.pid: int | None = None
        self.pending: deque[object] = deque()
        self._pickled_make: bytes | None = None  # Until the process is up.
        self._end = weakref.finalize(self, _end, handle)

    def close(self) -> None:
        if self.pid is not None and self._end.alive:
            with contextlib.suppress(WorkerError):
                _ray().wait([self._handle.close.remote()], timeout=CLOSING_SECONDS)
        self._end()

    def begin(self, make: Callable[[], object]) -> None:
        self.pid, self._pickled_make = None, pickled(make)
        self.timer = Timer(self._patience)  # It stands still while Ray looks for a free CPU.
        self._ping()

    def _ping(self) -> None:
        # Not by Ray's own retries: mixed with calls that have none, they stall the next process.
        self.pending, self._pinged = deque([self._handle.ping.remote()]), time.monotonic()

    def has_answer(self) -> bool:
        """Call it when the oldest call has ended. Ray refuses all calls while it restarts one."""
        if self._pickled_make is None:
            return True
        ray = _ray()
        try:
            ray.get(self.pending[0])
        except ray.exceptions.ActorUnavailableError:
            if time.monotonic() > self._pinged + 0.5:
                self._ping()
            return False
        except ray.exceptions.RayError:
            return True
        self.pending, self._pickled_make = (
            deque([self._handle.call.remote(None, self._pickled_make)]),
            None,
        )
        self.timer.note_call()
        return False

    def call(self, method: str, *args: object) -> None:
        _ray()
        self.pending.append(self._handle.call.remote(method, *args))
        self.timer.note_call()

    @property
    def who(self) -> str:
        return self._name + (f" (pid {self.pid})" if self.pid else "")

    def answers_soon(self) -> bool:
        while not self._is_ready():
            if self.timer.is_late:
                return False
        return True

    def _is_ready(self) -> bool:
        """Whether the oldest call has ended, after a short wait. An actor that hangs is ended."""
        if self._hang or _ray().wait([self.pending[0]], timeout=0.5)[0]:
            return True
        if self.timer.has_run_out:
            self._hang, self.pid = self.timer.error(self.who), None
            self._end()
        return self._hang is not None

    def answer(self) -> Any:
        while not self._is_ready():
            pass
        if self._hang:
            raise self._hang
        ray, who = _ray(), self.who
        try:
            data = ray.get(self.pending[0])
        except ray.exceptions.RayError as error:
            raise Died(f"The worker {who} died.\nRay says: {error}") from None
        value, seconds = unpacked(data, who)
        self.timer.note_answer(seconds)
        self.pending.popleft()
        self.pid = self.pid or value
        return value

    def kill(self) -> None:
        _ray().kill(self._handle, no_restart=False)


def join_cluster(address: str) -> ModuleType:
    """Connect to the Ray cluster at HOST:PORT, or at "auto", and return the `ray` module.

    It never starts a cluster. If this process has joined one already, that one is used.
    """
    ray = _checks.import_extra("ray", "Running on a cluster", "ray")
    if not ray.is_initialized():
        _connect(ray, address)
    return ray


def _connect(ray: ModuleType, address: str) -> None:
    """Ray reads some addresses as "start a cluster here", and waits minutes for a wrong one."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
            raise InputError(f'A Ray address is HOST:PORT or "auto", not {address!r}.')
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        except (OSError, UnicodeError) as error:
            raise InputError(f"No Ray cluster answers at {address}: {error}") from error
    try:
        ray.init(address, logging_level="warning")
    except (ConnectionError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address}. Has `ray start` been run on this machine? "
            f"Ray says: {error}"
        ) from error


def _ray() -> Any:
    """Called while it is not connected, Ray would start a cluster of its own."""
    import ray

    if not ray.is_initialized():
        raise WorkerError("Ray has been shut down in this process.")
    return ray


def _end(handle: Any) -> None:
    import ray

    if ray.is_initialized():
        ray.kill(handle)
