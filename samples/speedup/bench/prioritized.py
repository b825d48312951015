"""Draw a prioritized batch of CartPole-sized records as tensors, and update its priorities."""

import functools
import gc
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from bench.harness import Options, check, compare, installed, microseconds
from ptan2 import experience, replay

ALPHA, BETA = 0.6, 0.4

# From a batch size to its rewards. A record's reward is its slot, to show what was drawn.
Draw = Callable[[int], torch.Tensor]


def run(options: Options) -> None:
    for full in (100_000, 1_000_000):
        rng, size = np.random.default_rng(0), options.size(full, 1000)
        states = rng.random((size + 1, 4), np.float32)
        priorities = np.sort(rng.exponential(size=size)) + 0.01
        makers = {"ptan2": ours, "cpprb": with_cpprb, "ptan": with_ptan}
        draws = {name: make(states, priorities) for name, make in makers.items() if installed(name)}
        gc.freeze()  # Or a million records of PTAN's would slow everybody's collections.
        expected = float(np.average(np.arange(size), weights=priorities**ALPHA))
        for name, draw in draws.items():
            check(name, "the mean slot", draw(20_000).mean().item(), expected, tolerance=0.02)
        for batch in (32, 256):
            rounds = {
                name: functools.partial(
                    microseconds, functools.partial(draw, batch), options.size(32_000 // batch)
                )
                for name, draw in draws.items()
            }
            compare(f"Prioritized, {size:,} records, batch {batch}", "µs", rounds, options.repeats)
        gc.unfreeze()


def ours(states: np.ndarray, priorities: np.ndarray) -> Draw:
    size = len(priorities)
    buffer = experience.PrioritizedReplayBuffer(
        None, size, ALPHA, storage=replay.ArrayStorage(), seed=0
    )
    for i in range(size):
        buffer.add(
            experience.ExperienceFirstLast(states[i], 0, float(i), states[i + 1], discount=0.99)
        )
    buffer.update_priorities(np.arange(size), priorities)

    def draw(count: int) -> torch.Tensor:
        batch = buffer.sample_batch(count, beta=BETA)
        buffer.update_priorities(batch.indices, priorities[batch.indices])
        return batch.rewards

    return draw


def with_cpprb(states: np.ndarray, priorities: np.ndarray) -> Draw:
    import cpprb

    size, zeros = len(priorities), np.zeros(len(priorities))
    fields = {
        "obs": {"shape": 4},
        "act": {"dtype": np.int64},
        "rew": {},
        "next_obs": {"shape": 4},
        "done": {},
    }
    buffer = cpprb.PrioritizedReplayBuffer(size, fields, alpha=ALPHA)
    buffer.add(obs=states[:-1], act=zeros, rew=np.arange(size), next_obs=states[1:], done=zeros)
    buffer.update_priorities(np.arange(size), priorities)

    def draw(count: int) -> torch.Tensor:
        sample = buffer.sample(count, beta=BETA)
        tensors = {name: torch.from_numpy(sample[name]) for name in (*fields, "weights")}
        buffer.update_priorities(sample["indexes"], priorities[sample["indexes"]])
        return tensors["rew"]

    return draw


def with_ptan(states: np.ndarray, priorities: np.ndarray) -> Draw:
    import ptan.experience

    size, kind = len(priorities), ptan.experience.ExperienceFirstLast
    records = (kind(states[i], 0, float(i), states[i + 1]) for i in range(size))
    buffer = ptan.experience.PrioritizedReplayBuffer(records, size, ALPHA)
    buffer.populate(size)
    buffer.update_priorities(range(size), priorities.tolist())

    def draw(count: int) -> torch.Tensor:
        sample, slots, weights = buffer.sample(count, BETA)
        tensors = [*ptan_tensors(sample), torch.from_numpy(weights)]
        buffer.update_priorities(slots, priorities[slots].tolist())
        return tensors[2]

    return draw


def ptan_tensors(records: list[Any]) -> list[torch.Tensor]:
    """What a PTAN user must write: states, actions, rewards, endings and next states."""
    columns = (
        np.array([e.state for e in records]),
        np.array([e.action for e in records]),
        np.array([e.reward for e in records], np.float32),
        np.array([e.last_state is None for e in records]),
        np.array([e.state if e.last_state is None else e.last_state for e in records]),
    )
    return [torch.from_numpy(column) for column in columns]
