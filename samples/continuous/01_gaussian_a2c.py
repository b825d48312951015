"""A2C for continuous actions.

The policy is a Gaussian: the net gives its mean, and its spread is learned too, so exploration
fades by itself. The loss is the same as ever, since it needs only a log-probability. The env gets
each draw clipped to its bounds, and the loss gets the draw.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from ignite.engine import Engine

from ptan2 import agent, experience, losses, nets, optim, returns
from ptan2.run import NonNegative, OnPolicyConfig, OnPolicyRun, Positive


@dataclass
class Config(OnPolicyConfig):
    env: str = "InvertedPendulum-v5"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    lr: Positive = 0.002
    """Adam's learning rate."""
    entropy: NonNegative = 0.001
    """The weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's loss."""
    grad_clip: Positive = 0.5
    """The longest that a gradient may be."""

    presets: ClassVar = {"InvertedPendulum-v5": dict(pass_mark=900.0, pass_margin=90)}


def main(run: OnPolicyRun[Config]) -> None:
    cfg = run.config
    space = run.require_continuous(bounded=False)
    net = run.make_actor_critic(
        lambda features: nets.GaussianPolicy(features, space.low, space.high, cfg.std)
    )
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
