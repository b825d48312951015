"""QR-DQN (Dabney et al. 2018a). Each script in this folder is rainbow/01_dqn_basic.py plus an idea.

C51 fixes the returns and learns their probabilities. This fixes the probabilities and learns the
returns, as quantiles, so it needs no range for them and no projection.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules
from ptan2.run import Count, DQNConfig, DQNRun, Fraction


@dataclass
class Config(DQNConfig):
    eps_final: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 20_000
    """Env steps over which it falls."""
    quantiles: Count = 16
    """Quantiles for each action."""


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nn.Linear(encoder.out_features, run.action_count * cfg.quantiles)
    net = nets.Quantiles(nn.Sequential(encoder, head), cfg.quantiles).to(run.device)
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
            next_quantiles, _ = target.target_model.quantiles(batch.next_states)
            targets = losses.quantile_target(batch.rewards, batch.discounts, next_quantiles)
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
