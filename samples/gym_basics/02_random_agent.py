"""The same loop on a Gymnasium env, with random actions: the score that learning must beat.

An episode ends in one of two ways. `terminated` is the task's own end, such as a fallen pole.
`truncated` is a limit from outside it, usually on time.
"""

import argparse
from statistics import mean

from ptan2 import envs
from ptan2.errors import InputError
from ptan2.run import command_line


def main(env_id: str, seed: int, episodes: int) -> None:
    scores = []
    # For most ids this is gymnasium.make. Atari games also get their usual preprocessing.
    with envs.make(env_id) as env:
        print(f"observations: {env.observation_space}\nactions: {env.action_space}")
        env.action_space.seed(seed)  # A space has its own generator, apart from the env's.
        for episode in range(episodes):
            env.reset(seed=seed + episode)
            score, steps, terminated, truncated = 0.0, 0, False, False
            while not (terminated or truncated):
                action = env.action_space.sample()
                _observation, reward, terminated, truncated, _info = env.step(action)
                score, steps = score + float(reward), steps + 1
            ending = "terminated" if terminated else "truncated"
            print(f"episode {episode}: score {score:g}, {ending} after {steps} steps")
            scores.append(score)
    print(f"mean score: {mean(scores):g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1", help="an id, module:Id or Atari game")
    parser.add_argument("--seed", type=int, default=0, help="seeds the env and the actions")
    parser.add_argument("--episodes", type=int, default=5, help="how many to play")
    flags = parser.parse_args()
    with command_line():
        if flags.seed < 0 or flags.episodes < 1:
            raise InputError("--seed must be at least 0, and --episodes must be at least 1.")
        main(flags.env, flags.seed, flags.episodes)
