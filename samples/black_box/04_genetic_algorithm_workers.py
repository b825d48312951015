"""A genetic algorithm over worker processes.

A net is its history: the first weights, plus the noise of one seed for each mutation in its line.
So the population is lists of seeds, however large the net, and workers rebuild the weights from
them. Try `--env HalfCheetah-v5`.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ptan2 import distributed, optim
from ptan2.run import BlackBoxConfig, Count, NetRun


@dataclass
class Config(BlackBoxConfig):
    population: Count = 32
    """Nets in a generation."""
    parents: Count = 6
    """How many of the best have children."""
    workers: Count = 2
    """Worker processes."""

    unused: ClassVar = "gamma n_envs lr adam_eps"


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor()
    make_env = functools.partial(run.make_envs, count=1)
    trials = distributed.Trials(
        make_env, net, cfg.workers, max_steps=cfg.trial_steps, env_seed=run.env_seed
    )
    first = parameters_to_vector(net.parameters()).detach().cpu()
    population = [[seed] for seed in torch.randint(2**31, (cfg.population,)).tolist()]

    def weights_of(seeds: list[int]) -> Tensor:
        return sum((cfg.sigma * optim.seeded_noise(seed, len(first)) for seed in seeds), first)

    def update(engine: Engine, generation: int) -> dict[str, Tensor]:
        scores = trials.scores(population, weights_of)
        parents = [
            population[i] for i in scores.argsort(descending=True, stable=True)[: cfg.parents]
        ]
        vector_to_parameters(weights_of(parents[0]).to(run.device), net.parameters())
        chosen = torch.randint(len(parents), (cfg.population - 1,)).tolist()
        population[:] = [
            parents[0],
            *([*parents[i], int(torch.randint(2**31, ()))] for i in chosen),
        ]
        return {"mean_score": scores.mean(), "best_score": scores.max()}

    parts = {"first": first, "seeds": population}
    run.train(Engine(update), itertools.count(), trials, net, population=parts)


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
