"""Categorical DQN, or C51 (Bellemare et al. 2017).

Predict each action's whole distribution of returns, on a fixed grid. The Bellman update shifts
and shrinks the next state's distribution, and the loss is the divergence from that.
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
    atoms: Count = 51
    """Returns in the support."""
    v_min: float | None = None
    """The lowest of them. By default, from γ and the rewards of some random play."""
    v_max: float | None = None
    """The highest of them."""


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nn.Linear(encoder.out_features, run.action_count * cfg.atoms)
    v_min, v_max = run.support(cfg.v_min, cfg.v_max)
    net = nets.Categorical(nn.Sequential(encoder, head), cfg.atoms, v_min, v_max).to(run.device)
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
            next_logits = target.target_model.logits(batch.next_states)
            targets = losses.categorical_target(
                batch.rewards, batch.discounts, next_logits, net.support
            )
        divergences = losses.categorical_loss(net.logits(batch.states), batch.actions, targets)
        loss = divergences.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    ignite.SupportWatch(net).attach(engine)
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
