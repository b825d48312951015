"""Evolution strategies (Salimans et al. 2017).

No gradient flows through the net. Add noise to the weights, play an episode with each result, and
move towards the noise that scored well. Each noise is also tried negated, which cancels much of the
luck, and scores count only by their rank.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from ptan2 import distributed, optim
from ptan2.run import BlackBoxConfig, Count, NetRun, Positive


@dataclass
class Config(BlackBoxConfig):
    pairs: Count = 16
    """Noise vectors in a generation. Each is tried in both directions."""
    lr: Positive = 0.03
    """Adam's learning rate."""

    unused: ClassVar = "gamma n_envs"


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor()
    make_env = functools.partial(run.make_envs, count=1)
    trials = distributed.Trials(make_env, net, max_steps=cfg.trial_steps, env_seed=run.env_seed)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    def update(engine: Engine, generation: int) -> dict[str, Tensor]:
        weights = parameters_to_vector(net.parameters()).detach().cpu()
        noises = torch.randn(cfg.pairs, len(weights))
        noises = torch.cat([noises, -noises])
        scores = trials.scores(weights + cfg.sigma * noises)
        gradient = optim.evolution_gradient(noises, optim.centred_ranks(scores), cfg.sigma)
        optim.set_gradient(net.parameters(), -gradient)  # An optimizer goes downhill.
        optimizer.step()
        return {"mean_score": scores.mean(), "best_score": scores.max()}

    run.train(Engine(update), itertools.count(), trials, net, optimizer=optimizer)


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
