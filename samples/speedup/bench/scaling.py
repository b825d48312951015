"""Ten times the buffer, the envs or the run. Costs are per unit, so a ratio of 1 is linear."""

import functools
import time
import tracemalloc
from itertools import repeat

import numpy as np

from bench import collecting, learning
from bench.harness import Options, compare
from ptan2 import experience, replay


def run(options: Options) -> None:
    size, repeats = options.size(10_000, 10), options.repeats
    fills = {f"{n:,} records": functools.partial(fill, n) for n in (size, 10 * size)}
    compare("Fill a prioritized buffer", "µs per record", fills, repeats)
    weights = {f"{n:,} records": functools.partial(weigh, n) for n in (size, 10 * size)}
    compare("Its memory", "bytes per record", weights, 1)

    def collect(count: int) -> float:
        envs = functools.partial(collecting.listed, count)
        return collecting.per_record("ptan2", envs, options.size(40_000, 5000))

    collects = {f"{n} envs": functools.partial(collect, n) for n in (8, 80)}
    compare("Collect CartPole", "µs per step", collects, repeats)

    length = options.size(1500, 10)
    runs = {
        f"{n:,} steps": functools.partial(learning.per_step, "ptan2", learning.ours, n)
        for n in (length, 10 * length)
    }
    compare("A DQN run", "µs per step", runs, min(repeats, 3))


def filled(size: int) -> experience.PrioritizedReplayBuffer:
    state = np.zeros(4, np.float32)
    records = repeat(experience.ExperienceFirstLast(state, 0, 1.0, state, discount=0.99))
    buffer = experience.PrioritizedReplayBuffer(records, size, 0.6, storage=replay.ArrayStorage())
    buffer.populate(size)
    buffer.sample_batch(1)
    return buffer


def fill(size: int) -> float:
    started = time.perf_counter()
    filled(size)
    return (time.perf_counter() - started) / size * 1e6


def weigh(size: int) -> float:
    tracemalloc.start()
    buffer = filled(size)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return used / len(buffer)
