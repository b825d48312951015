"""Distributions over actions. Each gives one log-probability for a whole action."""

import math

import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.distributions.utils import lazy_property
from torch.nn import functional as F

SampleShape = torch.Size | list[int] | tuple[int, ...]


def within(action: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Undo the rounding that can put a squashed action just outside its bounds.

    It changes `action` in place and out of autograd's sight, so gradients stay as they are.
    """
    action.detach().clamp_(low, high)
    return action


class Softmax(Categorical):
    """A `Categorical` of `scores` that does no more work than is asked of it.

    Acting needs only a draw or the mode, which then take half the time of a small policy's pass.
    """

    def __init__(self, scores: Tensor) -> None:
        self.scores = self._param = scores
        self._num_events = scores.shape[-1]
        Distribution.__init__(self, scores.shape[:-1], validate_args=False)

    @lazy_property
    def logits(self) -> Tensor:
        return self.scores - self.scores.logsumexp(dim=-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        return self.scores.argmax(dim=-1)

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        if sample_shape:
            draws: Tensor = super().sample(sample_shape)
            return draws
        # Each action waits an exponential time at the rate of its probability, and the first wins.
        probs = self.scores.detach().softmax(dim=-1)
        return probs.div_(torch.empty_like(probs).exponential_()).argmax(dim=-1)

    def expand(self, batch_shape: SampleShape, _instance: object = None) -> "Softmax":
        return Softmax(self.scores.expand(*batch_shape, -1))


class DiagonalGaussian(Independent):  # type: ignore[type-arg]  # Not generic in torch 2.6.
    """Independent Gaussians. Its `mode` is the action that the env gets for the mean."""

    def __init__(self, mean: Tensor, std: Tensor, low: Tensor, high: Tensor) -> None:
        super().__init__(Normal(mean, std, validate_args=False), low.dim(), validate_args=False)
        self._low, self._high = low, high

    @property
    def mode(self) -> Tensor:
        return self.mean.clamp(self._low, self._high)


class ClippedGaussian(DiagonalGaussian):
    """Its draws are clipped to the bounds. Its entropy is that of the Gaussian before clipping."""

    has_rsample = False

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        draw: Tensor = super().sample(sample_shape)
        return draw.clamp(self._low, self._high)

    def log_prob(self, value: Tensor) -> Tensor:
        normal = self.base_dist
        distance = (value - normal.loc) / normal.scale
        at_low, at_high = value <= self._low, value >= self._high
        tail = _log_normal_cdf(torch.where(at_low, distance, -distance))
        terms = torch.where(at_low | at_high, tail, normal.log_prob(value))
        return _sum_over(self.event_shape, terms)


def _log_normal_cdf(x: Tensor) -> Tensor:
    if x.device.type != "mps":
        exact: Tensor = torch.special.log_ndtr(x)
        return exact
    # MPS has no kernel for that. Far out, where erf rounds to -1, Laplace's fraction takes over.
    fraction = far = -x.clamp(max=-3)
    for term in range(8, 0, -1):
        fraction = far + term / fraction
    tail = -far.square() / 2 - (fraction * math.sqrt(2 * math.pi)).log()
    return torch.where(x < -3, tail, ((1 + (x.clamp(min=-3) / math.sqrt(2)).erf()) / 2).log())


class SquashedGaussian(Distribution):
    """centre + radius * tanh(u), for a Gaussian u. Its `mode` is the image of u's mean."""

    has_rsample = True

    def __init__(
        self, mean: Tensor, std: Tensor, centre: Tensor, radius: Tensor, low: Tensor, high: Tensor
    ) -> None:
        self._normal = Normal(mean, std, validate_args=False)
        self._centre, self._radius, self._low, self._high = centre, radius, low, high
        self._last_draw: tuple[Tensor, Tensor] | None = None
        super().__init__(mean.shape[:1], centre.shape, validate_args=False)

    @property
    def mode(self) -> Tensor:
        return self._squash(self._normal.mean)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        u = self._normal.rsample(sample_shape)
        action = self._squash(u)
        self._last_draw = action, u  # Near a bound, u cannot be got back from the rounded action.
        return action

    def log_prob(self, value: Tensor) -> Tensor:
        if self._last_draw is not None and value is self._last_draw[0]:
            u = self._last_draw[1]
        else:
            u = ((value - self._centre) / self._radius).clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        # The log of the slope, radius * (1 - tanh²u), in a form that holds for a large u.
        log_slope = self._radius.log() + 2 * (math.log(2) - u - F.softplus(-2 * u))
        terms: Tensor = self._normal.log_prob(u) - log_slope
        return _sum_over(self.event_shape, terms)

    def _squash(self, u: Tensor) -> Tensor:
        return within(self._centre + self._radius * u.tanh(), self._low, self._high)

    def __repr__(self) -> str:
        return f"SquashedGaussian({self._normal})"


def _sum_over(action_shape: torch.Size, terms: Tensor) -> Tensor:
    return terms.flatten(-len(action_shape)).sum(-1) if action_shape else terms
