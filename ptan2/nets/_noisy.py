"""Exploration by noise in the weights. Fortunato et al. 2018."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ptan2._util import _checks
from ptan2.nets._layer import Layer

# With this many rows and weights, making the noisy weights saves much of the time that it takes to
# multiply by μ and σ in turn.
_MANY_ROWS, _MANY_WEIGHTS = 64, 2**16


class NoisyLinear(Layer):
    """A linear layer with weights μ + σ·ε, where it learns both μ and σ.

    Every call draws a new ε from torch's generator, in eval mode too, since a target net needs
    noise of its own. `set_noise` switches it off, and `hold_noise` keeps one draw. The noise is
    factorised: a weight's ε is the product of one draw for its input and one for its output.
    """

    _not_saved = ("noisy", "_held")

    def __init__(self, in_features: int, out_features: int, sigma0: float = 0.5) -> None:
        super().__init__()
        self.in_features = _checks.count("in_features", in_features)
        self.out_features = _checks.count("out_features", out_features)
        self.noisy = True
        self._held: Tensor | None = None
        self._sigma0 = _checks.non_negative("sigma0", sigma0)
        shape = (self.out_features, self.in_features)
        self.weight = nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(self.out_features))
        self.sigma_weight = nn.Parameter(torch.empty(shape))
        self.sigma_bias = nn.Parameter(torch.empty(self.out_features))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new means, and put every σ back to `sigma0` / √inputs."""
        bound = 1 / math.sqrt(self.in_features)
        for mean in (self.weight, self.bias):
            nn.init.uniform_(mean, -bound, bound)
        for sigma in (self.sigma_weight, self.sigma_bias):
            nn.init.constant_(sigma, self._sigma0 * bound)

    def forward(self, x: Tensor) -> Tensor:
        if not self.noisy:
            return F.linear(x, self.weight, self.bias)
        noise = self._draw(x) if self._held is None else self._held
        noise_in, noise_out = noise.split_with_sizes([self.in_features, self.out_features])
        if x.numel() >= _MANY_ROWS * self.in_features and self.weight.numel() >= _MANY_WEIGHTS:
            weight = self.weight.addcmul(self.sigma_weight, noise_out.outer(noise_in))
            return F.linear(x, weight, self.bias.addcmul(self.sigma_bias, noise_out))
        # The same, without making those weights.
        mean = F.linear(x, self.weight, self.bias)
        return mean.addcmul(F.linear(x * noise_in, self.sigma_weight, self.sigma_bias), noise_out)

    def _draw(self, like: Tensor, generator: torch.Generator | None = None) -> Tensor:
        size = self.in_features + self.out_features
        draws = torch.randn(size, dtype=like.dtype, device=like.device, generator=generator)
        return draws.abs().sqrt_().copysign_(draws)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"


def linear(
    in_features: int, out_features: int, noisy: bool, sigma0: float
) -> nn.Linear | NoisyLinear:
    if noisy:
        return NoisyLinear(in_features, out_features, sigma0)
    return nn.Linear(in_features, out_features)


def set_noise(net: nn.Module, on: bool) -> None:
    """Switch every `NoisyLinear` in `net` on, or off so that it uses its mean weights."""
    for layer in net.modules():
        if isinstance(layer, NoisyLinear):
            layer.noisy, layer._held = on, None


def hold_noise(net: nn.Module, *, seed: int | None = None) -> None:
    """Draw each `NoisyLinear`'s noise once, and keep it until the next call or `set_noise`.

    One draw is one consistent policy, which gets further than a new one at each step. An on-policy
    method must learn with the noise that it played with, so call this before each rollout. The
    draw is not saved with the net, but the same `seed` gives it again.
    """
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    for layer in net.modules():
        if isinstance(layer, NoisyLinear):
            layer._held = layer._draw(torch.empty(0), generator).to(layer.weight)
