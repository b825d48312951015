"""The cross-entropy method, mended for a reward that is rare.

Batches are larger, so that some hold a success. An episode's score is discounted, so that successes
differ. It must beat the bound and not just reach it, which keeps failures out. And the elite are
remembered for later batches. On slippery ice a short episode is mostly a lucky one, which is why
this stays below value iteration.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from ptan2 import agent, experience, nets, returns
from ptan2.presets import Presets, book_preset
from ptan2.run import Count, Fraction, NetOptions, Positive, Run, RunConfig


@dataclass
class Config(NetOptions, RunConfig):
    env: str = "FrozenLake-v1"  # A Gymnasium id or module:Id.
    steps: Count = 1_500_000  # The budget in env steps, over all envs.
    n_envs: Count = 16  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128,)  # The sizes of the dense layers.
    gamma: Fraction = 0.95  # The discount per step.
    lr: Positive = 0.01  # Adam's learning rate.
    episodes: Count = 100  # Episodes in a batch.
    elite: Fraction = 0.7  # At most this share of them, and of the remembered ones, is imitated.
    max_elite: Count = 100  # Elite episodes to remember.

    presets: ClassVar = Presets(
        {"FrozenLake-v1": dict(pass_mark=0.4, pass_margin=0.06, eval_every=25_000)}
    )
    named_presets: ClassVar = book_preset("cross_entropy/03")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.EpisodeSource(envs, player, cfg.gamma, cfg.episodes, env_seed=run.env_seed)
    memory: dict[str, list[tuple[float, experience.Rollout]]] = {"elite": []}

    def score(episode: experience.Rollout) -> float:
        return returns.discounted(episode.rewards, episode.discounts, episode.ended)[0].item()

    for episodes in run.loop(source, source, net, optimizer=optimizer, memory=memory):
        known = memory["elite"] + [(score(episode), episode) for episode in episodes]
        bound = np.quantile([value for value, _ in known], 1 - cfg.elite)
        memory["elite"] = [pair for pair in known if pair[0] > bound][-cfg.max_elite :]
        run.log(bound=bound)
        if not memory["elite"]:
            continue
        elite = experience.Rollout.join([episode for _, episode in memory["elite"]]).to(run.device)
        loss = -net(elite.states).log_prob(elite.actions).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
