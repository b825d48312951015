"""The cross-entropy method, mended for a reward that is rare.

Batches are larger, so that some hold a success. An episode's score is discounted, so that successes
differ. It must beat the bound and not just reach it, which keeps failures out. And the elite are
remembered for later batches. On slippery ice a short episode is mostly a lucky one, which is why
this stays below value iteration.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from ignite.engine import Engine

from ptan2 import agent, experience, returns
from ptan2.run import Count, Fraction, NetConfig, NetRun, Positive


@dataclass
class Config(NetConfig):
    env: str = "FrozenLake-v1"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    steps: Count = 1500000
    """The budget in env steps, over all envs."""
    n_envs: Count = 16
    """Envs that are played side by side."""
    hidden: tuple[int, ...] = (128,)
    """The sizes of the fully connected layers."""
    gamma: Fraction = 0.95
    """The discount per step."""
    lr: Positive = 0.01
    """Adam's learning rate."""
    episodes: Count = 100
    """Episodes in a batch."""
    elite: Fraction = 0.7
    """At most this share of them, and of the remembered ones, is imitated."""
    max_elite: Count = 100
    """Elite episodes to remember."""

    presets: ClassVar = {"FrozenLake-v1": dict(pass_mark=0.4, pass_margin=0.06, eval_every=25_000)}


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_policy()
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.EpisodeSource(
        run.make_envs(), player, cfg.gamma, cfg.episodes, env_seed=run.env_seed
    )
    memory: dict[str, list[tuple[float, experience.Rollout]]] = {"elite": []}

    def score(episode: experience.Rollout) -> float:
        return returns.discounted(episode.rewards, episode.discounts, episode.ended)[0].item()

    def update(engine: Engine, episodes: list[experience.Rollout]) -> dict[str, Any]:
        known = memory["elite"] + [(score(episode), episode) for episode in episodes]
        bound = np.quantile([value for value, _ in known], 1 - cfg.elite)
        memory["elite"] = [pair for pair in known if pair[0] > bound][-cfg.max_elite :]
        if not memory["elite"]:
            return {"bound": bound}
        elite = experience.Rollout.join([episode for _, episode in memory["elite"]]).to(run.device)
        loss = -net(elite.states).log_prob(elite.actions).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.detach(), "bound": bound}

    run.train(Engine(update), source, source, net, optimizer=optimizer, memory=memory)


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
