"""A residual encoder for images, which learns more than the Nature DQN's and needs a GPU."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations

from ptan2._util import _checks, _sizes
from ptan2.errors import InputError
from ptan2.nets._encoders import ImageEncoder


class ImpalaEncoder(ImageEncoder):
    """The ResNet of IMPALA (Espeholt et al. 2018), for images of [C, H, W] of any size.

    Each stage is a 3×3 convolution, a max-pooling that halves the sides, and two residual blocks.
    The defaults are those of Beyond the Rainbow (Clark et al. 2024).

    Args:
        divisor: What pixels are divided by, as for `ConvEncoder`.
        channels: The channels of each stage.
        spectral_norm: Divide each convolution in a residual block by its largest singular value.
            Each call in training mode refines the estimate of that value. Acting does not.
        pooled_size: Max-pool the last stage's output to at most this many cells a side, so that
            a larger image needs no larger head. None keeps every cell.
    """

    def __init__(
        self,
        shape: Sequence[int],
        channels_last: bool = False,
        *,
        divisor: float | Sequence[float] | None = None,
        channels: Sequence[int] = (32, 64, 64),
        spectral_norm: bool = True,
        pooled_size: int | None = 6,
    ) -> None:
        super().__init__(shape, channels_last, divisor)
        if not 1 <= len(channels) <= _sizes.STAGES:
            raise InputError(
                f"channels needs a number for each of 1 to {_sizes.STAGES} stages, "
                f"but has {len(channels)}."
            )
        widths = [_sizes.limited("A stage's channels", one, _sizes.CHANNELS) for one in channels]
        image_channels, *sides = self._channels_first(shape)
        self.stages = nn.Sequential()
        for inputs, outputs in pairwise([image_channels, *widths]):
            stage = nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1),
                nn.MaxPool2d(3, stride=2, padding=1),
                _ResidualBlock(outputs, spectral_norm),
                _ResidualBlock(outputs, spectral_norm),
            )
            self.stages.append(stage)
            sides = [math.ceil(side / 2) for side in sides]
        most = max(sides) if pooled_size is None else _checks.count("pooled_size", pooled_size)
        height, width = (min(side, most) for side in sides)
        self.pool = nn.Sequential(
            _AdaptiveMax(2, sides[0], height), _AdaptiveMax(3, sides[1], width)
        )
        self.out_features = widths[-1] * height * width

    def forward(self, images: Tensor) -> Tensor:
        cells: Tensor = self.pool(F.relu(self.stages(self._scaled(images))))
        return cells.flatten(1)


class _AdaptiveMax(nn.Module):
    """`nn.AdaptiveMaxPool2d` along one axis. That is another function on MPS, and ONNX lacks it."""

    cells: Tensor

    def __init__(self, axis: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self._axis = axis
        windows = [
            range(i * inputs // outputs, math.ceil((i + 1) * inputs / outputs))
            for i in range(outputs)
        ]
        widest = max(map(len, windows))
        # A narrower window repeats its last cell.
        cells = [[min(window[0] + k, window[-1]) for k in range(widest)] for window in windows]
        self.register_buffer("cells", torch.tensor(cells), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        windows = x.index_select(self._axis, self.cells.flatten())
        return torch.unflatten(windows, self._axis, self.cells.shape).amax(self._axis + 1)


class _ResidualBlock(nn.Module):
    """Adds to its input the result of two convolutions, each of which comes after a ReLU."""

    def __init__(self, channels: int, spectral_norm: bool) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        if spectral_norm:
            parametrizations.spectral_norm(self.first)
            parametrizations.spectral_norm(self.second)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(F.relu(self.first(F.relu(x))))
        return x + change
