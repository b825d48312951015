"""Munchausen IQN (Vieillard et al. 2020).

The two ideas together: the policy comes from the quantiles' means, and its bonus and entropy
move every quantile.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules
from ptan2.run import Count, DQNConfig, DQNRun, Fraction, NonNegative


@dataclass
class Config(DQNConfig):
    eps_final: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 20_000
    """Env steps over which it falls."""
    quantiles: Count = 8
    """Fractions that are drawn for each state."""
    temperature: NonNegative = 0.03
    """What entropy is worth. At 0 the target is DQN's."""
    munchausen: Fraction = 0.9
    """The share of temperature · log π(action) that is added to the reward."""


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nn.Linear(encoder.out_features, run.action_count)
    net = nets.ImplicitQuantiles(encoder, encoder.out_features, head, cfg.quantiles).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())
    batches = run.make_batches(buffer)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            q = target.target_model(batch.states)
            bonuses = losses.munchausen_bonus(q, batch.actions, cfg.temperature, cfg.munchausen)
            next_quantiles, _ = target.target_model.quantiles(batch.next_states)
            targets = losses.soft_quantile_target(
                batch.rewards + bonuses, batch.discounts, next_quantiles, cfg.temperature
            )
        quantiles, fractions = net.quantiles(batch.states)
        loss = losses.quantile_loss(quantiles, fractions, batch.actions, targets).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
