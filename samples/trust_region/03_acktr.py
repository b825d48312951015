"""Actor-critic using a Kronecker-factored trust region, or ACKTR (Wu et al. 2017).

A2C with the natural gradient. TRPO solves for that anew at each step. K-FAC keeps a running
approximation of the Fisher matrix that is cheap to invert, so rollouts can be short. The critic
joins in as a Gaussian of unit variance around its value.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor

from ptan2 import agent, experience, losses, optim, returns
from ptan2.run import Count, NonNegative, OnPolicyConfig, OnPolicyRun, Positive


@dataclass
class Config(OnPolicyConfig):
    env: str = "InvertedPendulum-v5"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    lr: Positive = 0.25
    """The longest step, as a multiple of the natural gradient."""
    rollout: Count = 32
    """Steps of each env between updates."""
    max_kl: Positive = 0.002
    """The divergence that K-FAC predicts for a step."""
    damping: Positive = 0.03
    """Added to the Fisher matrix's diagonal."""
    period: Count = 1
    """Updates between new inverses of its factors."""
    entropy: NonNegative = 0.001
    """The weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's loss."""

    unused: ClassVar = "adam_eps"
    presets: ClassVar = {"atari": dict(pixels="conv", period=20)}


def main(run: OnPolicyRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor_critic()
    optimizer = optim.KFAC(net, cfg.lr, cfg.max_kl, cfg.damping, period=cfg.period)
    player = agent.DistributionAgent(net, run.device)
    source = experience.RolloutSource(
        run.make_envs(), player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)

        def log_likelihoods() -> Tensor:
            policy, values = net.both(steps.states)
            drawn_values = values.detach() + torch.randn_like(values)
            return policy.log_prob(policy.sample()) - losses.squared(drawn_values - values) / 2

        optimizer.observe(log_likelihoods)
        policy, values = net.both(steps.states)
        log_probs = policy.log_prob(steps.actions)
        policy_loss = losses.policy_gradient(log_probs, steps.advantages).mean()
        value_loss = losses.squared(steps.returns - values).mean()
        entropy = losses.entropy(policy).mean()
        loss = policy_loss + cfg.value_weight * value_loss - cfg.entropy * entropy
        optimizer.zero_grad()
        loss.backward()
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
