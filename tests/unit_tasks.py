"""Small envs whose units can be changed."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def in_units(game="CartPole-v1", scale=1.0, shift=0.0, reward=1.0, render_mode=None):
    """The first number of an observation is scaled up, and the others down."""
    env = gym.make(game, max_episode_steps=30)
    shape = env.observation_space.shape
    factors = np.array([scale] + [1 / scale] * (shape[0] - 1))
    env = gym.wrappers.TransformObservation(
        env, lambda x: np.float32((x + shift) * factors), spaces.Box(-np.inf, np.inf, shape)
    )
    return gym.wrappers.TransformReward(env, lambda r: r * reward)


class Sign(gym.Env):
    """One step, which pays `base`, and 1 more for naming the sign of the first number."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, continuous=False, base=0.0, idle=0.0, wild=None, wild_reward=None):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.base, self.idle, self.wild, self.wild_reward = base, idle, wild, wild_reward
        self.games = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.games += 1
        self.seen = np.float32([self.np_random.normal(), self.idle])
        if self.wild is not None and self.games == 5:
            self.seen[0] = self.wild
        return self.seen, {}

    def step(self, action):
        reward = self.base + float((np.sum(action) > 0) == (self.seen[0] > 0))
        if self.wild_reward is not None and self.games == 150:
            reward = self.wild_reward
        return self.seen, reward, True, False, {}


class Target(gym.Env):
    """One step, which pays for coming near 13 with the first part of its action."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        reward = 0.0 if isinstance(action, dict) else -abs(float(action[0]) - 13)
        return np.float32([0]), reward, True, False, {}


gym.register("InUnits-v0", in_units)
