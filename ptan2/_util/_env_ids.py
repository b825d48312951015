"""Importing this registers the Atari games and our own envs with Gymnasium. It needs no torch."""

import ale_py  # noqa: F401
import gymnasium as gym

_BIT_FLIPPING = "ptan2.envs._bit_flipping:BitFlipping"

gym.register("ptan2/BitFlipping-v0", _BIT_FLIPPING)
gym.register("ptan2/BitFlippingContinuous-v0", _BIT_FLIPPING, kwargs={"continuous": True})
gym.register(
    "ptan2/FrozenLakeNotSlippery-v1",
    "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv",
    reward_threshold=0.95,
    max_episode_steps=100,
    kwargs={"is_slippery": False},
)
gym.register(
    "ptan2/CartPoleNoVelocity-v1",
    "ptan2.envs._hidden:CartPoleNoVelocity",
    reward_threshold=400,
    max_episode_steps=500,
)
