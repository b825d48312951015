"""Envs from other packages, and a wrapper that changes any env's units."""

import importlib
import os
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ptan2.errors import InputError

Env = gym.Env[Any, Any]


def in_other_units(env: Env, scale: float = 1.0, shift: float = 0.0, reward: float = 1.0) -> Env:
    """Each number of an observation becomes `scale` · x + `shift`, and a reward `reward` · r."""
    if (scale, shift) != (1.0, 0.0):
        space = spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float32)
        env = gym.wrappers.TransformObservation(
            env, lambda x: (x * scale + shift).astype(np.float32), space
        )
    return gym.wrappers.TransformReward(env, lambda r: float(r) * reward)


def minigrid(name: str) -> Env:
    """The agent's view, as a small image of codes."""
    wrappers = _package("minigrid.wrappers")
    env: Env = wrappers.ImgObsWrapper(gym.make(f"MiniGrid-{name}-v0"))
    return env


def dm_control(name: str) -> Env:
    os.environ.setdefault("MUJOCO_GL", "disable")  # Nothing is drawn.
    _package("shimmy")
    return gym.make(f"dm_control/{name}-v0")


class Bsuite(Env):
    """One of bsuite's tasks, whose own interface is that of dm_env."""

    def __init__(self, task: str, **options: Any) -> None:
        self._load, self._options = _package("bsuite.bsuite").load, options
        self._task, self._game = task, self._load(task, options | {"seed": 0})
        self.observation_space = spaces.Box(-np.inf, np.inf, self._game.observation_spec().shape)
        self.action_space = spaces.Discrete(self._game.action_spec().num_values)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._game = self._load(self._task, self._options | {"seed": seed})
        return self._game.reset().observation, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self._game.step(int(action))
        return step.observation, float(step.reward), step.last(), False, {}


def _package(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f'This env needs {error.name}: pip install "ptan2[suites]"') from error
