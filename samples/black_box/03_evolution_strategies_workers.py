"""Evolution strategies over worker processes.

A worker gets the weights once for each generation, and for each candidate only a seed and a sign,
from which it makes the noise again. It sends back a score. With so little to send, the method
scales to thousands of cores. Try `--env HalfCheetah-v5`.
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
    workers: Count = 2
    """Worker processes."""

    unused: ClassVar = "gamma n_envs"


def main(run: NetRun[Config]) -> None:
    cfg = run.config
    net = run.make_actor()
    make_env = functools.partial(run.make_envs, count=1)
    trials = distributed.Trials(
        make_env, net, cfg.workers, max_steps=cfg.trial_steps, env_seed=run.env_seed
    )
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    def update(engine: Engine, generation: int) -> dict[str, Tensor]:
        weights = parameters_to_vector(net.parameters()).detach().cpu()
        seeds = torch.randint(2**31, (cfg.pairs,)).tolist()
        candidates = list(itertools.product(seeds, (1, -1)))

        def noise_of(candidate: tuple[int, int]) -> Tensor:
            seed, sign = candidate
            return sign * optim.seeded_noise(seed, len(weights))

        scores = trials.scores(candidates, lambda c: weights + cfg.sigma * noise_of(c))
        noises = torch.stack([noise_of(candidate) for candidate in candidates])
        gradient = optim.evolution_gradient(noises, optim.centred_ranks(scores), cfg.sigma)
        optim.set_gradient(net.parameters(), -gradient)  # An optimizer goes downhill.
        optimizer.step()
        return {"mean_score": scores.mean(), "best_score": scores.max()}

    run.train(Engine(update), itertools.count(), trials, net, optimizer=optimizer)


if __name__ == "__main__":
    with NetRun.from_flags(Config, __doc__) as run:
        main(run)
