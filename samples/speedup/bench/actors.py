"""Many actors: how their throughput grows, and what each record costs the learner.

They are local processes, or with --ray on that cluster.
"""

import contextlib
import functools
import time
from collections import deque
from itertools import islice
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from torch import nn

from bench.harness import Options, cartpole_net, check, compare
from bench.memory import random_agent
from ptan2 import actions, agent, distributed, envs, experience, nets, replay

WAIT_SECONDS = 0.005


class Waiting(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        time.sleep(WAIT_SECONDS)
        return super().step(action)


def slow_env() -> Waiting:
    return Waiting(gym.make("CartPole-v1"))


def run(options: Options) -> None:
    throughput(options)
    learner_cost(options)


def started(source: distributed.ActorSource) -> distributed.ActorSource:
    """Use records until every actor is up, and none has a chunk in store."""
    while None in source.pids:
        next(iter(source))
    deque(islice(source, 4 * 64 * len(source.pids)), maxlen=0)
    return source


def throughput(options: Options) -> None:
    print(f"\n| Actors | Records a second, median of {options.repeats} | Range | Of linear |")
    print("|--:|--:|--:|--:|")
    player = agent.DQNAgent(cartpole_net(), actions.EpsilonGreedyActionSelector(0.1))
    one = 0.0
    for count in (1, 2, 4, 8)[: options.size(4, 2)]:
        source = distributed.ActorSource(slow_env, player, 0.99, 3, actors=count, ray=options.ray)
        with source:
            buffer = experience.PrioritizedReplayBuffer(
                started(source), 100_000, 0.6, storage=replay.ArrayStorage()
            )
            size, rates = 64 * count * options.size(16), []
            for _ in range(options.repeats):
                before = time.perf_counter()
                buffer.populate(size)
                rates.append(size / (time.perf_counter() - before))
        one, spread = one or median(rates), f"{min(rates):,.0f}–{max(rates):,.0f}"
        share = median(rates) / (count * one)
        print(f"| {count} | {median(rates):,.0f} | {spread} | {share:.0%} |", flush=True)


def learner_cost(options: Options) -> None:
    """The learner's CPU time, in all its threads, to take a Pong record into a buffer."""
    pong = functools.partial(envs.make_many, "Pong", 8, num_threads=1)
    encoder = nets.encoder_for(gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), (512,))
    net = nn.Sequential(encoder, nn.Linear(encoder.out_features, 6))
    players = {
        "The Nature net plays": agent.DQNAgent(net, actions.EpsilonGreedyActionSelector(1.0)),
        "No net, so no weights to send": random_agent(6),
    }
    size, rates = 256 * options.size(16), {name: list[float]() for name in players}

    def one_round(name: str, buffer: experience.PrioritizedReplayBuffer) -> float:
        before, cpu = time.perf_counter(), time.process_time()
        buffer.populate(size)
        rates[name].append(size / (time.perf_counter() - before))
        return (time.process_time() - cpu) / size * 1e6

    with contextlib.ExitStack() as stack:
        buffers = {}
        for name, player in players.items():
            source = distributed.ActorSource(pong, player, 0.99, 3, env_seed=0, ray=options.ray)
            buffers[name] = experience.PrioritizedReplayBuffer(
                started(stack.enter_context(source)), size, 0.6, storage=replay.FrameStorage()
            )
        rounds = {name: functools.partial(one_round, name, buffers[name]) for name in players}
        compare("A Pong record", "Learner's CPU µs", rounds, options.repeats)
        for name, buffer in buffers.items():
            check(name, "the count of records", len(buffer), size)
            print(f"{name}: one actor makes {median(rates[name]):,.0f} records a second.")
