"""A partially observable env, for testing recurrent nets."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

from ptan2._util._gym_types import ResetResult, StepResult


class CartPoleNoVelocity(CartPoleEnv):
    """CartPole that shows the cart's position and the pole's angle, but not how they move."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        whole: Any = self.observation_space
        self.observation_space = spaces.Box(whole.low[::2], whole.high[::2])

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> ResetResult:
        observation, info = super().reset(seed=seed, options=options)
        return observation[::2], info

    def step(self, action: int | np.ndarray) -> StepResult:
        observation, reward, terminated, truncated, info = super().step(action)
        return observation[::2], reward, terminated, truncated, info
