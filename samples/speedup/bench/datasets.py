"""Loading a dataset into a buffer: what it costs in memory, and that its time is linear."""

import contextlib
import functools
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import torch
from gymnasium import spaces

from bench.harness import Options, check, compare
from ptan2 import envs, offline, replay

HOPPER = spaces.Box(-np.inf, np.inf, (11,)), spaces.Box(-1, 1, (3,))
EPISODE = 200


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for form in ("npz", "hdf5", "minari"):
            rounds = {}
            for size in (options.size(20_000, EPISODE), options.size(200_000, 10 * EPISODE)):
                size -= size % EPISODE
                write_vectors(path := Path(folder, f"{size}.{form}"), size)
                rounds[f"{size:,} steps"] = functools.partial(per_step, path, size)
            compare(f"Load {form}", "CPU µs per step", rounds, min(options.repeats, 3))
        screens(Path(folder, "pong"), options.size(100_000))


def write_vectors(path: Path, size: int) -> None:
    random = np.random.default_rng(0)
    states = random.standard_normal((size + 1, 11), np.float32)
    actions, rewards = random.uniform(-1, 1, (size, 3)).astype(np.float32), random.random(size)
    ends, never = np.arange(1, size + 1) % EPISODE == 0, np.zeros(size, bool)
    arrays = dict(observations=states[:-1], next_observations=states[1:], actions=actions)
    arrays |= dict(rewards=rewards, terminals=never, timeouts=ends)
    if path.suffix == ".npz":
        np.savez(path, allow_pickle=False, **arrays)
    elif path.suffix == ".hdf5":
        import h5py

        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        write_vectors(flat := path.with_suffix(".npz"), size)
        offline.save(offline.load(flat), path, *HOPPER)


def per_step(path: Path, size: int) -> float:
    started = time.process_time()
    buffer = offline.load(path, *HOPPER).buffer(0.99, 3)
    seconds = time.process_time() - started
    check(path.name, "the count of records", len(buffer), size)
    return seconds / size * 1e6


def screens(path: Path, size: int) -> None:
    """The same play as the `memory` work's: random, 8 envs, n=3, 4×84×84."""
    with contextlib.closing(envs.make("Pong")) as env:
        teacher = offline.teacher_for("Pong", env.action_space, seed=0)
        episodes = offline.play(envs.make_many("Pong", 8), teacher, size, seed=0)
        offline.save(episodes, path, env.observation_space, env.action_space)
    on_disk = sum(file.stat().st_size for file in path.glob("data/*"))
    print("\n| Pong from Minari | Steps | Bytes each on disk | In memory | CPU µs to load each |")
    print("|---|--:|--:|--:|--:|")
    for name, compress in (("frames", False), ("compressed", True)):
        # A new process each, since freed memory would hide the next one's growth.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            steps, grown, seconds = pool.submit(growth, path, compress).result()
        cells = (
            f"{x:,.0f}" for x in (steps, on_disk / steps, grown / steps, seconds / steps * 1e6)
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def growth(path: Path, compress: bool) -> tuple[int, int, float]:
    torch.set_num_threads(1)
    started = time.process_time()
    data = offline.load(path)  # It keeps no steps, but it does import the libraries that read.
    before = psutil.Process().memory_info().rss
    buffer = data.buffer(0.99, 3, storage=replay.FrameStorage(compress))
    grown = psutil.Process().memory_info().rss - before
    return len(buffer), grown, time.process_time() - started
