"""Proximal policy optimization, or PPO (Schulman et al. 2017).

Learn from each rollout many times over. That is safe while the policy stays near the one that
played, so the loss stops rewarding a change in an action's probability beyond a fixed share.
"""

from dataclasses import dataclass
from typing import Any

import torch
from ignite.engine import Engine

from ptan2 import agent, experience, losses, optim, returns
from ptan2.run import Count, NonNegative, OnPolicyConfig, OnPolicyRun, Positive


@dataclass
class Config(OnPolicyConfig):
    env: str = "InvertedPendulum-v5"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    lr: Positive = 0.0003
    """Adam's learning rate."""
    rollout: Count = 256
    """Steps of each env between updates."""
    epochs: Count = 10
    """Passes over each rollout."""
    batch_size: Count = 64
    """Records in an update."""
    clip: Positive = 0.2
    """The share by which an action's probability may move before the loss stops rewarding it."""
    entropy: NonNegative = 0.0
    """The weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's loss."""
    grad_clip: Positive = 0.5
    """The longest that a gradient may be."""


def main(run: OnPolicyRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor_critic()
    weights = list(net.parameters())
    optimizer = torch.optim.Adam(weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.RolloutSource(
        run.make_envs(), player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        with torch.no_grad():
            steps.extras["log_probs"] = net(steps.states).log_prob(steps.actions)
        steps.advantages = returns.standardize(steps.advantages)
        for _ in range(cfg.epochs):
            for batch in steps.minibatches(cfg.batch_size):
                policy, values = net.both(batch.states)
                new, old = policy.log_prob(batch.actions), batch.extras["log_probs"]
                policy_losses = losses.ppo_clip(new, old, batch.advantages, cfg.clip)
                value_losses = losses.squared(batch.returns - values)
                loss = (policy_losses + cfg.value_weight * value_losses).mean()
                if cfg.entropy:
                    loss = loss - cfg.entropy * losses.entropy(policy).mean()
                optimizer.zero_grad()
                loss.backward()
                optim.clip_gradient(weights, cfg.grad_clip)
                optimizer.step()
        net.track_states(steps.states)
        return {
            "loss": loss.detach(),
            "value_loss": value_losses.detach().mean(),
            "entropy": losses.entropy(policy).detach().mean(),
        }

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with OnPolicyRun.from_flags(Config, __doc__) as run:
        main(run)
