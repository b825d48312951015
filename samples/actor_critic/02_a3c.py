"""Asynchronous advantage actor-critic, or A3C (Mnih et al. 2016).

A2C, where each worker process plays envs of its own and works out its own gradient. This process
only applies them. The others play on while one's gradient is applied, so each gradient is of
weights that are a little out of date. Here they report in turn, so that a seed fixes the run.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor

from ptan2 import agent, distributed, experience, losses, nets, optim, returns
from ptan2.run import Count, NonNegative, OnPolicyConfig, OnPolicyRun, Positive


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
    workers: Count = 2
    """Worker processes."""
    normalize_states: bool = False
    """Off, as each worker would keep statistics of its own."""
    normalize_rewards: bool = False
    """Off, as each worker would keep statistics of its own."""

    unused: ClassVar = "normalize_states normalize_rewards"
    presets: ClassVar = {
        "CartPole-v1": dict(pass_mark=450.0, pass_margin=40),
        "atari": dict(lr=1e-3, adam_eps=1e-6, rollout=8, lam=0.9),
    }


def main(run: OnPolicyRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor_critic()
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    make_envs = run.make_envs

    # These two run in the workers, each on its own copy of the net.
    def make_source(local: nets.ActorCritic, seed: int) -> experience.RolloutSource:
        player = agent.DistributionAgent(local)
        return experience.RolloutSource(make_envs(), player, cfg.gamma, cfg.rollout, env_seed=seed)

    def loss_of(local: nets.ActorCritic, rollout: experience.Rollout) -> Tensor:
        steps = returns.estimate(rollout, local.value, cfg.lam)
        policy, values = local.both(steps.states)
        log_probs = policy.log_prob(steps.actions)
        policy_loss = losses.policy_gradient(log_probs, steps.advantages).mean()
        value_loss = losses.squared(steps.returns - values).mean()
        entropy = losses.entropy(policy).mean()
        return policy_loss + cfg.value_weight * value_loss - cfg.entropy * entropy

    source = distributed.GradientSource(make_source, net, loss_of, cfg.workers, seed=run.env_seed)

    def update(engine: Engine, loss: float) -> float:
        optim.clip_gradient(net.parameters(), cfg.grad_clip)  # The source has set the gradients.
        optimizer.step()
        return loss

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with OnPolicyRun.from_flags(Config, __doc__) as run:
        main(run)
