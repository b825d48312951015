"""Learning from human feedback (Christiano et al. 2017), step 1: record clips of an agent.

It first trains that agent on the env's own reward, with PPO. The agent draws its actions, so the
clips differ. Each is saved as steps for a reward model, and as a video for a person.
"""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from feedback.commands import command
from feedback.steps import DEFAULT, run_sample
from feedback.store import Clips, held_out
from gymnasium import Env, spaces
from PIL import Image

from ptan2 import agent, envs, experience
from ptan2.errors import InputError
from ptan2.evaluate import Video, load_policy
from ptan2.run import command_line, import_extra, read_config

# The mean number of steps between clips, as a multiple of their length.
GAP = 2

Clip = list[tuple[np.ndarray, np.ndarray, Any]]
"""Each step's state, action and picture. A picture is None where none was drawn."""


def record(env: Env[Any, Any], player: agent.BaseAgent, length: int, seed: int) -> Iterator[Clip]:
    """Endless clips, none of which spans two episodes."""
    clip: Clip = []
    wait = too_short = 0
    for (step,) in experience.ExperienceSource(env, player, steps_count=1, env_seed=seed):
        wait -= 1
        if step.done_trunc:
            clip, too_short = [], too_short + 1
            if too_short > 1000:
                raise InputError(f"The episodes are too short for clips of --length {length}.")
        elif wait < 0:
            picture = env.render() if env.render_mode and len(clip) % 2 == 0 else None
            clip.append((step.state, step.action, picture))
            if len(clip) == length:
                yield clip
                clip, too_short, wait = [], 0, np.random.randint(2 * GAP * length)


def film(clip: Clip, path: Path, fps: float) -> None:
    with contextlib.closing(Video(path, fps)) as video:
        for _, _, picture in clip[::2]:
            image = Image.fromarray(picture)
            video.add(np.asarray(image.reduce(max(image.width // 300, 1))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT, help=f"default: {DEFAULT}")
    parser.add_argument("--env", default="CartPole-v1", help="a Gymnasium id with Box observations")
    parser.add_argument("--steps", type=int, default=100_000, help="the agent's training budget")
    parser.add_argument("--pairs", type=int, default=150, help="pairs of clips (default: 150)")
    parser.add_argument("--length", type=int, default=30, help="steps in a clip (default: 30)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-videos", action="store_true", help="for the scripted labeller alone")
    args = parser.parse_args()
    folder, base = args.folder, args.folder / "base"
    if args.pairs < 5 or args.length < 1 or args.seed < 0:
        raise InputError("--pairs must be at least 5, --length at least 1 and --seed at least 0.")
    if (folder / "clips.ptan2").exists():
        raise InputError(f"{folder} has clips already, which may have labels. Name a new folder.")
    if not args.no_videos:
        import_extra("pygame", "Filming clips", "play")
    if not (base / "config.json").exists():
        flags = ("--env", args.env, "--seed", args.seed, "--steps", args.steps, "--out", base)
        run_sample("trust_region/01_ppo.py", *flags, "--no-progress")
    elif read_config(base)["settings"]["env"] != args.env:
        raise InputError(f"The agent in {base} learned another env than {args.env}.")
    elif not (base / "result.json").exists():
        run_sample("trust_region/01_ppo.py", "--resume", base)

    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    np.random.seed(args.seed)
    policy = load_policy(base)
    options = {**(policy.env_options or {}), "env_id": args.env}
    env = envs.make(**options, render_mode=None if args.no_videos else "rgb_array")
    if not isinstance(env.observation_space, spaces.Box):
        raise InputError(f"Clips need Box observations, not {env.observation_space}.")
    # Held-out pairs get the last clips, so that they come from other episodes than the rest.
    order = sorted(np.random.permutation(2 * args.pairs).tolist(), key=lambda i: held_out(i // 2))
    clips = record(env, agent.DistributionAgent(policy.net), args.length, args.seed)
    steps = {}
    for number, clip in zip(order, clips, strict=False):
        steps[number] = [np.array(column) for column in list(zip(*clip, strict=True))[:2]]
        if not args.no_videos:
            film(clip, folder / "clips" / f"{number}.gif", env.metadata.get("render_fps", 30) / 2)
    columns = zip(*(steps[number] for number in sorted(steps)), strict=True)
    Clips(args.env, *(torch.from_numpy(np.stack(column)) for column in columns)).save(folder)
    env.close()
    print(f"Recorded {args.pairs} pairs of clips in {folder}.")
    if not args.no_videos:
        print(f"To label them: {command('02_label.py', folder)}")


if __name__ == "__main__":
    with command_line():
        main()
