"""Deep recurrent Q-learning, or DRQN (Hausknecht and Stone 2015), with R2D2's replay.

This CartPole hides its velocities, so the agent must work them out from what it has seen. Replay
holds sequences, each with the memory that the agent had at its start (Kapturowski et al. 2019).

Both papers use an LSTM. A GRU is used here, as its whole memory is one vector.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import actions, agent, experience, losses, nets, replay, schedules
from ptan2.presets import DQN_PRESETS
from ptan2.run import (
    Count,
    Fraction,
    NetOptions,
    NonNegative,
    Positive,
    ReplayOptions,
    Run,
    RunConfig,
    UnitOptions,
    Whole,
)


@dataclass
class Config(UnitOptions, NetOptions, ReplayOptions, RunConfig):
    env: str = "ptan2/CartPoleNoVelocity-v1"  # A Gymnasium id, module:Id, or an Atari game.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64,)  # The sizes of the dense layers.
    layer_norm: bool = True  # Normalise each dense layer.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 2e-3  # Adam's learning rate.
    batch_size: Count = 128  # Steps in a batch.
    replay_size: Count = 100_000  # Steps in the replay buffer.
    steps_per_update: Positive = 8  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.02  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 20_000  # Env steps over which that share falls.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    memory: Count = 64  # The size of the memory.
    unroll: Count = 8  # Steps in a sequence.
    burn_in: Whole = 2  # Earlier steps that refresh a sequence's memory, and are not learned from.
    alpha: NonNegative = 0.5  # How strongly priorities count. 0 is uniform replay.

    presets: ClassVar = DQN_PRESETS.plus(hidden=(128, 128), layer_norm=False, burn_in=4)


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nn.Linear(cfg.memory, run.action_count)
    net = nets.Recurrent(encoder, cfg.memory, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    selector = actions.EpsilonGreedyActionSelector(epsilon(0))
    policy = agent.RecurrentAgent(net, agent.DQNAgent(head, selector))
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.SequenceSource(
        envs,
        player,
        cfg.gamma,
        cfg.unroll,
        burn_in=cfg.burn_in,
        steps_count=cfg.n_steps,
        env_seed=run.env_seed,
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, max(cfg.replay_size // cfg.unroll, 1), cfg.alpha, storage=run.storage()
    )
    batches = replay.BatchStream(  # The settings count steps, and a record here is a sequence.
        buffer,
        math.ceil(cfg.batch_size / cfg.unroll),
        warmup=cfg.warmup // cfg.unroll,
        steps_per_update=cfg.steps_per_update / cfg.unroll,
        updates_per_collect=cfg.updates_per_collect,
        device=run.device,
    )

    run.standardize(net, target)  # So that the env's units do not matter.
    for batch in run.loop(batches, source, net, target=target, optimizer=optimizer):
        steps = net.unroll(batch)  # From here on it is DQN, with memories as states.
        with torch.no_grad():
            next_q = target.target_model.head(target.target_model.unroll(batch).next_states)
            targets = losses.q_target(steps.rewards, steps.discounts, next_q)
        errors = losses.td_error(head(steps.states), steps.actions, targets)
        loss = (steps.weights * losses.huber(errors)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        priorities = losses.sequence_priority(errors, batch.extras["mask"])
        buffer.update_priorities(batch.indices, priorities)
        if run.updates % cfg.target_period == 0:
            target.sync()
        selector.epsilon = epsilon(source.env_steps)
        run.log(loss=loss, epsilon=selector.epsilon)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
