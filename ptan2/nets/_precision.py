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


class _Permission:
    """Lets a layer use bfloat16. A copy of it is None, so no saved policy or export has it."""

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()


class MixedPrecisionLayer(Layer):
    """The base of the layers that follow `multiply_in`."""

    _not_saved = ("_permission",)
    _permission: _Permission | None = None

    def _gains(self, x: Tensor, width: int) -> bool:
        """Whether to use bfloat16 on `x`, each of whose numbers is multiplied `width` times."""
        if self._permission is None or x.dtype is torch.float64:
            return False
        return x.shape[0] >= _FEWEST_ROWS and x.numel() * width >= _FEWEST_MULTIPLICATIONS


def in_bfloat16(layers: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
        return layers(x).float()


@contextlib.contextmanager
def multiply_in(dtype: torch.dtype, *nets: nn.Module) -> Iterator[None]:
    """Inside this block, the wide layers of `nets` multiply in bfloat16 or in float32.

    They are the hidden layers of an `MLP`, the convolutions of a `ConvEncoder`, and whatever you
    put in a `Wide`. A copy of a net, such as a `Policy` holds, multiplies in float32.
    `devices.fast_dtype` says which dtype suits a device.
    """
    if dtype not in (torch.bfloat16, torch.float32):
        raise InputError(f"Layers can multiply in torch.bfloat16 or torch.float32, not {dtype}.")
    layers = [one for one in nn.ModuleList(nets).modules() if isinstance(one, MixedPrecisionLayer)]
    before = [layer._permission for layer in layers]
    for layer in layers:
        layer._permission = _Permission() if dtype is torch.bfloat16 else None
    try:
        yield
    finally:
        for layer, permission in zip(layers, before, strict=True):
            layer._permission = permission


class Wide(MixedPrecisionLayer):
    """Lets `layers` follow `multiply_in`, for batches that are large enough to gain.

    bfloat16 has under three decimal digits. That does for features and logits, but leave a layer
    that gives Q-values or actions outside.
    """

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers
        self._width = next((len(one) for one in layers.parameters() if one.dim() > 1), 0)

    def forward(self, x: Tensor) -> Tensor:
        layers: Callable[[Tensor], Tensor] = self.layers
        return in_bfloat16(layers, x) if self._gains(x, self._width) else layers(x)
