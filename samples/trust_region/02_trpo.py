"""Trust region policy optimization, or TRPO (Schulman et al. 2015).

Measure a step by how far it moves the policy, as a KL divergence, and not by how far it moves the
weights. Take one step for each rollout, the best within a fixed divergence. The critic learns by
plain regression.
"""

from dataclasses import dataclass
from typing import Any

import torch
from ignite.engine import Engine
from torch import Tensor
from torch.distributions import kl_divergence

from ptan2 import agent, experience, losses, optim, returns
from ptan2.errors import InputError
from ptan2.run import Count, OnPolicyConfig, OnPolicyRun, Positive


@dataclass
class Config(OnPolicyConfig):
    env: str = "InvertedPendulum-v5"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    lr: Positive = 0.001
    """The critic's learning rate."""
    rollout: Count = 256
    """Steps of each env between updates."""
    max_kl: Positive = 0.01
    """The divergence of a step."""
    damping: Positive = 0.1
    """Added to the Fisher matrix's diagonal."""
    epochs: Count = 5
    """The critic's passes over each rollout."""
    batch_size: Count = 128
    """Records in an update."""


def main(run: OnPolicyRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor_critic()
    if list(net.shared.parameters()):
        raise InputError("TRPO's actor and critic cannot share an encoder, so it takes no images.")
    optimizer = torch.optim.Adam(net.critic.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.RolloutSource(
        run.make_envs(), player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        advantages = returns.standardize(steps.advantages)
        with torch.no_grad():
            old_policy = net(steps.states)
            old_log_probs = old_policy.log_prob(steps.actions)

        def measure() -> tuple[Tensor, Tensor]:
            policy = net(steps.states)
            loss = losses.surrogate(policy.log_prob(steps.actions), old_log_probs, advantages)
            return loss.mean(), kl_divergence(old_policy, policy).mean()

        kl = optim.trust_region_step(net.actor.parameters(), measure, cfg.max_kl, cfg.damping)
        for _ in range(cfg.epochs):
            for batch in steps.minibatches(cfg.batch_size):
                loss = losses.squared(batch.returns - net.value(batch.states)).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        net.track_states(steps.states)
        return {"loss": loss.detach(), "kl": kl}

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with OnPolicyRun.from_flags(Config, __doc__) as run:
        main(run)
