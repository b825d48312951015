"""Gymnasium's generic types, for envs whose observations and actions are the user's to choose."""

from typing import Any

import gymnasium as gym

Space = gym.Space[Any]
Env = gym.Env[Any, Any]
Wrapper = gym.Wrapper[Any, Any, Any, Any]
ActionWrapper = gym.ActionWrapper[Any, Any, Any]
VecEnv = gym.vector.VectorEnv[Any, Any, Any]

Info = dict[str, Any]
ResetResult = tuple[Any, Info]
StepResult = tuple[Any, Any, bool, bool, Info]
VecStepResult = tuple[Any, Any, Any, Any, Info]
