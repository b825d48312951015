"""Small wrappers for any env."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, overload

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from numpy.typing import ArrayLike

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _sizes
from ptan2._util._gym_types import (
    ActionWrapper,
    Env,
    Observation,
    ResetResult,
    StepResult,
    VecEnv,
    VecStepResult,
    Wrapper,
)
from ptan2.envs._scores import RAW_REWARD, SHAPED_REWARD, score_of
from ptan2.errors import InputError


def _box(env: Env) -> spaces.Box:
    if not isinstance(env.observation_space, spaces.Box):
        raise InputError(f"This wrapper needs Box observations, not {env.observation_space}.")
    return env.observation_space


class ImageToPyTorch(gym.ObservationWrapper[np.ndarray, Any, np.ndarray]):
    """Images of [H, W, C] as [C, H, W]."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        box = _box(env)
        if len(box.shape) < 3:
            raise InputError(f"This wrapper needs images of [H, W, C], not of {list(box.shape)}.")
        low, high = self.observation(box.low), self.observation(box.high)
        self.observation_space = spaces.Box(low, high, dtype=box.dtype)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.moveaxis(observation, 2, 0)


class BufferWrapper(Wrapper):
    """The last `n_steps` observations, oldest first, joined along their first axis.

    Zeros stand in for the time before the episode began. Single numbers give `n_steps` of them.
    """

    def __init__(self, env: Env, n_steps: int) -> None:
        super().__init__(env)
        box = _box(env)
        self._count = _sizes.limited("n_steps", n_steps, _sizes.STACKED_OBSERVATIONS)
        low, high = np.atleast_1d(np.minimum(box.low, 0), np.maximum(box.high, 0))
        low, high = (np.concatenate([bound] * self._count) for bound in (low, high))
        self.observation_space = spaces.Box(low, high, dtype=box.dtype)
        self.buffer: deque[np.ndarray] = deque(maxlen=self._count)

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> ResetResult:
        observation, info = self.env.reset(seed=seed, options=options)
        self.buffer.extend([self._padding(np.atleast_1d(observation))] * self._count)
        return self.observation(observation), info

    def step(self, action: object) -> StepResult:
        observation, *rest = self.env.step(action)
        return self.observation(observation), *rest  # type: ignore[return-value]

    def observation(self, observation: np.ndarray) -> np.ndarray:
        self.buffer.append(np.array(observation, ndmin=1))
        return np.concatenate(self.buffer)

    def _padding(self, first: np.ndarray) -> np.ndarray:
        return np.zeros_like(first)

    def state_dict(self) -> State:
        return {"buffer": pack(self.buffer)}

    def load_state_dict(self, state: State) -> None:
        self.buffer = unpack(state["buffer"])


class ClipReward(Wrapper):
    """The learner sees rewards clipped to ±`limit`, and sources report the real ones."""

    def __init__(self, env: Env, limit: float = 1.0) -> None:
        super().__init__(env)
        self._limit = _checks.positive("limit", limit)

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if reward is None or not math.isfinite(reward):  # Clipping must not hide it from a source.
            return observation, reward, terminated, truncated, info
        clipped = np.float64(min(max(float(reward), -self._limit), self._limit))
        # A vector env gives each key the type that its first env used, so an int would round.
        info = {**info, RAW_REWARD: np.float64(score_of(reward, info)), SHAPED_REWARD: clipped}
        return observation, clipped, terminated, truncated, info


class ZeroBasedActions(ActionWrapper):
    """`Discrete(n, start=s)` as `Discrete(n)`, since a net's outputs are numbered from 0."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Discrete):
            raise InputError(f"This wrapper needs Discrete actions, not {env.action_space}.")
        self._start = int(env.action_space.start)
        self.action_space = spaces.Discrete(int(env.action_space.n))

    def action(self, action: int) -> int:
        return action + self._start


class ClipActions(ActionWrapper):
    """Keeps continuous actions within their bounds. The records hold what the agent chose."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not _checks.is_continuous(env.action_space):
            raise InputError(f"This wrapper needs continuous actions, not {env.action_space}.")
        self._box: Any = env.action_space

    def action(self, action: ArrayLike) -> np.ndarray:
        box = self._box
        return np.asarray(np.minimum(np.maximum(action, box.low), box.high), box.dtype)


class MapObservations(VectorWrapper):
    """A vector env whose observations go through `function`, from a batch to a list of rows.

    It reaches the last observation of each episode too. The spaces still describe the input.
    """

    def __init__(self, env: VecEnv, function: Callable[[np.ndarray], list[Observation]]) -> None:
        super().__init__(env)
        self._function = function

    def reset(self, **kwargs: Any) -> ResetResult:
        observations, info = self.env.reset(**kwargs)
        return self._function(observations), info

    def begin_step(self, actions: object) -> None:
        """See `AtariGames.begin_step`. Around an env without that, this does nothing."""
        if hasattr(self.env, "begin_step"):
            self.env.begin_step(actions)

    def step(self, actions: object) -> VecStepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            final: list[Observation] = [None] * len(rewards)
            for i in np.flatnonzero(terminated | truncated):
                (final[i],) = self._function(np.asarray(info["final_obs"][i])[None])
            info = {**info, "final_obs": final}
        return self._function(observations), rewards, terminated, truncated, info


@overload
def ignore_terminations(env: Env) -> Env: ...
@overload
def ignore_terminations(env: list[Env] | VecEnv) -> list[Env] | VecEnv: ...
def ignore_terminations(env: Env | list[Env] | VecEnv) -> Env | list[Env] | VecEnv:
    """Report every termination as a truncation, so that targets always bootstrap.

    It takes an env, a list of envs or a vector env.
    """
    if isinstance(env, list):
        return [ignore_terminations(one) for one in env]
    return _NoVectorTerminations(env) if isinstance(env, VectorEnv) else _NoTerminations(env)


class _NoTerminations(Wrapper):
    passes_actions = True

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, False, terminated or truncated, info


class _NoVectorTerminations(VectorWrapper):
    def step(self, actions: object) -> VecStepResult:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        return observations, rewards, np.zeros_like(terminated), terminated | truncated, info
