"""Evolution strategies (Salimans et al. 2017).

No gradient flows through the net. Add noise to the weights, play an episode with each result, and
move towards the noise that scored well. Each noise is also tried negated, which cancels much of the
luck, and scores count only by their rank.

The paper's weight decay is left out. Its virtual batch normalisation is kept only for the inputs.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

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
    pairs: Count = 16  # Noise vectors in a generation. Each is tried in both directions.
    lr: Positive = 0.03  # Adam's learning rate.

    presets: ClassVar = BLACK_BOX_PRESETS  # Settings for other envs, and each env's pass mark.
    unused: ClassVar = "n_envs"
    named_presets: ClassVar = book_preset("black_box/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.deterministic_policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    nets.track_inputs(net, run.sample_batch().states)  # Random play shows the observations' units.
    make_env = functools.partial(run.make_envs, 1)
    trials = distributed.Trials(make_env, net, max_steps=cfg.trial_steps, env_seed=run.env_seed)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    for _generation in run.loop(itertools.count(), trials, net, optimizer=optimizer):
        weights = parameters_to_vector(net.parameters()).detach().cpu()
        noises = torch.randn(cfg.pairs, len(weights))
        noises = torch.cat([noises, -noises])
        scores = trials.scores(weights + cfg.sigma * noises)
        gradient = optim.evolution_gradient(noises, optim.centred_ranks(scores), cfg.sigma)
        optim.set_gradient(net.parameters(), -gradient)  # An optimizer goes downhill.
        optimizer.step()
        run.log(mean_score=scores.mean(), best_score=scores.max())


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
