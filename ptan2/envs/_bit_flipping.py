"""A goal env whose reward is too rare to find by chance, for testing hindsight replay."""

import numpy as np
from gymnasium import spaces

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _sizes
from ptan2._util._gym_types import Env, ResetResult, StepResult

_MOST_BITS = 10_000


class BitFlipping(Env):
    """Turn a random row of bits into another, in at most `bits` steps. Andrychowicz et al. 2017.

    An action flips one bit. The step that reaches the goal earns 0 and ends the episode, and any
    other earns -1. So an episode has succeeded if its score is above `-bits`.

    Args:
        continuous: An action is a number from -1 to 1 for each bit. It flips each bit whose
            number is above 0.
    """

    def __init__(self, bits: int = 15, continuous: bool = False) -> None:
        self._bits, self._continuous = _sizes.limited("bits", bits, _MOST_BITS), continuous
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(self._bits) for key in keys})
        self.action_space = (
            spaces.Box(-1, 1, (self._bits,)) if continuous else spaces.Discrete(self._bits)
        )
        self._row, self._goal = np.zeros((2, self._bits), np.int8)
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> ResetResult:
        super().reset(seed=seed)
        while True:
            self._row, self._goal = self.np_random.integers(2, size=(2, self._bits), dtype=np.int8)
            if (self._row != self._goal).any():
                break
        self._steps = 0
        return self._observe(), {}

    def step(self, action: int | np.ndarray) -> StepResult:
        self._row[np.asarray(action) > 0 if self._continuous else action] ^= 1
        self._steps += 1
        reward = float(self.compute_reward(self._row, self._goal, {}))
        success = bool(self.compute_terminated(self._row, self._goal, {}))
        return self._observe(), reward, success, self._steps >= self._bits, {"is_success": success}

    def compute_reward(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object
    ) -> np.ndarray:
        """For one pair of goals, or for a batch of them."""
        reward: np.ndarray = self.compute_terminated(achieved_goal, desired_goal, info) - 1.0
        return reward

    def compute_terminated(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: object
    ) -> np.ndarray:
        reached: np.ndarray = np.equal(achieved_goal, desired_goal).all(axis=-1)
        return reached

    def _observe(self) -> dict[str, np.ndarray]:
        row, goal = self._row, self._goal
        return {"observation": row.copy(), "achieved_goal": row.copy(), "desired_goal": goal.copy()}

    def state_dict(self) -> State:
        return {"rows": pack(np.stack([self._row, self._goal])), "steps": self._steps}

    def load_state_dict(self, state: State) -> None:
        (self._row, self._goal), self._steps = unpack(state["rows"]), state["steps"]
