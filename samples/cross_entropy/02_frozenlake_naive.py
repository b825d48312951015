"""The cross-entropy method, unchanged, on FrozenLake. It fails, and that is the lesson.

An episode scores 1 at the goal and otherwise 0, and random play gets there about once in seventy.
So the bound for the elite is 0, every episode is elite, and the policy imitates its own failures.
Watch `train/bound` in TensorBoard.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor

from ptan2 import agent, experience
from ptan2.run import Count, Fraction, NetConfig, NetRun, Positive


@dataclass
class Config(NetConfig):
    env: str = "FrozenLake-v1"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    steps: Count = 100000
    """The budget in env steps, over all envs."""
    n_envs: Count = 4
    """Envs that are played side by side."""
    hidden: tuple[int, ...] = (128,)
    """The sizes of the fully connected layers."""
    lr: Positive = 0.01
    """Adam's learning rate."""
    episodes: Count = 32
    """Episodes in a batch."""
    elite: Fraction = 0.3
    """The share of them to imitate."""

    unused: ClassVar = "gamma"


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_policy()
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.EpisodeSource(
        run.make_envs(), player, 1.0, cfg.episodes, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, episodes: list[experience.Rollout]) -> dict[str, Tensor]:
        scores = torch.stack([episode.rewards.sum() for episode in episodes])
        bound = scores.quantile(1 - cfg.elite)
        elite = experience.Rollout.join(
            [e for e, score in zip(episodes, scores, strict=True) if score >= bound]
        )
        loss = -net(elite.states).log_prob(elite.actions).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.detach(), "bound": bound}

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
