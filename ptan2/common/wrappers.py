"""PTAN's Atari wrappers."""

from typing import Any

import gymnasium as gym

from ptan2.envs import BufferWrapper, ImageToPyTorch, wrap_atari

__all__ = ["BufferWrapper", "ImageToPyTorch", "wrap_dqn"]


def wrap_dqn(
    env: gym.Env[Any, Any],
    stack_frames: int = 4,
    episodic_life: bool = True,
    clip_reward: bool = True,
    noop_max: int = 0,
) -> gym.Env[Any, Any]:
    """`envs.wrap_atari` with PTAN's defaults. Observations are uint8 [stack_frames, 84, 84]."""
    return wrap_atari(
        env, stack_frames, episodic_life, clip_reward, noop_max, fire_after_life=False
    )
