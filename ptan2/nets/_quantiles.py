"""Q-nets that give quantiles of the return, and so need no guess at its range.

Calling one gives the mean returns, [B, A], so agents treat it as any other Q-net. Losses use
`quantiles`, which gives returns, [B, A, N], and the fraction of outcomes below each.
"""

import math

import torch
from torch import Tensor, nn

from ptan2._util import _checks, _nest, _sizes
from ptan2._util._gym_types import Observation
from ptan2.nets._layer import Layer


class Quantiles(Layer):
    """Reads the A·N outputs of `body` as N evenly spaced quantiles. QR-DQN, Dabney et al. 2018a."""

    fractions: Tensor

    def __init__(self, body: nn.Module, count: int) -> None:
        super().__init__()
        self.body = body
        self.register_buffer("fractions", _midpoints(count))

    def quantiles(self, x: Observation) -> tuple[Tensor, Tensor]:
        out: Tensor = self.body(x)
        return out.view(out.shape[0], -1, len(self.fractions)), self.fractions

    def forward(self, x: Observation) -> Tensor:
        return self.quantiles(x)[0].mean(dim=2)


class ImplicitQuantiles(Layer):
    """Takes the fraction as an input, and so learns every quantile. IQN, Dabney et al. 2018b.

    The `features` outputs of `encoder` are multiplied by an embedding of the fraction, and `head`
    maps that to A returns. `quantiles` draws `count` fractions for each row. The mean is over
    evenly spaced ones, so that a greedy policy is not random.
    """

    midpoints: Tensor
    frequencies: Tensor

    def __init__(
        self, encoder: nn.Module, features: int, head: nn.Module, count: int = 8, cosines: int = 64
    ) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        self.embedding = nn.Linear(_checks.count("cosines", cosines), features)
        self.register_buffer("midpoints", _midpoints(count))
        self.register_buffer("frequencies", math.pi * torch.arange(cosines), persistent=False)

    def at(self, x: Observation, fractions: Tensor) -> Tensor:
        """The returns at `fractions` of [N] or [B, N], as [B, A, N]."""
        embedded = self.embedding((fractions.unsqueeze(-1) * self.frequencies).cos()).relu()
        mixed = self.encoder(x).unsqueeze(1) * embedded
        returns: Tensor = self.head(mixed.flatten(0, 1))
        return returns.view(*mixed.shape[:2], -1).transpose(1, 2)

    def quantiles(self, x: Observation) -> tuple[Tensor, Tensor]:
        fractions = self._draw(x, len(self.midpoints))
        return self.at(x, fractions), fractions

    def quantiles_and_q(self, x: Observation, choice_count: int) -> tuple[Tensor, Tensor]:
        """Quantiles for a target, [B, A, N], and Q-values to choose its action by, [B, A].

        The Q-values are means over `choice_count` fractions of their own. At 0 they are the means
        of the quantiles themselves, so that a lucky draw both wins the choice and is the target,
        which biases it upwards.
        """
        count = len(self.midpoints)
        extra = _sizes.limited("choice_count", choice_count, _sizes.QUANTILES, minimum=0)
        returns = self.at(x, self._draw(x, count + extra))
        quantiles, others = returns.split([count, extra], dim=2)
        return quantiles, (others if extra else quantiles).mean(dim=2)

    def forward(self, x: Observation) -> Tensor:
        return self.at(x, self.midpoints).mean(dim=2)

    def _draw(self, x: Observation, count: int) -> Tensor:
        return torch.rand(len(_nest.leaves(x)[0]), count, device=self.midpoints.device)


def _midpoints(count: int) -> Tensor:
    count = _sizes.limited("The number of quantiles", count, _sizes.QUANTILES)
    return (torch.arange(count) + 0.5) / count
