"""Soft actor-critic, or SAC (Haarnoja et al. 2018).

DDPG with a policy that is random and is paid for being so: its entropy counts as reward, at an
exchange rate called the temperature, which is learned to hold the entropy at a target. Two critics
are trained and the lower is believed, since the actor seeks out their errors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import agent, experience, ignite, losses, nets
from ptan2.run import Count, Fraction, Positive, ReplayConfig, ReplayRun


@dataclass
class Config(ReplayConfig):
    env: str = "Pendulum-v1"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    lr: Positive = 0.002
    """Adam's learning rate."""
    batch_size: Count = 128
    """Records in an update."""
    steps_per_update: Positive = 1.0
    """Env steps per update."""
    tau: Fraction = 0.01
    """The share of each critic that is blended into its target at each update."""


def main(run: ReplayRun[Config]) -> None:
    cfg = run.config
    space = run.require_continuous()
    encoder = run.make_encoder()
    actor = nn.Sequential(
        encoder, nets.SquashedPolicy(encoder.out_features, space.low, space.high)
    ).to(run.device)
    critics = nn.ModuleList([run.make_critic(), run.make_critic()])
    target = agent.TargetNet(critics)
    log_temperature = torch.zeros((), device=run.device, requires_grad=True)
    # -1 for each number in an action, if its bounds were ±1.
    target_entropy = float(np.sum(np.log((space.high - space.low) / 2) - 1))
    actor_weights = [*actor.parameters(), log_temperature]
    actor_optimizer = torch.optim.Adam(actor_weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critics.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    player = agent.RandomWarmup(
        agent.DistributionAgent(actor, run.device), space, cfg.warmup, cfg.warmup_hold
    )
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())

    def try_out(states: Any, judges: nn.ModuleList) -> tuple[Tensor, Tensor]:
        """Draw an action for each state, and return its lower Q-value and its log-probability."""
        policy = actor(states)
        drawn = policy.rsample()
        return torch.minimum(*(judge((states, drawn)) for judge in judges)), policy.log_prob(drawn)

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            temperature = log_temperature.exp()
            next_q, next_log_probs = try_out(batch.next_states, target.target_model)
            targets = losses.sac_target(
                batch.rewards, batch.discounts, next_q, next_log_probs, temperature
            )
        values = torch.stack([critic((batch.states, batch.actions)) for critic in critics])
        loss = losses.squared(targets - values).mean()
        critic_optimizer.zero_grad()
        loss.backward()
        critic_optimizer.step()

        q, log_probs = try_out(batch.states, critics)
        actor_losses = losses.sac_policy_loss(q, log_probs, temperature)
        temperature_losses = losses.temperature_loss(log_temperature, log_probs, target_entropy)
        actor_optimizer.zero_grad()
        (actor_losses + temperature_losses).mean().backward(inputs=actor_weights)
        actor_optimizer.step()
        return {"loss": loss.detach(), "temperature": temperature}

    engine = Engine(update)
    ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    parts = dict(
        critics=critics,
        target=target,
        temperature={"log": log_temperature},
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
    )
    run.train(engine, run.make_batches(buffer), source, actor, **parts)


if __name__ == "__main__":
    with ReplayRun.from_flags(Config, __doc__) as run:
        main(run)
