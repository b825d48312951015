"""REINFORCE (Williams 1992).

Play whole episodes, and make each action likelier in proportion to the discounted return that
followed it. The policy is learned directly: there are no values, no ε and no replay.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor

from ptan2 import agent, experience, losses, returns
from ptan2.run import Count, NetConfig, NetRun, Positive


@dataclass
class Config(NetConfig):
    steps: Count = 500000
    """The budget in env steps, over all envs."""
    hidden: tuple[int, ...] = (128,)
    """The sizes of the fully connected layers."""
    lr: Positive = 0.01
    """Adam's learning rate."""
    episodes: Count = 4
    """Episodes in a batch."""

    presets: ClassVar = {"CartPole-v1": dict(pass_mark=450.0, pass_margin=40)}


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_policy()
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.EpisodeSource(
        run.make_envs(), player, cfg.gamma, cfg.episodes, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, episodes: list[experience.Rollout]) -> Tensor:
        steps = experience.Rollout.join(episodes)
        gains = returns.discounted(steps.rewards, steps.discounts, steps.ended)
        log_probs = net(steps.states).log_prob(steps.actions)
        loss = losses.policy_gradient(log_probs, gains).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
