"""Keeping the inputs that release 0.1.0 gave a net, for the nets that were trained on them.

That release scaled observations by their dtype, and took an image's shorter end for its channels.
"""

import copy
from typing import Any, TypeVar

from gymnasium import spaces
from torch import nn

from ptan2.nets._encoders import ConvEncoder
from ptan2.nets._inputs import Rescale

Space = TypeVar("Space", bound=spaces.Space[Any])

_MARK = "ptan2_scaled_by_dtype"


def with_old_inputs(space: Space) -> Space:
    """A copy of `space` for which `encoder_for` keeps the scale and channel order of 0.1.0.

    A `Run` has such spaces when it plays or resumes a folder which that release began.
    """
    space = copy.deepcopy(space)
    parts: list[Any] = [space]
    for part in parts:  # Each Box has the mark, so that it holds inside any other space too.
        if isinstance(part, spaces.Box):
            setattr(part, _MARK, True)
        elif isinstance(part, spaces.Dict | spaces.Tuple):
            parts += part.values() if isinstance(part, spaces.Dict) else part.spaces
    return space


def has_old_inputs(space: spaces.Box) -> bool:
    return hasattr(space, _MARK)


def has_new_inputs(net: nn.Module) -> bool:
    """Whether `net` scales its inputs in a way that release 0.1.0 did not."""
    return any(
        (isinstance(layer, ConvEncoder) and layer.divisor is not None)
        or (isinstance(layer, Rescale) and layer.by_dtype is not None)
        for layer in net.modules()
    )


def use_old_inputs(net: nn.Module) -> None:
    """Make the encoders in `net` scale their inputs as they would have in release 0.1.0."""
    for layer in net.modules():
        if isinstance(layer, ConvEncoder):
            layer.divisor = None
        elif isinstance(layer, Rescale) and layer.by_dtype is not None:
            for buffer, values in zip((layer.centre, layer.scale), layer.by_dtype, strict=True):
                buffer.copy_(buffer.new_tensor(values))
            layer.by_dtype = None
