"""Collect 3-step CartPole records with a 128×128 net. One program serves both libraries."""

import functools
import importlib
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from bench.harness import Options, cartpole_net, check, compare, installed


def run(options: Options) -> None:
    for count, records in ((1, 20_000), (64, 100_000)):
        records = options.size(records, 5000)
        envs = functools.partial(listed, count)
        rounds = {"ptan2": functools.partial(per_record, "ptan2", envs, records)}
        if count > 1:
            native = functools.partial(gym.make_vec, "CartPole-v1", count)
            rounds = {
                "ptan2, vector env": functools.partial(per_record, "ptan2", native, records),
                "ptan2, list": rounds["ptan2"],
            }
        if installed("ptan"):
            rounds["ptan"] = functools.partial(per_record, "ptan", envs, records)
        compare(f"Collect CartPole, {count} env(s)", "µs per step", rounds, options.repeats)


def listed(count: int) -> list[Any]:
    return [gym.make("CartPole-v1") for _ in range(count)]


def per_record(library: str, make_envs: Callable[[], Any], count: int) -> float:
    module = importlib.import_module(library)
    net = cartpole_net()
    with (
        torch.no_grad()
    ):  # It always prefers one action, so that every round has the same episodes.
        list(net.parameters())[-1][0] = 100
    agent = module.agent.DQNAgent(net, module.actions.EpsilonGreedyActionSelector(0.05))
    source = module.experience.ExperienceSourceFirstLast(make_envs(), agent, 0.99, steps_count=3)
    started = time.perf_counter()
    rewards = [record.reward for record in islice(source, count)]
    seconds = time.perf_counter() - started
    # Each episode ends with a record of two steps and a record of one.
    length = float(np.mean([steps for _, steps in source.pop_rewards_steps()]))
    expected = (2.9701 * (length - 2) + 1.99 + 1) / length
    check(library, "the mean reward", float(np.mean(rewards)), expected, tolerance=0.02)
    return seconds / count * 1e6
