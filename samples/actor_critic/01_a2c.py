"""Advantage actor-critic, or A2C (Mnih et al. 2016).

A critic learns each state's value. It serves as the baseline, and stands in for the rewards beyond
a short rollout. Replay is not allowed, as the gradient must be of the current policy, so many envs
side by side give the variety that a buffer gave.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from ignite.engine import Engine

from ptan2 import agent, experience, losses, optim, returns
from ptan2.run import NonNegative, OnPolicyConfig, OnPolicyRun, Positive


@dataclass
class Config(OnPolicyConfig):
    lr: Positive = 0.002
    """Adam's learning rate."""
    entropy: NonNegative = 0.01
    """The weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's loss."""
    grad_clip: Positive = 0.5
    """The longest that a gradient may be."""

    presets: ClassVar = {
        "CartPole-v1": dict(pass_mark=450.0, pass_margin=40),
        "atari": dict(lr=1e-3, adam_eps=1e-6, rollout=8, lam=0.9),
    }


def main(run: OnPolicyRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor_critic()
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.RolloutSource(
        run.make_envs(), player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        policy, values = net.both(steps.states)
        log_probs = policy.log_prob(steps.actions)
        policy_loss = losses.policy_gradient(log_probs, steps.advantages).mean()
        value_loss = losses.squared(steps.returns - values).mean()
        entropy = losses.entropy(policy).mean()
        loss = policy_loss + cfg.value_weight * value_loss - cfg.entropy * entropy
        optimizer.zero_grad()
        loss.backward()
        optim.clip_gradient(net.parameters(), cfg.grad_clip)
        optimizer.step()
        net.track_states(steps.states)
        return {
            "loss": loss.detach(),
            "value_loss": value_loss.detach(),
            "entropy": entropy.detach(),
        }

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with OnPolicyRun.from_flags(Config, __doc__) as run:
        main(run)
