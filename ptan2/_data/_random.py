"""The random numbers behind every `seed=` argument, and the global generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks


class Random:
    """A private stream if there is a seed, and otherwise the one that `np.random.seed` sets."""

    def __init__(self, seed: int | None = None) -> None:
        self._own: np.random.Generator | None = None
        if seed is not None:
            self._own = np.random.default_rng(_checks.count("seed", seed, minimum=0))

    def number(self) -> float:
        """One float in [0, 1)."""
        return np.random.random() if self._own is None else self._own.random()

    def uniform(self, size: int | tuple[int, ...]) -> np.ndarray:
        """Floats in [0, 1)."""
        return np.random.random(size) if self._own is None else self._own.random(size)

    def normal(self, size: tuple[int, ...]) -> np.ndarray:
        """Floats of mean 0 and variance 1."""
        return (np.random if self._own is None else self._own).standard_normal(size)

    def integers(self, high: int, size: int) -> np.ndarray:
        """Integers in [0, high). For small sizes this beats NumPy's own several times over."""
        scaled: np.ndarray = self.uniform(size) * high
        return scaled.astype(np.int64)

    def among(self, allowed: np.ndarray) -> np.ndarray:
        """For each row of `allowed`, one of the columns that are true, or any if none is.

        Where all are true, it draws what `integers` does.
        """
        so_far = (allowed | ~allowed.any(axis=1, keepdims=True)).cumsum(axis=1)
        counts = so_far[:, -1:]
        columns: np.ndarray = (so_far > self.uniform(counts.shape) * counts).argmax(axis=1)
        return columns

    def state_dict(self) -> State:
        if self._own is None:
            return {"global": pack(np.random.get_state())}
        return {"own": self._own.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        if "global" in state:
            self._own = None
            np.random.set_state(unpack(state["global"]))
        else:
            self._own = np.random.default_rng()
            self._own.bit_generator.state = state["own"]


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed % 2**63)


def seed_cpu_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    # Not torch.manual_seed. Until CUDA has started, that queues a seed which cannot be put back.
    torch.default_generator.manual_seed(seed % 2**63)


class GlobalGenerators:
    """Python's, NumPy's and torch's global generators, as one part."""

    def state_dict(self) -> State:
        return {
            "python": random.getstate(),
            "numpy": pack(np.random.get_state()),
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
            "mps": torch.mps.get_rng_state() if torch.backends.mps.is_available() else None,
        }

    def load_state_dict(self, state: State) -> None:
        random.setstate(state["python"])
        np.random.set_state(unpack(state["numpy"]))
        torch.set_rng_state(state["torch"])
        torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])
        if state["mps"] is not None and torch.backends.mps.is_available():
            torch.mps.set_rng_state(state["mps"])


@contextmanager
def separate_globals(seed: int) -> Iterator[None]:
    """Seed the global generators for a block, and afterwards put them back as they were."""
    generators = GlobalGenerators()
    before = generators.state_dict()
    seed_cpu_globals(seed)
    if before["cuda"]:
        torch.cuda.manual_seed_all(seed % 2**63)
    if before["mps"] is not None:
        torch.mps.manual_seed(seed % 2**63)
    try:
        yield
    finally:
        generators.load_state_dict(before)
