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
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ptan2 import distributed, nets, optim
from ptan2.presets import BLACK_BOX_PRESETS, book_preset
from ptan2.run import Count, InputOptions, NetOptions, Positive, Run, RunConfig


@dataclass
class Config(InputOptions, NetOptions, RunConfig):
    env: str = "CartPole-v1"  # A Gymnasium id or module:Id.
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    hidden: tuple[int, ...] = (32,)  # The sizes of the dense layers.
    tanh: bool = True  # Use tanh in the dense layers, and not ReLU.
    trial_steps: Count = 500  # A candidate's episode is truncated after this many steps.
    sigma: Positive = 0.1  # The spread of the noise that is added to the weights.
    population: Count = 32  # Nets in a generation.
    parents: Count = 6  # How many of the best have children.
    workers: Count = 2  # Worker processes.

    presets: ClassVar = BLACK_BOX_PRESETS  # Settings for other envs, and each env's pass mark.
    unused: ClassVar = "n_envs adam_eps init_from"
    named_presets: ClassVar = book_preset("black_box/04")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.deterministic_policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    nets.track_inputs(net, run.sample_batch().states)  # Random play shows the observations' units.
    make_env = functools.partial(run.make_envs, 1)
    trials = distributed.Trials(
        make_env, net, cfg.workers, max_steps=cfg.trial_steps, env_seed=run.env_seed
    )
    first = parameters_to_vector(net.parameters()).detach().cpu()
    population = [[seed] for seed in torch.randint(2**31, (cfg.population,)).tolist()]

    def weights_of(seeds: list[int]) -> Tensor:
        return sum((cfg.sigma * optim.seeded_noise(seed, len(first)) for seed in seeds), first)

    parts = {"first": first, "seeds": population}
    for _generation in run.loop(itertools.count(), trials, net, population=parts):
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
        run.log(mean_score=scores.mean(), best_score=scores.max())


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
