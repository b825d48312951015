"""Policy gradient on n-step returns, with an entropy bonus.

Rewards far ahead are discounted to little, so n of them can stand for the return, and learning need
not wait for an episode's end. The baseline is the batch's mean, and its spread sets the scale. The
bonus keeps the policy from growing certain too soon.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor

from ptan2 import agent, experience, losses, returns
from ptan2.run import Count, NetConfig, NetRun, NonNegative, Positive


@dataclass
class Config(NetConfig):
    steps: Count = 500000
    """The budget in env steps, over all envs."""
    n_envs: Count = 8
    """Envs that are played side by side."""
    hidden: tuple[int, ...] = (128,)
    """The sizes of the fully connected layers."""
    lr: Positive = 0.003
    """Adam's learning rate."""
    n_steps: Count = 50
    """Rewards in a return."""
    batch_size: Count = 256
    """Records in an update."""
    entropy: NonNegative = 0.01
    """The weight of the entropy bonus."""

    presets: ClassVar = {"CartPole-v1": dict(pass_mark=450.0, pass_margin=40)}


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_policy()
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )

    def batches() -> Iterator[experience.Batch]:
        while True:
            records = list(itertools.islice(source, cfg.batch_size))
            yield experience.Batch.from_records(records, run.device)

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Tensor]:
        policy = net(batch.states)
        advantages = returns.standardize(batch.rewards)
        entropy = losses.entropy(policy).mean()
        loss = losses.policy_gradient(policy.log_prob(batch.actions), advantages).mean()
        loss = loss - cfg.entropy * entropy
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.detach(), "entropy": entropy.detach()}

    run.train(Engine(update), batches(), source, net, optimizer=optimizer)


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
