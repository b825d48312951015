"""Munchausen IQN (Vieillard et al. 2020).

The two ideas together: the policy comes from the mean over other fractions, and its bonus and
entropy move every quantile.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import actions, agent, experience, losses, nets, replay, schedules
from ptan2.presets import DQN_PRESETS
from ptan2.run import Count, Fraction, NonNegative, Positive, QConfig, QWatch, Run, Whole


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
    quantiles: Count = 8  # Fractions τ that are drawn for each state.
    choice_quantiles: Whole = 32  # Other fractions, to choose the next action by. 0 reuses those.
    temperature: NonNegative = 0.03  # What entropy is worth. At 0 the target is DQN's.
    munchausen: Fraction = 0.9  # The share of temperature · log π(action) added to the reward.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nn.Linear(encoder.out_features, run.action_count)
    net = nets.ImplicitQuantiles(encoder, encoder.out_features, head, cfg.quantiles).to(run.device)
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
            q = target.target_model(batch.states)
            bonuses = losses.munchausen_bonus(q, batch.actions, cfg.temperature, cfg.munchausen)
            next_quantiles, next_q = target.target_model.quantiles_and_q(
                batch.next_states, cfg.choice_quantiles
            )
            targets = losses.soft_quantile_target(
                batch.rewards + bonuses,
                batch.discounts,
                next_quantiles,
                cfg.temperature,
                next_q=next_q,
            )
        quantiles, fractions = net.quantiles(batch.states)
        loss = losses.quantile_loss(quantiles, fractions, batch.actions, targets).mean()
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
