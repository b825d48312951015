"""Goal envs: recording their episodes, and judging a step by a goal that was not its own."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util._gym_types import Action, Observation
from ptan2._util._nest import snapshot
from ptan2.errors import InputError

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
# An episode is kept until it ends, so one that goes on for longer is handed over in pieces.
_LONGEST_PIECE = 1000


class GoalStep(NamedTuple):
    state: Observation
    action: Action
    reward: Any
    next_state: Observation
    terminated: bool
    ended: bool
    info: dict[str, Any]


def goals_in(state: Observation) -> Observation:
    """The dict that holds the goals. An action mask's wrapper puts it one level down."""
    return state if DESIRED in state else state["observation"]


def with_goal(state: Observation, goal: Observation) -> dict[str, Any]:
    if DESIRED in state:
        return {**state, DESIRED: goal}
    return {**state, "observation": with_goal(state["observation"], goal)}


class Recorder(gym.Wrapper[Observation, Action, Observation, Action]):
    """Gives `hand_over` each episode as it ends. One that a reset cuts short is dropped."""

    passes_actions = True

    def __init__(
        self, env: gym.Env[Observation, Action], hand_over: Callable[[list[GoalStep]], None]
    ) -> None:
        _require_goals(env)
        super().__init__(env)
        self._hand_over = hand_over
        self._state: Observation = None
        self._steps: list[GoalStep] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        state, info = self.env.reset(seed=seed, options=options)
        self._state, self._steps = snapshot(state), []
        return state, info

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        chosen = snapshot(action)
        reached, reward, terminated, truncated, info = self.env.step(action)
        state, self._state = self._state, snapshot(reached)
        ends = bool(terminated), bool(terminated or truncated)
        if reached is not None:  # An env may show nothing at a terminal state.
            self._steps.append(GoalStep(state, chosen, reward, self._state, *ends, _data_in(info)))
        if terminated or truncated or len(self._steps) == _LONGEST_PIECE:
            self._hand_over(self._steps)
            self._steps = []
        return reached, reward, terminated, truncated, info

    def state_dict(self) -> State:
        return {"open": pack((self._state, [tuple(step) for step in self._steps]))}

    def load_state_dict(self, state: State) -> None:
        self._state, steps = unpack(state["open"])
        self._steps = [GoalStep(*values) for values in steps]


class Judge:
    """What an env would have said of a step, had the goal been another.

    It asks about one step at a time, with that step's `info`, as the env's own `step` does.

    Attributes:
        goals_end: Whether reaching a goal ends an episode, or None while that is unknown.
    """

    def __init__(self, env: gym.Env[Observation, Action]) -> None:
        self._compute_reward = env.get_wrapper_attr("compute_reward")
        known = env.has_wrapper_attr("compute_terminated")
        self._compute_terminated = env.get_wrapper_attr("compute_terminated") if known else None
        self.goals_end: bool | None = None
        self._warned = False

    def study(self, step: GoalStep) -> bool:
        """Learn from a real step. Returns whether it terminated with no success."""
        goal = goals_in(step.next_state)[DESIRED]
        self._check_reward(step.reward, self.reward(step, goal))
        success = self._reaches(step, goal)
        if self._compute_terminated is None:
            success = success or bool(step.info.get("is_success"))
        if success and self.goals_end is not False:
            self.goals_end = step.terminated
        return step.terminated and not success

    def reward(self, step: GoalStep, goal: Observation) -> float:
        return self._reward(goals_in(step.next_state)[ACHIEVED], goal, step.info)

    def ends_at(self, step: GoalStep, goal: Observation) -> bool:
        """Whether this goal would have ended the episode at this step."""
        declared = self.goals_end is None and self._compute_terminated is not None
        return bool(self.goals_end or declared) and self._reaches(step, goal)

    def _reaches(self, step: GoalStep, goal: Observation) -> bool:
        """By `compute_terminated`, or else by earning what being right at the goal would."""
        if self._compute_terminated is not None:
            achieved = goals_in(step.next_state)[ACHIEVED]
            try:
                return bool(self._compute_terminated(achieved, goal, step.info))
            except NotImplementedError:  # It is the stub of a base class.
                self._compute_terminated = None
        return self.reward(step, goal) >= self._reward(goal, goal, step.info)

    def _reward(self, achieved: Observation, goal: Observation, info: dict[str, Any]) -> float:
        reward = np.asarray(self._compute_reward(achieved, goal, info), float)
        if reward.size != 1 or not np.isfinite(reward).all():
            raise InputError(f"The env's compute_reward gave {reward}, not one finite number.")
        return float(reward.item())

    def _check_reward(self, real: float, computed: float) -> None:
        if not self._warned and abs(real - computed) > 1e-4 * (1 + abs(computed)):
            self._warned = True
            warnings.warn(
                f"The env gave a reward of {real} for a step where its compute_reward gives "
                f"{computed}. Steps with a hindsight goal get only the latter, and so lack "
                "whatever the env's step or a wrapper adds.",
                stacklevel=1,
            )


def _require_goals(env: object) -> None:
    if not isinstance(env, gym.Env):
        raise InputError(
            f"Hindsight replay needs a goal env or a list of them, not a {type(env).__name__}."
        )
    name = type(env.unwrapped).__name__ if env.spec is None else env.spec.id
    space: Any = env.observation_space
    if isinstance(space, spaces.Dict) and DESIRED not in space.spaces:
        space = space.spaces.get("observation")
    if not (isinstance(space, spaces.Dict) and {ACHIEVED, DESIRED} <= space.keys()):
        raise InputError(
            f"Hindsight replay needs a goal env, whose observations are dicts with the keys "
            f"{ACHIEVED!r} and {DESIRED!r}. Those of {name} are not."
        )
    if space[ACHIEVED].shape != space[DESIRED].shape:
        raise InputError(
            f"Hindsight replay needs goals of one shape, but in {name} the achieved goal has "
            f"{space[ACHIEVED].shape} and the desired one {space[DESIRED].shape}."
        )
    if not env.has_wrapper_attr("compute_reward"):
        raise InputError(
            "Hindsight replay needs a method compute_reward(achieved_goal, desired_goal, info), "
            f"which {name} lacks."
        )


def _data_in(info: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy of the entries that a checkpoint can hold."""
    return {key: snapshot(value) for key, value in (info or {}).items() if _is_data(value)}


def _is_data(value: Any) -> bool:
    if type(value) in (dict, list, tuple):
        return all(map(_is_data, value.items() if type(value) is dict else value))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufU"
    return value is None or type(value) in (bool, int, float, str)
