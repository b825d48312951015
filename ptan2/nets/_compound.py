"""Heads and distributions for actions of several parts, which are drawn independently.

Each distribution gives one log-probability and one entropy for a whole action. Its draws and its
`mode` are actions as the env takes them.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution

from ptan2._util import _checks, _nest, _sizes
from ptan2.errors import InputError
from ptan2.nets._distributions import SampleShape
from ptan2.nets._layer import Layer
from ptan2.nets._policies import faint_linear


class MultiCategorical(Distribution):
    """A softmax for each part of an action.

    Args:
        logits: Those of all the parts end to end, [B, sum(sizes)]. -inf rules a choice out.
        sizes: The number of choices in each part.
        start: The lowest action. Actions have its shape.
        dtype: That of the actions.
    """

    def __init__(
        self, logits: Tensor, sizes: Sequence[int], start: Tensor, dtype: torch.dtype = torch.int64
    ) -> None:
        self.logits, self.sizes = logits, sizes
        self._start, self._dtype = start, dtype
        # Neighbouring parts of one size make one block of [B, parts, size], which is quicker.
        shapes = [(len(list(run)), size) for size, run in groupby(sizes)]
        pieces = logits.split([parts * size for parts, size in shapes], dim=1)
        self._parts_per_block = [parts for parts, _ in shapes]
        self._blocks = [
            Categorical(logits=piece.unflatten(1, shape), validate_args=False)
            for piece, shape in zip(pieces, shapes, strict=True)
        ]
        super().__init__(logits.shape[:1], start.shape, validate_args=False)

    def with_logits(self, logits: Tensor) -> "MultiCategorical":
        """A distribution over the same actions, as for masking some of them."""
        return MultiCategorical(logits, self.sizes, self._start, self._dtype)

    @property
    def probs(self) -> Tensor:
        """Laid out as `logits`."""
        return torch.cat([block.probs.flatten(1) for block in self._blocks], dim=1)

    @property
    def mode(self) -> Tensor:
        return self._action([block.mode for block in self._blocks])

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        return self._action([block.sample(sample_shape) for block in self._blocks])

    def log_prob(self, value: Tensor) -> Tensor:
        batch_shape = value.shape[: value.dim() - len(self.event_shape)]
        choices = (value.long() - self._start).reshape(*batch_shape, len(self.sizes))
        pairs = zip(self._blocks, choices.split(self._parts_per_block, dim=-1), strict=True)
        return torch.cat([block.log_prob(chosen) for block, chosen in pairs], dim=-1).sum(dim=-1)

    def entropy(self) -> Tensor:
        # A choice that is ruled out has a log-probability of -inf, and 0 * inf is NaN.
        terms = [(block.probs * block.logits.clamp(min=-1e4)).flatten(1) for block in self._blocks]
        return -torch.cat(terms, dim=1).sum(dim=1)

    def _action(self, choices: list[Tensor]) -> Tensor:
        flat = torch.cat(choices, dim=-1)
        return (flat.reshape(*flat.shape[:-1], *self.event_shape) + self._start).to(self._dtype)

    def __repr__(self) -> str:
        return f"MultiCategorical(sizes={list(self.sizes)})"


class JointDistribution(Distribution):
    """`parts` is a dict or tuple of distributions, and an action is a dict or tuple of tensors."""

    def __init__(self, parts: dict[Any, Distribution] | tuple[Distribution, ...]) -> None:
        self.parts = parts
        super().__init__(_nest.leaves(parts)[0].batch_shape, validate_args=False)

    @property
    def mode(self) -> Any:
        return _nest.map_leaves(lambda part: part.mode, self.parts)

    def sample(self, sample_shape: SampleShape = ()) -> Any:
        return _nest.map_leaves(lambda part: part.sample(sample_shape), self.parts)

    def log_prob(self, value: Any) -> Tensor:
        return _total(_nest.map_leaves(lambda part, item: part.log_prob(item), self.parts, value))

    def entropy(self) -> Tensor:
        return _total(_nest.map_leaves(lambda part: part.entropy(), self.parts))

    def __repr__(self) -> str:
        return f"JointDistribution({self.parts})"


class MultiDiscretePolicy(Layer):
    """A `MultiCategorical` over arrays of whole numbers, as in `MultiDiscrete` and `MultiBinary`.

    `sizes` has the shape of an action, and each part runs from `start` to `start + size - 1`.
    """

    start: Tensor

    def __init__(
        self, in_features: int, sizes: ArrayLike, start: ArrayLike = 0, dtype: str = "int64"
    ) -> None:
        super().__init__()
        self._sizes = [_checks.count("A part's size", size) for size in np.ravel(sizes).tolist()]
        self._dtype = torch.from_numpy(np.zeros(0, dtype)).dtype
        lowest = np.broadcast_to(start, np.shape(sizes)).astype(np.int64)
        self.register_buffer("start", torch.tensor(lowest), persistent=False)
        choices = sum(self._sizes)
        _sizes.limited("A layer's number of weights", in_features * choices, _sizes.LAYER_WEIGHTS)
        self.logits = faint_linear(in_features, choices)

    def forward(self, x: Tensor) -> Distribution:
        return MultiCategorical(self.logits(x), self._sizes, self.start, self._dtype)


class JointPolicy(Layer):
    """A head for each item of a tuple of actions, or with `keys` for each item of a dict."""

    def __init__(self, heads: Sequence[nn.Module], keys: Sequence[str | int] | None = None) -> None:
        super().__init__()
        if not heads:
            raise InputError("A dict or tuple of actions needs at least one item.")
        self.heads = nn.ModuleList(heads)
        self._keys = None if keys is None else list(keys)

    def forward(self, x: Tensor) -> Distribution:
        parts = tuple(head(x) for head in self.heads)
        if self._keys is None:
            return JointDistribution(parts)
        return JointDistribution(dict(zip(self._keys, parts, strict=True)))


def _total(terms: object) -> Tensor:
    return torch.stack(_nest.leaves(terms)).sum(dim=0)
