"""Film one episode of random play. It needs no display.

An env that is made with render_mode="rgb_array" returns its picture from `render()`. `Recorder`
is a wrapper that asks for it after each step, and finishes the file when the env is closed.
"""

import argparse

from ptan2 import envs, evaluate
from ptan2.errors import InputError
from ptan2.run import command_line


def main(env_id: str, seed: int, video: str) -> None:
    with evaluate.Recorder(envs.make(env_id, render_mode="rgb_array"), video) as env:
        env.reset(seed=seed)
        env.action_space.seed(seed)
        steps, terminated, truncated = 0, False, False
        while not (terminated or truncated):
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
            steps += 1
    print(f"Played {steps} steps. Video: {video}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Breakout", help="an id, module:Id or Atari game")
    parser.add_argument("--seed", type=int, default=0, help="seeds the env and the actions")
    parser.add_argument("--video", default="runs/random.gif", help="a .gif or .mp4 file to write")
    flags = parser.parse_args()
    with command_line():
        if flags.seed < 0:
            raise InputError("--seed must be at least 0.")
        main(flags.env, flags.seed, flags.video)
