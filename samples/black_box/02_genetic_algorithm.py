"""A genetic algorithm (Such et al. 2017).

Keep a population of nets, and score each by an episode. The best survives unchanged. The rest are
replaced by noisy copies of the best few. Nothing is averaged, and there is no crossover.

The paper scores its best few over 30 more episodes to find the true best. Here one episode decides,
and the run's evaluations keep the best net.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ptan2 import distributed, nets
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

    presets: ClassVar = BLACK_BOX_PRESETS  # Settings for other envs, and each env's pass mark.
    unused: ClassVar = "n_envs adam_eps init_from"
    named_presets: ClassVar = book_preset("black_box/02")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.deterministic_policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    nets.track_inputs(net, run.sample_batch().states)  # Random play shows the observations' units.
    make_env = functools.partial(run.make_envs, 1)
    trials = distributed.Trials(make_env, net, max_steps=cfg.trial_steps, env_seed=run.env_seed)
    first = parameters_to_vector(net.parameters()).detach().cpu()
    population = first + cfg.sigma * torch.randn(cfg.population, len(first))

    for _generation in run.loop(itertools.count(), trials, net, population={"weights": population}):
        scores = trials.scores(population)
        parents = population[scores.argsort(descending=True, stable=True)[: cfg.parents]]
        vector_to_parameters(parents[0].to(run.device), net.parameters())
        children = parents[torch.randint(len(parents), (cfg.population - 1,))]
        population[0], population[1:] = (
            parents[0],
            children + cfg.sigma * torch.randn_like(children),
        )
        run.log(mean_score=scores.mean(), best_score=scores.max())


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
