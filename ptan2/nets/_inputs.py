"""Layers without weights that make an observation of any space into one vector of floats."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ptan2._util._gym_types import Observation
from ptan2.errors import InputError
from ptan2.nets._layer import Layer

_MOST_ONE_HOT = 2**24


class Rescale(Layer):
    """Flatten, and then (x - centre) * scale.

    `by_dtype` is the centre and scale that the space's dtype would give, if they differ. They take
    over when a policy that was trained on those is loaded into this layer's net.
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self,
        centre: Sequence[float],
        scale: Sequence[float],
        *,
        by_dtype: Sequence[Sequence[float]] | None = None,
    ) -> None:
        super().__init__()
        self.by_dtype = by_dtype
        self.register_buffer("centre", torch.tensor(centre, dtype=torch.float32), persistent=False)
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32), persistent=False)
        self.out_features = len(scale)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 2 or x.dtype is not torch.float32:  # Even a call that does nothing is slow.
            x = x.reshape(x.shape[0], -1).float()
        return (x - self.centre) * self.scale


class OneHot(Layer):
    """Integers in [start, start + size), as one one-hot block each."""

    def __init__(self, sizes: Sequence[int], starts: Sequence[int]) -> None:
        super().__init__()
        self._ranges = list(zip(sizes, starts, strict=True))
        self.out_features = sum(sizes)
        if self.out_features > _MOST_ONE_HOT:
            raise InputError(
                f"At most {_MOST_ONE_HOT:,} values can be made one-hot, not {self.out_features:,}."
            )

    def forward(self, x: Tensor) -> Tensor:
        columns = x.reshape(x.shape[0], -1, 1).long().unbind(1)
        # torch's one_hot reads the values in Python, which a compiled update cannot do.
        blocks = []
        for column, (size, start) in zip(columns, self._ranges, strict=True):
            zeros = column.new_zeros(x.shape[0], size, dtype=torch.float32)
            try:
                blocks.append(zeros.scatter(1, column - start, 1.0))
            except RuntimeError as error:
                outside = column[(column < start) | (column >= start + size)]
                if not len(outside):
                    raise
                raise InputError(
                    f"The env gave an observation of {outside[0]}, but its space has only {start} "
                    f"to {start + size - 1}. An episode's last observation must be in it too."
                ) from error
        return torch.cat(blocks, dim=1)


class Concat(Layer):
    """Encode each item of a dict or tuple with its own encoder, and join the results."""

    def __init__(self, keys: Sequence[str | int], encoders: Sequence[Any]) -> None:
        super().__init__()
        self._keys = list(keys)
        self.encoders = nn.ModuleList(encoders)
        self.out_features = sum(encoder.out_features for encoder in encoders)

    def forward(self, x: Observation) -> Tensor:
        if isinstance(x, Tensor):  # Agents make a tuple of numbers into a vector.
            x = x.unbind(1)
        pairs = zip(self._keys, self.encoders, strict=True)
        return torch.cat([encoder(x[key]) for key, encoder in pairs], dim=1)


class Chain(Layer):
    """One encoder after another."""

    def __init__(self, first: nn.Module, second: Any) -> None:
        super().__init__()
        self.first, self.second = first, second
        self.out_features: int = second.out_features

    def forward(self, x: Observation) -> Tensor:
        features: Tensor = self.second(self.first(x))
        return features
