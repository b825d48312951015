"""Behaviour policies to record: any agent with added noise, and mediocre scripted controllers."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._random import Random
from ptan2._data._state import restore, state_of
from ptan2._util import _checks
from ptan2._util._gym_types import Space
from ptan2.agent import AgentStates, BaseAgent, RandomAgent, States
from ptan2.errors import InputError


class NoisyAgent(BaseAgent):
    """`agent`, with some actions replaced by uniformly random ones.

    Args:
        epsilon: The share of actions that are replaced.
        std: Gaussian noise on continuous actions, in units of half the distance between bounds.
    """

    def __init__(
        self,
        agent: BaseAgent,
        action_space: Space,
        epsilon: float = 0.0,
        std: float = 0.0,
        *,
        seed: int | None = None,
    ) -> None:
        self.agent = agent
        self._space: Any = action_space
        self._epsilon = _checks.fraction("epsilon", epsilon)
        self._std = _checks.non_negative("std", std)
        if std and not _checks.is_continuous(action_space):
            raise InputError(f"Gaussian noise needs continuous actions, not {action_space}.")
        self._random = Random(seed)
        self._uniform = RandomAgent(action_space, seed=None if seed is None else seed + 1)

    def initial_state(self) -> Any:
        return self.agent.initial_state()

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[np.ndarray, AgentStates]:
        random, _ = self._uniform(states, agent_states)
        chosen, agent_states = self.agent(states, agent_states)
        actions, space = np.array(chosen, random.dtype), self._space
        if self._std:
            actions += self._std * (space.high - space.low) / 2 * self._random.normal(actions.shape)
            actions = actions.clip(space.low, space.high)
        replaced = self._random.uniform(len(actions)) < self._epsilon
        actions[replaced] = random[replaced]
        return actions, agent_states

    def state_dict(self) -> State:
        parts = self.agent, self._random, self._uniform
        return {"parts": [state_of(part) for part in parts]}

    def load_state_dict(self, state: State) -> None:
        parts = self.agent, self._random, self._uniform
        for part, saved in zip(parts, state["parts"], strict=True):
            restore(part, saved)


def teacher_for(env_id: str, action_space: Space, seed: int | None = None) -> BaseAgent:
    """A hand-written controller for CartPole, Pendulum or LunarLander. Elsewhere, random play.

    The controller's sensors are off by amounts that are drawn anew for each episode. So, as in
    the logs of a real machine, some episodes go well and some badly, and none tries things out.
    """
    if env_id in _CONTROLLERS:
        return _Miscalibrated(*_CONTROLLERS[env_id], seed)
    return RandomAgent(action_space, seed=seed)


class _Miscalibrated(BaseAgent):
    def __init__(
        self,
        control: Callable[[np.ndarray], int | np.ndarray],
        spread: list[float],
        seed: int | None,
    ) -> None:
        self._control, self._spread, self._random = control, np.array(spread), Random(seed)

    def initial_state(self) -> object:
        return self._spread * self._random.normal(self._spread.shape)

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[np.ndarray, AgentStates]:
        readings = np.add(states, agent_states)  # type: ignore[arg-type]
        return np.array([self._control(reading) for reading in readings]), agent_states

    def state_dict(self) -> State:
        return self._random.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._random.load_state_dict(state)


def _balance(state: np.ndarray) -> int:
    return int(state @ [0.02, 0.1, 1.0, 0.3] > 0)


def _swing_up(state: np.ndarray) -> np.ndarray:
    """Pump in the energy that standing upright takes, and near the top hold on."""
    cos, sin, speed = state
    lacking = 15 * (1 - cos) - speed**2 / 2
    torque = -10 * sin - 2 * speed if cos > 0.85 else 0.2 * lacking * speed
    return np.array([min(max(torque, -2), 2)], np.float32)


def _land(state: np.ndarray) -> int:
    from gymnasium.envs.box2d.lunar_lander import heuristic  # Box2D is an extra.

    return int(heuristic(SimpleNamespace(unwrapped=SimpleNamespace(continuous=False)), state))


_CONTROLLERS: dict[str, tuple[Callable[[np.ndarray], int | np.ndarray], list[float]]] = {
    "CartPole-v1": (_balance, [0, 0, 0.1, 0]),
    "Pendulum-v1": (_swing_up, [0, 0.3, 0]),
    "LunarLander-v3": (_land, [0.2, 0.1, 0, 0.1, 0.1, 0, 0, 0]),
}
