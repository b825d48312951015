"""Gymnasium's generic types, for envs whose observations and actions are the user's to choose."""

from typing import Any

import gymnasium as gym
import numpy as np

Space = gym.Space[Any]
Env = gym.Env[Any, Any]
Wrapper = gym.Wrapper[Any, Any, Any, Any]
ActionWrapper = gym.ActionWrapper[Any, Any, Any]
VecEnv = gym.vector.VectorEnv[Any, Any, Any]

Observation = Any
"""What the user's env gives, or a batch of that: arrays, text, or dicts and tuples of these."""
Action = Any
"""What the user's env takes as an action, or a batch of those."""
Info = dict[str, Any]
ResetResult = tuple[Observation, Info]
StepResult = tuple[Observation, Any, bool, bool, Info]
VecStepResult = tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]
