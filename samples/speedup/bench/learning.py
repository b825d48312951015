"""DQN on CartPole: a 128×128 net, and one Adam update on 64 records for each env step."""

import copy
import functools
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.nn import functional as F

from bench import scripts
from bench.harness import Options, cartpole_net, check, clock, compare, installed
from bench.prioritized import ptan_tensors
from ptan2 import actions, agent, experience, ignite, losses, nets, optim, replay
from ptan2.recipes import dqn

BATCH, WARMUP, CAPACITY, GAMMA, RATE, EPSILON, SYNC = 64, 100, 10_000, 0.99, 1e-3, 0.1, 100
WEIGHTS = 17_410

# Set up for a number of updates, it returns the call that makes them, and its optimizer.
Setup = tuple[Callable[[], object], Any]


def run(options: Options) -> None:
    device = options.device
    setups: dict[str, Callable[[int], Setup]] = {
        "ptan2's parts, compiled": functools.partial(ours, device=device, compile=True),
        "ptan2's parts": functools.partial(ours, device=device),
    }
    if device == "cpu":
        setups["bare loop"] = bare
        if installed("ptan"):
            setups["ptan"] = with_ptan
    if installed("stable_baselines3"):
        setups["stable_baselines3"] = functools.partial(with_sb3, device=device)
    updates = options.size(3000, 20)
    rounds = {"ptan2 train": functools.partial(recipe, updates, device)}
    rounds |= {
        name: functools.partial(per_step, name, setup, updates, device)
        for name, setup in setups.items()
    }
    compare(f"DQN on CartPole, on {device}", "µs per step", rounds, options.repeats)


def recipe(updates: int, device: str) -> float:
    """It also standardises states and rewards, and keeps its logs."""
    return scripts.per_update(
        dqn, updates, device, WEIGHTS, agent="dqn", env="CartPole-v1", n_envs=1, layer_norm=False,
        n_steps=1, steps_per_update=1, batch_size=BATCH, warmup=WARMUP, replay_size=CAPACITY,
        target_period=SYNC, eps_start=EPSILON, eps_final=EPSILON, search_steps=0,
    )  # fmt: skip


def per_step(name: str, setup: Callable[[int], Setup], updates: int, device: str = "cpu") -> float:
    train, optimizer = setup(updates)

    def count() -> int:
        return min((int(state["step"]) for state in optimizer.state.values()), default=0)

    before, started = count(), clock(device)
    train()
    seconds = clock(device) - started
    check(name, "the weight count", sum(weight.numel() for weight in optimizer.state), WEIGHTS)
    check(name, "the update count", count() - before, updates)
    return seconds / updates * 1e6


def descend(optimizer: Any, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def ours(updates: int, device: str = "cpu", compile: bool = False) -> Setup:
    net = nets.MLP(4, (128, 128), 2).to(device)
    target, optimizer = agent.TargetNet(net), torch.optim.Adam(net.parameters(), RATE, fused=True)
    player = agent.DQNAgent(net, actions.EpsilonGreedyActionSelector(EPSILON), device)
    source = experience.ExperienceSourceFirstLast(gym.make("CartPole-v1"), player, GAMMA)
    buffer = experience.ExperienceReplayBuffer(source, CAPACITY, storage=replay.ArrayStorage())

    def loss_of(batch: experience.Batch) -> Tensor:
        next_q = target.target_model(batch.next_states)
        targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        return losses.huber(errors).mean()

    update = optim.Update(loss_of, optimizer, compile=compile)
    if compile:  # Compiling is paid for once in a run, so it is done before the clock starts.
        first = experience.Batch.from_records(list(islice(source, BATCH)), device)
        for _ in range(10):
            update(first)

    engine = Engine(lambda engine, batch: update(batch))
    ignite.EndOfEpisodeHandler(source).attach(engine)
    ignite.TargetSync(target, SYNC).attach(engine)
    batches = replay.BatchStream(buffer, BATCH, warmup=WARMUP, device=device)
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


def with_sb3(updates: int, device: str = "cpu") -> Setup:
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
        device=device,
    )
    return lambda: model.learn(WARMUP + updates), model.policy.optimizer
