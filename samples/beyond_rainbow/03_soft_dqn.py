"""Soft-DQN (Haarnoja et al. 2017, as in Vieillard et al. 2020).

Entropy counts as reward. The best policy is then softmax(Q / temperature), and the target's max
over actions becomes a smooth one. The agent still explores by ε.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import actions, agent, experience, losses, replay, schedules
from ptan2.presets import DQN_PRESETS
from ptan2.run import Count, Fraction, NonNegative, Positive, QConfig, QWatch, Run


@dataclass
class Config(QConfig):
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.02  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 10_000  # Env steps over which that share falls.
    temperature: NonNegative = 0.03  # What entropy is worth. At 0 the target is DQN's.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nn.Linear(encoder.out_features, run.action_count)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    selector = actions.EpsilonGreedyActionSelector(epsilon(0))
    policy = agent.DQNAgent(net, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)
    QWatch(run, net).attach(run.engine)

    run.standardize(net, target)  # So that the env's units do not matter.
    for batch in run.loop(batches, source, net, target=target, optimizer=optimizer):
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            targets = losses.soft_q_target(batch.rewards, batch.discounts, next_q, cfg.temperature)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = losses.huber(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if run.updates % cfg.target_period == 0:
            target.sync()
        selector.epsilon = epsilon(source.env_steps)
        run.log(loss=loss, epsilon=selector.epsilon)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
