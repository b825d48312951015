"""A wrapper is an env around an env. It changes one thing, and passes the rest through.

Actions go from the outermost wrapper inwards, and observations and rewards come back out. The
env here is FrozenLake without its ice: 4 x 4 cells, numbered by rows, with the goal in the last.
"""

import argparse
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

Env = gym.Env[Any, Any]


class Compass(gym.ActionWrapper[Any, str, int]):
    """Takes the letters W, S, E and N for the env's actions 0 to 3."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Text(1, charset="WSEN")  # Keep the spaces true.

    def action(self, action: str) -> int:
        return "WSEN".index(action)


class RowAndColumn(gym.ObservationWrapper[np.ndarray, Any, int]):
    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.MultiDiscrete([4, 4])

    def observation(self, observation: int) -> np.ndarray:
        return np.array(divmod(observation, 4))


class StepCost(gym.RewardWrapper[Any, Any]):
    def reward(self, reward: SupportsFloat) -> float:
        return float(reward) - 0.1


def main() -> None:
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    # Order matters: Gymnasium's own score keeper is inside StepCost, so it never sees the cost.
    with StepCost(RowAndColumn(Compass(gym.wrappers.RecordEpisodeStatistics(lake)))) as env:
        env.reset(seed=0)
        score = 0.0
        for letter in "SSEESE":
            observation, reward, _, _, info = env.step(letter)
            score += float(reward)
            print(f"{letter}: at {observation}, reward {reward:+.1f}")
        print(f"score outside StepCost: {score:.1f}, and inside: {info['episode']['r']:.1f}")
        print(f"unwrapped: {type(env.unwrapped).__name__}, {env.unwrapped.observation_space}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
