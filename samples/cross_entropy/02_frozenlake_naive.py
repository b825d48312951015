"""The same cross-entropy method on FrozenLake. It fails, and that is the lesson.

An episode scores 1 at the goal and otherwise 0, and random play gets there about once in seventy.
So the bound for the elite is 0, every episode is elite, and the policy imitates its own failures.
Watch `train/bound` in TensorBoard.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, experience, nets
from ptan2.presets import EVALUATION_PRESETS, book_preset
from ptan2.run import Count, Fraction, NetOptions, Positive, Run, RunConfig


@dataclass
class Config(NetOptions, RunConfig):
    env: str = "FrozenLake-v1"  # A Gymnasium id or module:Id.
    steps: Count = 100_000  # The budget in env steps, over all envs.
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128,)  # The sizes of the dense layers.
    lr: Positive = 0.01  # Adam's learning rate.
    episodes: Count = 32  # Episodes in a batch.
    elite: Fraction = 0.3  # The share of them to imitate.

    presets: ClassVar = EVALUATION_PRESETS  # How often each env is evaluated, and on how much.
    named_presets: ClassVar = book_preset("cross_entropy/02")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.EpisodeSource(
        envs, player, 1.0, cfg.episodes, env_seed=run.env_seed, device=run.device
    )

    for episodes in run.loop(source, source, net, optimizer=optimizer):
        scores = torch.stack([episode.rewards.sum() for episode in episodes])
        bound = scores.quantile(1 - cfg.elite)
        elite = experience.Rollout.join(
            [e for e, score in zip(episodes, scores, strict=True) if score >= bound]
        )
        loss = -net(elite.states).log_prob(elite.actions).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss, bound=bound)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
