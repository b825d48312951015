"""PTAN's wrapper for vector observations."""

from typing import Any

import gymnasium as gym
import numpy as np

from ptan2.envs import BufferWrapper

__all__ = ["FrameStack1D"]


class FrameStack1D(BufferWrapper):
    """The last `k` observations end to end. Copies of the first pad an episode's start."""

    def __init__(self, env: gym.Env[Any, Any], k: int) -> None:
        super().__init__(env, k)
        self.k = k

    def _padding(self, first: np.ndarray) -> np.ndarray:
        return np.array(first)
