"""The object inside any worker, local or on Ray, and the answers that it gives."""

import contextlib
import os
import pickle
import time
import traceback
from typing import Any

import lz4.block
import torch

from ptan2.errors import WorkerError

CLOSING_SECONDS = 2
"""What a worker gets to close its envs, before it is killed."""


class Died(WorkerError):
    """The worker is gone, and raised nothing: it was killed, it hung, or its machine was lost."""


class Host:
    """Runs inside a worker. It holds the worker's object, and pickles each result or error."""

    def __init__(self) -> None:
        torch.set_num_threads(1)  # The other cores are for the learner and the other workers.
        self._target: object = None

    def call(self, method: str | None, *args: Any) -> bytes:
        """With no method, make the object anew from a pickled function."""
        try:
            if method is None:
                self.close()
                self._target = pickle.loads(args[0])()
                return _packed("ok", os.getpid())
            if self._target is None:  # Ray has restarted this process, and it is empty.
                return _packed("died", "died.")
            started = time.monotonic()
            value = getattr(self._target, method)(*args)
            return _packed("ok", value, time.monotonic() - started)
        except Exception:
            failure = _packed("raised", f"failed:\n{traceback.format_exc()}")
            self.close()
            return failure

    def close(self) -> None:
        target, self._target = self._target, None
        for env in getattr(target, "pool", ()):
            with contextlib.suppress(Exception):  # It may be the broken one, or have no close().
                env.close()


def _packed(outcome: str, value: object, seconds: float = 0.0) -> bytes:
    data: bytes = lz4.block.compress(pickle.dumps((outcome, value, seconds), protocol=5))
    return data


def unpacked(data: bytes, who: str) -> tuple[Any, float]:
    """The value that a `Host` sent and the seconds it took, or else its failure as an error."""
    outcome, value, seconds = pickle.loads(lz4.block.decompress(data))
    if outcome == "ok":
        return value, seconds
    raise (Died if outcome == "died" else WorkerError)(f"The worker {who} {value}")
