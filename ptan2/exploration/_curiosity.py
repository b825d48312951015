"""Turns the novelty of a step into an intrinsic reward for the learner."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from ptan2._data import _migrations
from ptan2._data._protocols import State
from ptan2._data._state import restore, state_of
from ptan2._util import _checks
from ptan2._util._gym_types import Action, Observation
from ptan2.errors import DivergedError, InputError

Novelty = Callable[[Observation, Action, Observation], np.ndarray]
"""B steps' (states, actions, next states) as arrays → how new each is. It then knows them."""
Mode = Literal["task", "both", "curiosity"]

_AVERAGED_STEPS = 1000


class Curiosity:
    """Adds an intrinsic reward of `scale` · novelty to each step. Give it to a source as `shaper=`.

    The bonus is fixed when the step is taken, so n-step sums hold each step's own.

    Args:
        mode: The learner sees the task's reward, both added up, or the bonus alone.
        masked: States are those of `masks.ActionMasks`, and `novelty` gets them without the mask.
        relative: `scale` counts in the mean size of the task's rewards that were not 0, so that
            their units do not matter. Until there is one, that size is 1.

    Attributes:
        mean_bonus: A step's bonus, averaged over the last thousand or so, in every mode.
    """

    def __init__(
        self,
        novelty: Novelty,
        scale: float = 1.0,
        mode: Mode = "both",
        *,
        masked: bool = False,
        relative: bool = False,
    ) -> None:
        if mode not in get_args(Mode):
            raise InputError(f"mode must be task, both or curiosity, not {mode!r}.")
        self.novelty, self.mode, self._masked = novelty, mode, masked
        self.scale = _checks.non_negative("scale", scale)
        self.mean_bonus, self._steps = 0.0, 0
        self._relative, self._reward_size, self._rewards_seen = relative, 1.0, 0

    def __call__(
        self, states: Observation, actions: Action, rewards: np.ndarray, reached: Observation
    ) -> np.ndarray:
        if self._masked:
            states, reached = states["observation"], reached["observation"]
        if self._relative and len(sizes := np.abs(rewards[rewards != 0])):
            self._rewards_seen += len(sizes)
            self._reward_size += float((sizes - self._reward_size).sum()) / self._rewards_seen
        bonuses = self.scale * self._reward_size * self.novelty(states, actions, reached)
        mean = float(bonuses.mean())
        if not np.isfinite(mean):
            raise DivergedError(f"The exploration bonus is {mean}: its network has diverged.")
        self._steps = min(self._steps, _AVERAGED_STEPS) + len(bonuses)
        self.mean_bonus += (mean - self.mean_bonus) * len(bonuses) / self._steps
        if self.mode == "task":
            return rewards
        return bonuses if self.mode == "curiosity" else rewards + bonuses

    def state_dict(self) -> State:
        return {
            "novelty": state_of(self.novelty),
            "mean": self.mean_bonus,
            "steps": self._steps,
            "rewards": [self._reward_size, self._rewards_seen],
        }

    def load_state_dict(self, state: State) -> None:
        restore(self.novelty, state["novelty"])
        self.mean_bonus, self._steps = state["mean"], state["steps"]
        self._reward_size, self._rewards_seen = _migrations.curiosity(state)["rewards"]
