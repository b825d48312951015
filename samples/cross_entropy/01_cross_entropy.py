"""The cross-entropy method (Rubinstein 1999).

Play a batch of episodes, keep the best few, and train the policy to do what was done in them.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, experience, nets
from ptan2.presets import Presets, book_preset
from ptan2.run import Count, Fraction, InputOptions, NetOptions, Positive, Run, RunConfig


@dataclass
class Config(InputOptions, NetOptions, RunConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    steps: Count = 500_000  # The budget in env steps, over all envs.
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128,)  # The sizes of the dense layers.
    lr: Positive = 1e-3  # Adam's learning rate.
    episodes: Count = 8  # Episodes in a batch.
    elite: Fraction = 0.3  # The share of them to imitate.

    presets: ClassVar = Presets({"CartPole-v1": dict(pass_margin=20)})
    named_presets: ClassVar = book_preset("cross_entropy/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    # Scores are plain sums, so γ is 1.
    envs = run.make_envs()
    source = experience.EpisodeSource(
        envs, player, 1.0, cfg.episodes, env_seed=run.env_seed, device=run.device
    )

    # The loop yields each item of the first `source`. Between two of them it evaluates, logs, saves
    # and stops, by the steps and episodes that the second has counted.
    for episodes in run.loop(source, source, net, optimizer=optimizer):
        scores = torch.stack([episode.rewards.sum() for episode in episodes])
        bound = scores.quantile(1 - cfg.elite)
        elite = experience.Rollout.join(
            [e for e, score in zip(episodes, scores, strict=True) if score >= bound]
        )
        nets.track_inputs(net, elite.states)  # So that the observations' units do not matter.
        loss = -net(elite.states).log_prob(elite.actions).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss, bound=bound)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
