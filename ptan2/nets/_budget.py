"""Refusing a blueprint that asks for far more memory than its file has weights for."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ptan2.errors import InputError

# For what a constructor makes and a file does not hold: constants, and layers since replaced.
_SPARE_BYTES = 256 * 2**20
_SPARE_TENSORS = 2000
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.eye, torch.arange}
_FACTORIES |= {torch.linspace, torch.rand, torch.randn, torch.randint, torch.randperm}


class Budget(TorchFunctionMode):
    """Inside it, torch makes new tensors of at most twice the size of `weights`, and some spare."""

    def __init__(self, weights: Mapping[str, object]) -> None:
        super().__init__()
        self._saved = sum(item.nbytes for item in weights.values() if isinstance(item, Tensor))
        self._most_tensors = 2 * len(weights) + _SPARE_TENSORS
        self._bytes = self._tensors = 0

    def __torch_function__(
        self,
        func: Callable[..., Tensor],
        types: object,
        args: Sequence[object] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if func in _FACTORIES:
            self._bytes += _size_of(func, args, kwargs)
            self._tensors += 1
            if self._bytes > 2 * self._saved + _SPARE_BYTES or self._tensors > self._most_tensors:
                raise InputError(
                    f"Its layers ask for at least {self._bytes:,} bytes in {self._tensors:,} "
                    f"tensors, but its weights are only {self._saved:,} bytes."
                )
        return func(*args, **kwargs)


def _size_of(
    factory: Callable[..., Tensor], args: Sequence[object], kwargs: dict[str, object]
) -> int:
    """The bytes that a call would take. A tensor on the meta device has a shape and no memory."""
    return int(factory(*args, **kwargs | {"device": "meta"}).nbytes)
