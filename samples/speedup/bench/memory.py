"""What Atari transitions cost to keep and to sample: random play, 8 envs, n=3, 4×84×84."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
import torch

from bench.harness import Options, check, compare, installed, microseconds
from ptan2 import actions, agent, envs, experience, nets, replay

GAMES = ("Pong", "Breakout")
# Much of their screens changes at every step, which is the worst case for packed patches.
BUSY_GAMES = ("BattleZone", "UpNDown", "YarsRevenge")


def run(options: Options) -> None:
    print("\n| Process RSS | Transitions | Growth, MB | Bytes each | Distinct frames |")
    print("|---|--:|--:|--:|--:|")
    cases = [("Pong", "ptan", 20_000)] if installed("ptan") else []
    cases += [(game, "frames", 100_000) for game in GAMES]
    cases += [(game, "compressed", 1_000_000) for game in GAMES]
    cases += [(game, "patches", 20_000) for game in ("Pong", *BUSY_GAMES)]
    for game, kind, full in cases:
        size = options.size(full, 500)
        # A new process each, since freed memory would hide the next one's growth.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            grown, frames = pool.submit(growth, game, kind, size).result()
        cells = f"{size:,} | {grown / 1e6:,.0f} | {grown / size:,.0f} | {frames}"
        print(f"| {game}, {kind} | {cells} |", flush=True)


def sampling(options: Options) -> None:
    for game in GAMES:
        records = list(islice(random_play(game), options.size(20_000, 100)))
        rounds, sums = {}, []
        for name, compress in (("frames", False), ("compressed", True)):
            storage = replay.FrameStorage(compress)
            buffer = experience.ExperienceReplayBuffer(
                records, len(records), storage=storage, seed=0
            )
            buffer.populate(len(records))
            sums.append(buffer.sample_batch(32).states.sum().item())
            sample = functools.partial(buffer.sample_batch, 32)
            rounds[name] = functools.partial(microseconds, sample, options.size(500))
        check("compressed", "the sum of a batch", sums[1], sums[0])
        compare(f"Sample 32 {game} records", "µs", rounds, options.repeats)


def random_agent(action_count: int) -> agent.DQNAgent:
    selector = actions.EpsilonGreedyActionSelector(1.0, seed=0)
    return agent.DQNAgent(lambda x: torch.zeros(len(x), action_count), selector)


def random_play(game: str, **options: Any) -> experience.ExperienceSourceFirstLast:
    env: Any = envs.make_many(game, 8, clip_reward=True, episodic_life=True, **options)
    player = random_agent(env.single_action_space.n)
    return experience.ExperienceSourceFirstLast(env, player, 0.99, 3, env_seed=0)


def growth(game: str, kind: str, size: int) -> tuple[int, str]:
    torch.set_num_threads(1)
    storage = replay.FrameStorage(kind == "compressed")
    if kind == "ptan":
        import ptan.common.wrappers

        env = [ptan.common.wrappers.wrap_dqn(gym.make(f"{game}NoFrameskip-v4")) for _ in range(8)]
        source = iter(ptan.experience.ExperienceSourceFirstLast(env, random_agent(6), 0.99, 3))
        buffer = ptan.experience.ExperienceReplayBuffer(source, size)
    elif kind == "patches":  # As `ptan2 train` keeps them by default.
        screens = np.stack([record.state for record in islice(random_play(game, size=75), 1000)])
        encoder = nets.PatchEncoder(screens.shape[1:])
        encoder.fit_background(screens[::4])
        source = iter(random_play(game, size=75, observe=encoder.pack))
        buffer = experience.ExperienceReplayBuffer(source, size, storage=storage)
    else:
        source = iter(random_play(game))
        buffer = experience.ExperienceReplayBuffer(source, size, storage=storage)
    next(islice(source, 200, None))  # The emulators' own memory is not the buffer's.
    before = psutil.Process().memory_info().rss
    buffer.populate(size)
    grown = psutil.Process().memory_info().rss - before
    return grown, f"{storage.frame_count:,}" if storage.frame_count else ""
