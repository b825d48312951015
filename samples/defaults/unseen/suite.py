"""The study's envs, and what random play and a solution score on each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from unseen import operations, plants
from unseen.public import Bsuite, Env, dm_control, in_other_units, minigrid

Actor = Callable[[Any], Any]

# As for CartPole, whose mark is 475 of 500, a solution need not be perfect.
_SHARE_OF_THE_RULE = 0.95


@dataclass(frozen=True)
class Problem:
    """An env that is made by a function, so that no preset knows it.

    Attributes:
        mark: The score of a solution. With none, it follows from the env's own rule.
        episodes: Enough for an evaluation to tell policies apart. A final score takes five times
            as many.
    """

    make: Callable[[], Env]
    mark: float | None = None
    episodes: int = 20

    def score(self, act: Actor | None = None) -> float:
        """The mean return on games that no training has seen. With no `act`, of random play."""
        with self.make() as env:
            env.action_space.seed(0)
            returns = np.zeros(5 * self.episodes)
            for game in range(len(returns)):
                seen, _ = env.reset(seed=2**31 + game)
                terminated = truncated = False
                while not (terminated or truncated):
                    action = env.action_space.sample() if act is None else act(seen)
                    seen, reward, terminated, truncated, _ = env.step(action)
                    returns[game] += float(reward)
        return float(returns.mean())

    def random_and_solved(self) -> tuple[float, float]:
        random = self.score()
        if self.mark is not None:
            return random, self.mark
        simulator: Any = self.make()
        return random, random + _SHARE_OF_THE_RULE * (self.score(simulator.rule) - random)


def _gymnasium(env_id: str, **units: float) -> Callable[[], Env]:
    return lambda: in_other_units(gym.make(env_id), **units)


TUNING = {
    "CartPole x100+500": Problem(_gymnasium("CartPole-v1", scale=100, shift=500), 475, 10),
    "MountainCar": Problem(_gymnasium("MountainCar-v0"), -120),
    "Taxi": Problem(_gymnasium("Taxi-v4"), 7, 40),
    "FrozenLake": Problem(_gymnasium("FrozenLake-v1"), 0.7, 200),
    "DoorKey-6x6": Problem(partial(minigrid, "DoorKey-6x6"), 0.9, 10),
    "catch x0.001": Problem(partial(Bsuite, "catch_scale", reward_scale=0.001), 0.00095, 50),
    "Inventory": Problem(operations.Inventory),
    "Pricing": Problem(operations.Pricing, episodes=500),
    "Pendulum x0.001": Problem(_gymnasium("Pendulum-v1", reward=0.001), -0.2),
    "MountainCarContinuous": Problem(_gymnasium("MountainCarContinuous-v0"), 90, 5),
    "cartpole-swingup": Problem(partial(dm_control, "cartpole-swingup"), 800, 2),
    "Battery": Problem(plants.Battery),
    "Dosing": Problem(plants.Dosing, episodes=200),
}
"""The defaults were chosen on these."""

HELD_OUT = {
    "Acrobot x1000": Problem(_gymnasium("Acrobot-v1", reward=1000), -100_000, 10),
    "LunarLander": Problem(_gymnasium("LunarLander-v3"), 200, 10),
    "CliffWalking": Problem(lambda: gym.make("CliffWalking-v1", max_episode_steps=100), -17, 1),
    "LavaGap-6": Problem(partial(minigrid, "LavaGapS6"), 0.9),
    "bandit x1000": Problem(
        partial(Bsuite, "bandit_scale", reward_scale=1000, mapping_seed=3), 1000, 1
    ),
    "Queue": Problem(operations.Queue),
    "Maintenance": Problem(operations.Maintenance, episodes=40),
    "InvertedPendulum x0.01": Problem(_gymnasium("InvertedPendulum-v5", scale=0.01), 950, 4),
    "Reacher": Problem(_gymnasium("Reacher-v5"), -5),
    "ball_in_cup-catch": Problem(partial(dm_control, "ball_in_cup-catch"), 900, 4),
    "Thermostat": Problem(plants.Thermostat),
    "Reservoir": Problem(plants.Reservoir),
}
"""No default was chosen on these."""

PROBLEMS = TUNING | HELD_OUT
