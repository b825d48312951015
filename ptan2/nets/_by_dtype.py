"""Scaling inputs by their dtype and not by their bounds, for the nets that were trained so."""

import copy
from typing import TypeVar

from gymnasium import spaces
from torch import nn

from ptan2._util._gym_types import Space
from ptan2.nets._encoders import ConvEncoder
from ptan2.nets._inputs import Rescale

_Space = TypeVar("_Space", bound=Space)

BY_DTYPE = "ptan2_scaled_by_dtype"
"""The attribute that marks a Box. It is on each Box, so that it holds inside any other space."""


def with_old_inputs(space: _Space) -> _Space:
    """A copy of `space` that `encoder_for` scales by its dtype, as release 0.1.0 did.

    The channels of such an image are taken to be at its shorter end.
    """
    space = copy.deepcopy(space)
    parts: list[Space] = [space]
    for part in parts:
        if isinstance(part, spaces.Box):
            setattr(part, BY_DTYPE, True)
        elif isinstance(part, spaces.Dict | spaces.Tuple):
            parts += part.values() if isinstance(part, spaces.Dict) else part.spaces
    return space


def scales_by_bounds(net: nn.Module) -> bool:
    """Whether `scale_by_dtype` would change `net`."""
    return any(
        (isinstance(layer, ConvEncoder) and layer.divisor is not None)
        or (isinstance(layer, Rescale) and layer.by_dtype is not None)
        for layer in net.modules()
    )


def scale_by_dtype(net: nn.Module) -> None:
    """Make the encoders in `net` scale as if their spaces had come from `with_old_inputs`."""
    for layer in net.modules():
        if isinstance(layer, ConvEncoder):
            layer.divisor = None
        elif isinstance(layer, Rescale) and layer.by_dtype is not None:
            layer.centre, layer.scale = map(layer.scale.new_tensor, layer.by_dtype)
            layer.by_dtype = None
