"""Exploration for continuous actions: from each env's last noise, [B, ...], to its next."""

from collections.abc import Callable

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._random import Random
from ptan2._util import _checks

__all__ = ["Gaussian", "Noise", "OrnsteinUhlenbeck"]

Noise = Callable[[np.ndarray], np.ndarray]


class OrnsteinUhlenbeck:
    """A random walk that is pulled back to 0: x ← (1 - θ) x + σ N(0, 1).

    It pushes the same way for about 1/θ steps, which gets a body with inertia further than
    noise that is new at every step.
    """

    def __init__(self, sigma: float = 0.2, theta: float = 0.15, *, seed: int | None = None) -> None:
        self.sigma = _checks.non_negative("sigma", sigma)
        self.theta = _checks.fraction("theta", theta)
        self._random = Random(seed)

    def __call__(self, last: np.ndarray) -> np.ndarray:
        noise: np.ndarray = (1 - self.theta) * last + self.sigma * self._random.normal(last.shape)
        return noise

    def state_dict(self) -> State:
        return {"sigma": self.sigma, "random": self._random.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self.sigma = state["sigma"]
        self._random.load_state_dict(state["random"])


class Gaussian(OrnsteinUhlenbeck):
    """σ N(0, 1), with no memory."""

    def __init__(self, sigma: float = 0.1, *, seed: int | None = None) -> None:
        super().__init__(sigma, theta=1.0, seed=seed)
