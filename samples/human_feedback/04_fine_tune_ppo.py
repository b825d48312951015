"""Step 4: fine-tune the agent with PPO, on the env's reward plus the learned one.

The method is unchanged: the learned reward is a `shaper` of the source. With no flags, the three
steps before this one are run first, with a scripted labeller in a person's place.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from feedback.run import FineTuneConfig, FineTuneRun
from ignite.engine import Engine

from ptan2 import agent, experience, losses, optim, returns
from ptan2.run import Count, NonNegative, Positive


@dataclass
class Config(FineTuneConfig):
    lr: Positive = 0.001
    """Adam's learning rate."""
    rollout: Count = 256
    """Steps of each env between updates."""
    epochs: Count = 4
    """Passes over each rollout."""
    batch_size: Count = 256
    """Records in an update."""
    clip: Positive = 0.2
    """The share by which an action's probability may move before the loss stops rewarding it."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's loss."""
    grad_clip: Positive = 0.5
    """The longest that a gradient may be."""


def main(run: FineTuneRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor_critic()
    weights = list(net.parameters())
    optimizer = torch.optim.Adam(weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)

    def with_feedback(states: Any, actions: Any, rewards: np.ndarray, reached: Any) -> np.ndarray:
        return np.asarray(rewards + cfg.weight * run.reward.bonus(states, actions))

    source = experience.RolloutSource(
        run.make_envs(),
        player,
        cfg.gamma,
        cfg.rollout,
        env_seed=run.env_seed,
        device=run.device,
        shaper=with_feedback,
    )

    def update(engine: Engine, rollout: experience.Rollout) -> torch.Tensor:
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
                optimizer.zero_grad()
                loss.backward()
                optim.clip_gradient(weights, cfg.grad_clip)
                optimizer.step()
        net.track_states(steps.states)
        return loss.detach()

    run.train(Engine(update), source, source, net, optimizer=optimizer, reward=run.reward)


if __name__ == "__main__":
    with FineTuneRun.from_flags(Config, __doc__) as run:
        main(run)
