"""Encoders turn a batch of observations into features, [B, out_features]."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ptan2._util import _checks, _sizes
from ptan2.errors import InputError
from ptan2.nets._noisy import linear
from ptan2.nets._precision import MixedPrecisionLayer, in_bfloat16

SMALLEST_PICTURE = 36
"""The shortest side that the Nature DQN's convolutions can take."""


class MLP(MixedPrecisionLayer):
    """Linear layers with a ReLU after each. `layer_norm` normalises before each ReLU.

    With `out_features` it ends in one more linear layer, which has no ReLU. `tanh` takes the
    ReLU's place, as is usual in small policies. With `noisy`, every linear layer is a
    `NoisyLinear` that starts at `sigma0`.
    """

    def __init__(
        self,
        in_features: int,
        hidden: Sequence[int] = (128, 128),
        out_features: int | None = None,
        layer_norm: bool = False,
        tanh: bool = False,
        *,
        noisy: bool = False,
        sigma0: float = 0.5,
    ) -> None:
        super().__init__()
        self._activation = torch.tanh_ if tanh else torch.relu_
        sizes = [_checks.count("A layer's size", size) for size in (in_features, *hidden)]
        for inputs, outputs in pairwise(sizes):
            _sizes.limited("A hidden layer's size", outputs, _sizes.LAYER_WIDTH)
            _sizes.limited("A layer's number of weights", inputs * outputs, _sizes.LAYER_WEIGHTS)
        self.layers = nn.ModuleList(linear(a, b, noisy, sigma0) for a, b in pairwise(sizes))
        self.norms = nn.ModuleList(nn.LayerNorm(size) for size in sizes[1:]) if layer_norm else None
        self.out = None if out_features is None else linear(sizes[-1], out_features, noisy, sigma0)
        self.out_features = sizes[-1] if out_features is None else int(out_features)

    def forward(self, x: Tensor) -> Tensor:
        layers, norms, out = self.layers, self.norms, self.out  # A module's attributes are slow.
        if norms is None:
            for layer in layers:
                x = self._activation(self._multiply(layer, x))
        else:
            for layer, norm in zip(layers, norms, strict=True):
                x = self._activation(norm(self._multiply(layer, x)))
        return x if out is None else out(x)

    def _multiply(self, layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        width = getattr(layer, "out_features", 0)  # A user may have put any layer in its place.
        return in_bfloat16(layer, x) if self._gains(x, width) else layer(x)


def dense_layers(
    in_features: int,
    hidden: Sequence[int],
    out_features: int,
    layer_norm: bool = False,
    tanh: bool = False,
    *,
    noisy: bool = False,
    sigma0: float = 0.5,
) -> nn.Module:
    """An `MLP` that ends in `out_features`, or just one linear layer if `hidden` is empty."""
    if not hidden:
        return linear(in_features, out_features, noisy, sigma0)
    return MLP(in_features, hidden, out_features, layer_norm, tanh, noisy=noisy, sigma0=sigma0)


class ImageEncoder(MixedPrecisionLayer):
    """The base of encoders that take pixels of any dtype, with the channels first or last."""

    divisor: Tensor | None
    out_features: int

    def __init__(
        self, shape: Sequence[int], channels_last: bool, divisor: float | Sequence[float] | None
    ) -> None:
        super().__init__()
        if len(shape) != 3:
            raise InputError(f"An image has three dimensions, not the shape {tuple(shape)}.")
        self.channels_last = channels_last
        channels = self._channels_first(shape)[0]
        divisors = None if divisor is None else torch.tensor(divisor).float().view(-1, 1, 1)
        if divisors is not None and not (len(divisors) in (1, channels) and divisors.min() > 0):
            raise InputError(f"divisor must be 1 or {channels} numbers above 0, not {divisor}.")
        self.register_buffer("divisor", divisors, persistent=False)

    def _channels_first(self, shape: Sequence[int]) -> Sequence[int]:
        return (shape[2], *shape[:2]) if self.channels_last else shape

    def _scaled(self, images: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Floats of [B, C, H, W]."""
        x = images.permute(0, 3, 1, 2) if self.channels_last else images
        if (divisor := self.divisor) is not None:
            dtype = dtype or divisor.dtype
            return x.to(dtype) / divisor.to(dtype)
        floats = x.to(dtype or torch.float32)
        return floats.div_(255) if x.dtype is torch.uint8 else floats


class ConvEncoder(ImageEncoder):
    """The convolutions of the Nature DQN (Mnih et al. 2015), for images of [C, H, W].

    An image under 36 pixels a side is too small for them, and gets one 3×3 convolution.

    Args:
        divisor: What pixels are divided by: one number, or one for each channel. `encoder_for`
            takes it from the space's bounds. With none, only uint8 pixels are divided, by 255.
    """

    def __init__(
        self,
        shape: Sequence[int],
        channels_last: bool = False,
        *,
        divisor: float | Sequence[float] | None = None,
    ) -> None:
        super().__init__(shape, channels_last, divisor)
        channels, height, width = self._channels_first(shape)
        if min(height, width) < SMALLEST_PICTURE:
            self.layers = nn.ModuleList([nn.Conv2d(channels, 16, 3, padding=1)])
            self.out_features = int(16 * height * width)
        else:
            plan = [(channels, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]
            self.layers = nn.ModuleList(nn.Conv2d(*sizes) for sizes in plan)
            for _, _, kernel, stride in plan:
                height, width = ((side - kernel) // stride + 1 for side in (height, width))
            self.out_features = int(64 * height * width)

    def forward(self, images: Tensor) -> Tensor:
        if images.is_cpu and not self.channels_last and len(self.layers) > 1:
            # oneDNN is quicker with a pixel's channels side by side in memory. Stacking puts them
            # so in half the time that `contiguous` takes.
            images = torch.stack(images.unbind(1), dim=3).permute(0, 3, 1, 2)
        if self._gains(images, cast(int, self.layers[0].out_channels)):
            return in_bfloat16(self._convolve, self._scaled(images, torch.bfloat16))
        return self._convolve(self._scaled(images))

    def _convolve(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = F.relu(layer(x))
        return x.flatten(1)
