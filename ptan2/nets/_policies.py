"""Heads for a policy net. Each maps features, [B, F], to a distribution or an action.

Each starts with small weights, so that a new policy favours nothing. `low` and `high` are the
bounds of a Box of actions, and actions are in the env's own units.
"""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.distributions import Distribution

from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.nets._distributions import (
    ClippedGaussian,
    DiagonalGaussian,
    Softmax,
    SquashedGaussian,
    within,
)
from ptan2.nets._layer import Layer
from ptan2.nets._noisy import NoisyLinear


class DiscretePolicy(Layer):
    """A softmax over `actions`. With `sigma0`, its layer is a `NoisyLinear`."""

    def __init__(self, in_features: int, actions: int, sigma0: float | None = None) -> None:
        super().__init__()
        self.logits = faint_linear(in_features, _checks.count("actions", actions), sigma0)

    def forward(self, x: Tensor) -> Distribution:
        return Softmax(self.logits(x))


class ContinuousPolicy(Layer):
    """The base of the heads for a Box of actions, by which a `GreedyAgent` recognises them.

    Its linear layer, `mean`, works on a scale where the bounds are ±1, so an action in the env's
    units is `centre + radius * output`. With `needs_bounds`, infinite bounds are refused.
    """

    low: Tensor
    high: Tensor
    centre: Tensor
    radius: Tensor

    def __init__(
        self, in_features: int, low: ArrayLike, high: ArrayLike, needs_bounds: bool
    ) -> None:
        super().__init__()
        exact_low, exact_high = (torch.tensor(np.asarray(bound, float)) for bound in (low, high))
        low, high = exact_low.float(), exact_high.float()
        if low.shape != high.shape or not (low < high).all():
            raise InputError(f"Each low bound must be below its high one: {low}, {high}.")
        bounded = (high - low).isfinite()
        if needs_bounds and not bounded.all():
            raise InputError(f"A {type(self).__name__} needs actions with finite bounds.")
        centre, radius = ((low + high) / 2).where(bounded, 0), ((high - low) / 2).where(bounded, 1)
        # The float32 nearest to a float64 bound may lie outside it.
        low = low.where(low >= exact_low, low.nextafter(high))
        high = high.where(high <= exact_high, high.nextafter(low))
        for name, value in dict(low=low, high=high, centre=centre, radius=radius).items():
            self.register_buffer(name, value, persistent=False)
        self.mean = faint_linear(in_features, low.numel())
        # Beyond its one bound an action would always be clipped, and so could never be improved.
        start = torch.zeros_like(low).maximum(low + 1).minimum(high - 1).where(~bounded, 0)
        self.mean.bias.detach().copy_(start.flatten())

    def _shaped(self, x: Tensor) -> Tensor:
        return x.view(x.shape[0], *self.low.shape)


class GaussianPolicy(ContinuousPolicy):
    """A Gaussian whose standard deviation starts at `std`, is learned, and ignores the state.

    An entropy bonus would widen it without end where an action earns nothing. So it is reflected
    at twice the radius (or twice `std`, if that is more), and at 1,000 if a bound is infinite.
    """

    _distribution = DiagonalGaussian
    widest: Tensor

    def __init__(self, in_features: int, low: ArrayLike, high: ArrayLike, std: float = 1.0) -> None:
        super().__init__(in_features, low, high, needs_bounds=False)
        # A layer on a constant input, where a bare parameter would do, so that K-FAC can see it.
        self.log_std = nn.Linear(1, self.low.numel(), bias=False)
        nn.init.constant_(self.log_std.weight, math.log(_checks.positive("std", std)))
        widest = torch.where((self.high - self.low).isfinite(), 2.0, 1000.0).clamp(min=2 * std)
        self.register_buffer("widest", widest.log(), persistent=False)

    def forward(self, x: Tensor) -> Distribution:
        mean = self.centre + self.radius * self._shaped(self.mean(x))
        log_std = self._shaped(self.log_std(x.new_ones(x.shape[0], 1)))
        std = self.radius * torch.minimum(log_std, 2 * self.widest - log_std).exp()
        return self._distribution(mean, std, self.low, self.high)


class ClippedGaussianPolicy(GaussianPolicy):
    """A `GaussianPolicy` whose draws are clipped to the bounds, so that the env needs no wrapper.

    A draw at a bound has the probability of the whole tail beyond it. Fujita and Maeda 2018.
    """

    _distribution = ClippedGaussian


class SquashedPolicy(ContinuousPolicy):
    """A Gaussian with a standard deviation for each state, squashed by tanh, as in SAC."""

    def __init__(self, in_features: int, low: ArrayLike, high: ArrayLike) -> None:
        super().__init__(in_features, low, high, needs_bounds=True)
        self.log_std = faint_linear(in_features, self.low.numel())

    def forward(self, x: Tensor) -> Distribution:
        std = self._shaped(self.log_std(x)).clamp(-10, 2).exp()
        mean = self._shaped(self.mean(x))
        return SquashedGaussian(mean, std, self.centre, self.radius, self.low, self.high)


class DeterministicPolicy(ContinuousPolicy):
    """One action, kept between the bounds by tanh."""

    def __init__(self, in_features: int, low: ArrayLike, high: ArrayLike) -> None:
        super().__init__(in_features, low, high, needs_bounds=True)

    def forward(self, x: Tensor) -> Tensor:
        action = self.centre + self.radius * self._shaped(self.mean(x)).tanh()
        return within(action, self.low, self.high)


def faint_linear(
    in_features: int, out_features: int, sigma0: float | None = None
) -> nn.Linear | NoisyLinear:
    sizes = in_features, out_features
    layer = nn.Linear(*sizes) if sigma0 is None else NoisyLinear(*sizes, sigma0)
    with torch.no_grad():
        layer.weight.mul_(0.01)
        layer.bias.zero_()
    return layer
