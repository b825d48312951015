"""A `Page` as a Gymnasium env."""

import re
import zlib
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from clicking import grid
from clicking.page import Page, View
from ptan2.errors import InputError

__all__ = ["VOCABULARY", "ClickEnv", "Observation", "word_ids"]

VOCABULARY = 4096
_WORDS = 32

Observation = dict[str, np.ndarray]


def word_ids(instruction: str) -> np.ndarray:
    """The first 32 words, padded with zeros. A hash gives the ids, so no word list is kept."""
    words = re.findall(r"\w+", instruction.lower())[:_WORDS]
    ids = [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in words]
    return np.array(ids + [0] * (_WORDS - len(ids)), np.int64)


class ClickEnv(gym.Env[Any, Any]):
    """An action clicks a cell. The reward is 1 for solving the task, and otherwise 0.

    MiniWoB gives -1 for a wrong button, from which a beginner learns to keep off all buttons.
    With 0, a mean score is also the share of tasks solved. The page stays open when this closes.

    Args:
        patient: If False, a click that changes no pixel ends the episode. That saves time with a
            greedy player, which would only make the same click again.

    Attributes:
        problem, clicks: The episode so far.
        view: The last that was seen of the task before it was over.
    """

    view: View

    def __init__(self, page: Page, max_clicks: int, patient: bool = True) -> None:
        self.page, self._max_clicks, self._patient = page, max_clicks, patient
        self.action_space = spaces.Discrete(grid.CELLS)
        self.observation_space = spaces.Dict(
            pixels=spaces.Box(0, 255, (3, grid.SQUARE, grid.SQUARE), np.uint8),
            words=spaces.Box(0, VOCABULARY - 1, (_WORDS,), np.int64),
        )
        self.problem = 0
        self.clicks: list[int] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.problem, self.clicks = int(self.np_random.integers(2**62)), []
        self.view = self.page.view(self.problem, self.clicks)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(f"An action is a cell from 0 to {grid.CELLS - 1}, not {action!r}.")
        clicks = [*self.clicks, int(action)]
        view = self.page.view(self.problem, clicks)
        over = view.over
        stuck = not self._patient and np.array_equal(view.screen, self.view.screen)
        cut = not over and (stuck or len(clicks) >= self._max_clicks)
        self.clicks, self.view = clicks, self.view if over else view
        return self._observation(), float(view.solved), over, cut, {}

    def state_dict(self) -> dict[str, Any]:
        return {"problem": self.problem, "clicks": list(self.clicks), "view": vars(self.view)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.problem, self.clicks = state["problem"], list(state["clicks"])
        self.view = View(**state["view"])

    def _observation(self) -> Observation:
        square = self.view.screen[grid.TOP :]
        return {
            "pixels": square.transpose(2, 0, 1).copy(),
            "words": word_ids(self.view.instruction),
        }
