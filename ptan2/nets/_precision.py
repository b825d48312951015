"""Multiplying in bfloat16, in the layers that are wide enough to gain from it.

On a CPU that has bfloat16, torch hands such products to oneDNN, which is up to four times as quick
as in float32. Weights, their gradients and all that leaves such a layer stay in float32.
"""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from ptan2.errors import InputError
from ptan2.nets._layer import Layer

# Below either of these, converting the numbers takes longer than the product gains.
_FEWEST_MULTIPLICATIONS = 2**22
_FEWEST_ROWS = 32

_dtype = torch.float32


@contextlib.contextmanager
def multiply_in(dtype: torch.dtype) -> Iterator[None]:
    """Inside this block, wide layers multiply in `dtype`, which is bfloat16 or float32.

    They are the hidden layers of an `MLP`, the convolutions of a `ConvEncoder`, and whatever you
    put in a `Wide`. `devices.fast_dtype` says which dtype suits a device.
    """
    global _dtype
    if dtype not in (torch.bfloat16, torch.float32):
        raise InputError(f"Layers can multiply in torch.bfloat16 or torch.float32, not {dtype}.")
    before, _dtype = _dtype, dtype
    try:
        yield
    finally:
        _dtype = before


def gains_from_bfloat16(x: Tensor, width: int) -> bool:
    """Whether a layer should use it now. Each number in `x` is multiplied `width` times."""
    if _dtype is torch.float32 or x.dtype is torch.float64:
        return False
    return x.shape[0] >= _FEWEST_ROWS and x.numel() * width >= _FEWEST_MULTIPLICATIONS


def in_bfloat16(layers: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
        return layers(x).float()


def run_wide(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`layer(x)`, for a linear layer or another that has `out_features`."""
    if gains_from_bfloat16(x, getattr(layer, "out_features", 0)):
        return in_bfloat16(layer, x)
    return layer(x)


class Wide(Layer):
    """Lets `layers` follow `multiply_in`, for batches that are large enough to gain.

    bfloat16 has under three decimal digits. That does for features and logits, but leave a layer
    that gives Q-values or actions outside.
    """

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers
        self._width = next((len(one) for one in layers.parameters() if one.dim() > 1), 0)

    def forward(self, x: Tensor) -> Tensor:
        layers = self.layers
        return in_bfloat16(layers, x) if gains_from_bfloat16(x, self._width) else layers(x)
