"""A genetic algorithm (Such et al. 2017).

Keep a population of nets, and score each by an episode. The best survives unchanged. The rest are
replaced by noisy copies of the best few. Nothing is averaged, and there is no crossover.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ptan2 import distributed
from ptan2.run import BlackBoxConfig, Count, NetRun


@dataclass
class Config(BlackBoxConfig):
    population: Count = 32
    """Nets in a generation."""
    parents: Count = 6
    """How many of the best have children."""

    unused: ClassVar = "gamma n_envs lr adam_eps"


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor()
    make_env = functools.partial(run.make_envs, count=1)
    trials = distributed.Trials(make_env, net, max_steps=cfg.trial_steps, env_seed=run.env_seed)
    first = parameters_to_vector(net.parameters()).detach().cpu()
    population = first + cfg.sigma * torch.randn(cfg.population, len(first))

    def update(engine: Engine, generation: int) -> dict[str, Tensor]:
        scores = trials.scores(population)
        parents = population[scores.argsort(descending=True, stable=True)[: cfg.parents]]
        vector_to_parameters(parents[0].to(run.device), net.parameters())
        children = parents[torch.randint(len(parents), (cfg.population - 1,))]
        population[0], population[1:] = (
            parents[0],
            children + cfg.sigma * torch.randn_like(children),
        )
        return {"mean_score": scores.mean(), "best_score": scores.max()}

    run.train(Engine(update), itertools.count(), trials, net, population={"weights": population})


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
