"""Learning from scores alone. A net's D weights are one vector, as in `parameters_to_vector`."""

import torch
from torch import Tensor

from ptan2._util import _checks


def seeded_noise(seed: int, size: int) -> Tensor:
    """Gaussian noise that any process can make again, so that only its seed need be sent."""
    return torch.randn(size, generator=torch.Generator().manual_seed(int(seed)))


def centred_ranks(scores: Tensor) -> Tensor:
    """From -0.5 for the worst to 0.5 for the best, so that no outlier rules. Ties share a rank."""
    wins = (scores.unsqueeze(1) - scores).sign().sum(dim=1)
    return wins / (2 * max(len(scores) - 1, 1))


def evolution_gradient(noises: Tensor, scores: Tensor, sigma: float) -> Tensor:
    """The gradient of the mean score, given the scores of `weights + sigma * noises[i]`.

    [P, D], [P] → [D]. Salimans et al. 2017.
    """
    return scores.to(noises) @ noises / (len(noises) * _checks.positive("sigma", sigma))
