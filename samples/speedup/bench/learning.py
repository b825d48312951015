"""DQN on CartPole: a 128×128 net, and one Adam update on 64 records for each env step."""

import copy
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.nn import functional as F

from bench.harness import Options, cartpole_net, check, compare, installed
from bench.prioritized import ptan_tensors
from ptan2 import actions, agent, experience, ignite, losses, nets, replay

BATCH, WARMUP, CAPACITY, GAMMA, RATE, EPSILON, SYNC = 64, 100, 10_000, 0.99, 1e-3, 0.1, 100

# Set up for a number of updates, it returns the call that makes them, and its optimizer.
Setup = tuple[Callable[[], object], Any]


def run(options: Options) -> None:
    setups = {"ptan2": ours, "bare loop": bare, "ptan": with_ptan, "stable_baselines3": with_sb3}
    rounds = {
        name: functools.partial(per_step, name, setup, options.size(3000, 20))
        for name, setup in setups.items()
        if setup is bare or installed(name)
    }
    compare("DQN on CartPole", "µs per step", rounds, options.repeats)


def per_step(name: str, setup: Callable[[int], Setup], updates: int) -> float:
    train, optimizer = setup(updates)
    started = time.perf_counter()
    train()
    seconds = time.perf_counter() - started
    check(name, "the weight count", sum(weight.numel() for weight in optimizer.state), 17_410)
    check(name, "the update count", min(s["step"] for s in optimizer.state.values()), updates)
    return seconds / updates * 1e6


def descend(optimizer: Any, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def ours(updates: int) -> Setup:
    net = nets.MLP(4, (128, 128), 2)
    target, optimizer = agent.TargetNet(net), torch.optim.Adam(net.parameters(), RATE, fused=True)
    player = agent.DQNAgent(net, actions.EpsilonGreedyActionSelector(EPSILON))
    source = experience.ExperienceSourceFirstLast(gym.make("CartPole-v1"), player, GAMMA)
    buffer = replay.ExperienceReplayBuffer(source, CAPACITY, storage=replay.ArrayStorage())

    def update(engine: Engine, batch: experience.Batch) -> None:
        next_q = target.target_model(batch.next_states)
        targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        descend(optimizer, losses.huber(errors).mean())

    engine = Engine(update)
    ignite.EndOfEpisodeHandler(source).attach(engine)
    ignite.TargetSync(target, SYNC).attach(engine)
    batches = replay.BatchStream(buffer, BATCH, warmup=WARMUP)
    return lambda: engine.run(batches, epoch_length=updates), optimizer


def td_loss(net: nn.Module, target: nn.Module, batch: list[Tensor]) -> Tensor:
    states, taken, rewards, ended, next_states = batch
    with torch.no_grad():
        targets = rewards + GAMMA * target(next_states).amax(1).masked_fill_(ended, 0)
    return F.huber_loss(net(states).gather(1, taken[:, None])[:, 0], targets)


def bare(updates: int) -> Setup:
    """The floor: arrays and a `for` loop, with no library at all."""
    net, env, rng = cartpole_net(), gym.make("CartPole-v1"), np.random.default_rng()
    target, optimizer = copy.deepcopy(net), torch.optim.Adam(net.parameters(), RATE, fused=True)
    kinds: list[Any] = ["4f4", "i8", "f4", "?", "4f4"]
    columns = [np.zeros(CAPACITY, kind) for kind in kinds]

    def train() -> None:
        state, _ = env.reset()
        for step in range(WARMUP + updates):
            if rng.random() < EPSILON:
                action = int(rng.integers(2))
            else:
                with torch.no_grad():
                    action = int(net(torch.from_numpy(state)).argmax())
            reached, reward, terminated, truncated, _ = env.step(action)
            for column, value in zip(
                columns, (state, action, reward, terminated, reached), strict=True
            ):
                column[step % CAPACITY] = value
            state = env.reset()[0] if terminated or truncated else reached
            if step >= WARMUP:
                slots = rng.integers(min(step, CAPACITY), size=BATCH)
                batch = [torch.from_numpy(column[slots]) for column in columns]
                descend(optimizer, td_loss(net, target, batch))
            if step % SYNC == 0:
                target.load_state_dict(net.state_dict())

    return train, optimizer


def with_ptan(updates: int, env: Any = None, net: Any = None, batch_size: int = BATCH) -> Setup:
    """As the book writes it: a list of records, unpacked for each batch, and the default Adam."""
    import ptan
    from ptan.ignite import EndOfEpisodeHandler

    net = net or cartpole_net()
    target, optimizer = ptan.agent.TargetNet(net), torch.optim.Adam(net.parameters(), RATE)
    player = ptan.agent.DQNAgent(net, ptan.actions.EpsilonGreedyActionSelector(EPSILON))
    source = ptan.experience.ExperienceSourceFirstLast(
        env or gym.make("CartPole-v1"), player, GAMMA
    )
    buffer = ptan.experience.ExperienceReplayBuffer(source, CAPACITY)
    buffer.populate(WARMUP)

    def batches() -> Iterator[list[Any]]:
        while True:
            buffer.populate(1)
            yield buffer.sample(batch_size)

    def update(engine: Engine, records: list[Any]) -> None:
        descend(optimizer, td_loss(net, target.target_model, ptan_tensors(records)))

    engine = Engine(update)
    EndOfEpisodeHandler(source).attach(engine)
    engine.add_event_handler(Events.ITERATION_COMPLETED(every=SYNC), target.sync)
    return lambda: engine.run(batches(), epoch_length=updates), optimizer


def with_sb3(updates: int) -> Setup:
    from stable_baselines3 import DQN

    model = DQN(
        "MlpPolicy",
        gym.make("CartPole-v1"),
        learning_rate=RATE,
        buffer_size=CAPACITY,
        learning_starts=WARMUP,
        batch_size=BATCH,
        gamma=GAMMA,
        train_freq=1,
        target_update_interval=SYNC,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        policy_kwargs={"net_arch": [128, 128]},
        device="cpu",
    )
    return lambda: model.learn(WARMUP + updates), model.policy.optimizer
