"""Choosing an encoder from an observation space, and a head from an action space."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

from ptan2._util import _checks
from ptan2._util._gym_types import Space
from ptan2.errors import InputError
from ptan2.nets._by_dtype import BY_DTYPE
from ptan2.nets._compound import JointPolicy, MultiDiscretePolicy
from ptan2.nets._encoders import MLP, SMALLEST_PICTURE, ConvEncoder, ImageEncoder
from ptan2.nets._inputs import Chain, Concat, OneHot, Rescale
from ptan2.nets._normalize import InputNormalizer
from ptan2.nets._policies import (
    ClippedGaussianPolicy,
    DeterministicPolicy,
    DiscretePolicy,
    GaussianPolicy,
)
from ptan2.nets._text import TextEncoder

# That of a 16-bit image. A bound above it is taken to mean "any value".
_BRIGHTEST = 65_535

_MakeEncoder = Callable[..., ImageEncoder]
_Inputs = Rescale | OneHot | TextEncoder | ImageEncoder | Concat | Chain


def encoder_for(
    space: Space,
    hidden: Sequence[int] = (128, 128),
    layer_norm: bool = False,
    pixels: Any = None,
    tanh: bool = False,
    *,
    noisy: bool = False,
    sigma0: float = 0.5,
    normalize: bool = False,
    text: bool = False,
    images: _MakeEncoder = ConvEncoder,
    pictures: bool = False,
) -> Chain:
    """A module from observations of `space` to features, [B, encoder.out_features].

    Vectors are flattened, discrete values are made one-hot, images go through a `ConvEncoder`,
    and the items of a dict or tuple are joined. An `MLP` of `hidden` follows, which takes the
    other options. `pixels`, such as a `PatchEncoder`, takes the place of the first stage.

    Values are scaled by the space's bounds, whichever dtype holds them.

    Args:
        normalize: Also scale by a running mean and spread, which `track_inputs` updates. An image
            under 36 pixels a side has one for each channel, and a larger one is left as it is.
        text: Give text to a `TextEncoder`, and do not refuse it.
        images: Makes each image's encoder, from the arguments that a `ConvEncoder` takes. It may
            be `ImpalaEncoder`, or a `functools.partial` of that with other options.
        pictures: `normalize` applies to larger images too, unless they run from 0 to 1 or 255.
    """
    inputs = inputs_for(space, normalize, text, images, pictures) if pixels is None else pixels
    layers = MLP(
        inputs.out_features, hidden, layer_norm=layer_norm, tanh=tanh, noisy=noisy, sigma0=sigma0
    )
    return Chain(inputs, layers)


def policy_for(
    space: Space, in_features: int, std: float = 1.0, *, compound: bool = False
) -> nn.Module:
    """A head that gives a distribution over the actions of `space`.

    It is a softmax for discrete actions, and for continuous ones a Gaussian that starts at `std`.

    With `compound` it also takes `MultiDiscrete`, `MultiBinary`, and dicts and tuples of any of
    these. Such a head's actions lie in `space` itself, with every `start` and bound applied.
    """
    if isinstance(space, spaces.Discrete):
        return DiscretePolicy(in_features, int(space.n))
    if compound and not isinstance(space, spaces.Box):
        return _compound_policy(space, in_features, std)
    box = _continuous(space)
    return GaussianPolicy(in_features, box.low, box.high, std)


def deterministic_policy_for(space: Space, in_features: int) -> nn.Module:
    """A head that gives a score for each discrete action, or one continuous action itself."""
    if isinstance(space, spaces.Discrete):
        return nn.Linear(in_features, int(space.n))
    box = _continuous(space)
    return DeterministicPolicy(in_features, box.low, box.high)


def _compound_policy(space: Space, in_features: int, std: float) -> nn.Module:
    match space:
        case spaces.Discrete():
            return MultiDiscretePolicy(in_features, space.n, space.start, str(space.dtype))
        case spaces.MultiDiscrete():
            return MultiDiscretePolicy(in_features, space.nvec, space.start, str(space.dtype))
        case spaces.MultiBinary():
            return MultiDiscretePolicy(in_features, np.full(space.shape, 2), 0, str(space.dtype))
        case spaces.Dict():
            heads = [_compound_policy(item, in_features, std) for item in space.values()]
            return JointPolicy(heads, list(space.keys()))
        case spaces.Tuple():
            return JointPolicy([_compound_policy(item, in_features, std) for item in space])
    box = _continuous(space)
    return ClippedGaussianPolicy(in_features, box.low, box.high, std)


def _continuous(space: Space) -> spaces.Box:
    if not (isinstance(space, spaces.Box) and _checks.is_continuous(space)):
        raise InputError(
            "A policy needs discrete or continuous actions, but the env has "
            f"{_checks.describe_actions(space)}."
        )
    return space


def inputs_for(
    space: Space, normalize: bool, text: bool, images: _MakeEncoder, pictures: bool
) -> _Inputs:
    match space:
        case spaces.Dict():
            items = [inputs_for(item, normalize, text, images, pictures) for item in space.values()]
            return Concat(list(space.keys()), items)
        case spaces.Tuple():
            items = [inputs_for(item, normalize, text, images, pictures) for item in space]
            return Concat(list(range(len(space))), items)
        case spaces.Box() if len(space.shape) == 3:
            encoder = _image_encoder(space, images)
            is_small = (
                min(space.shape[:2] if encoder.channels_last else space.shape[1:])
                < SMALLEST_PICTURE
            )
            if normalize and (is_small or (pictures and has_units(space))):
                return _with_normalized_channels(encoder, space, images)
            return encoder
    vector = _vector_for(space, text)
    return Chain(vector, InputNormalizer(vector.out_features)) if normalize else vector


def _vector_for(space: Space, text: bool) -> Rescale | OneHot | TextEncoder:
    match space:
        case spaces.Box():
            return _rescale(space)
        case spaces.MultiBinary():
            return _rescale(spaces.Box(0, 1, space.shape, np.int8))
        case spaces.Discrete():
            return OneHot([int(space.n)], [int(space.start)])
        case spaces.MultiDiscrete():
            return OneHot(space.nvec.ravel().tolist(), space.start.ravel().tolist())
        # Some packages have text spaces of their own, as MiniGrid has for its missions.
        case spaces.Space() if text and space.dtype is not None and space.dtype.kind == "U":
            return TextEncoder()
    raise InputError(
        f"There is no ready-made encoder for observations of {space}. "
        "Use a wrapper that turns them into arrays of a fixed shape."
    )


def has_units(image: spaces.Box) -> bool:
    """Whether it is anything but a picture, which runs from 0 to 1 or to 255."""
    return bool(image.low.any() or not np.isin(image.high, (1, 255)).all())


def image_layout(space: spaces.Box) -> tuple[bool, list[float]]:
    """Whether its channels come last, and each one's largest bound."""
    first, middle, last = space.shape
    # Two equal sides are the board. Otherwise the channels are at the shorter end.
    channels_last = first == middle if (first == middle) != (middle == last) else last < first
    reach = np.abs(_bounds(space)).max(axis=(0, 1, 2) if channels_last else (0, 2, 3))
    return channels_last, np.where((reach > 0) & (reach <= _BRIGHTEST), reach, 1).tolist()


def _image_encoder(space: spaces.Box, make: _MakeEncoder) -> ImageEncoder:
    """Each channel is divided by its largest bound, so 0 still means an empty cell or black."""
    if hasattr(space, BY_DTYPE):
        return make(space.shape, channels_last=space.shape[2] < space.shape[0])
    channels_last, divisors = image_layout(space)
    divisor = divisors[0] if len(set(divisors)) == 1 else divisors
    return make(space.shape, channels_last=channels_last, divisor=divisor)


def _with_normalized_channels(
    encoder: ImageEncoder, space: spaces.Box, make: _MakeEncoder
) -> Chain:
    """A small image is usually a board of codes, whose bounds may be far above its values."""
    last = encoder.channels_last
    normalizer = InputNormalizer(space.shape[2 if last else 0], dim=3 if last else 1)
    if encoder.divisor is not None:  # This is the scale until the first update.
        normalizer.scale.copy_(1 / encoder.divisor.flatten())
    return Chain(normalizer, make(space.shape, last))


def _rescale(space: spaces.Box) -> Rescale:
    """Stretch narrow ranges, and squeeze short ones if all bounds are whole, as for RAM bytes.

    Both come to [-1, 1]. Other bounds are left alone, as they are often far beyond anything that
    the env produces. So are small ones on both sides of 0, whose values suit a net as they are.
    """
    low, high = _bounds(space).reshape(2, -1)

    def mapping(trusted: np.ndarray) -> list[list[float]]:
        trusted = trusted & (low < high)
        centre = np.where(trusted, (low + high) / 2, 0)
        return [centre.tolist(), (2 / np.where(trusted, high - low, 2)).tolist()]

    by_dtype = mapping(high - low <= (2 if np.issubdtype(space.dtype, np.floating) else 255))
    whole = np.all((low % 1 == 0) & (high % 1 == 0))
    suitable = (low >= -10) & (low < 0) & (high > 0) & (high <= 10)
    by_bounds = mapping((high - low <= 2) | (whole & (high - low <= 255) & ~suitable))
    if hasattr(space, BY_DTYPE) or by_bounds == by_dtype:
        return Rescale(*by_dtype)
    return Rescale(*by_bounds, by_dtype=by_dtype)


def _bounds(space: spaces.Box) -> np.ndarray:
    """The low and the high ones as finite floats, [2, *shape]."""
    bounds: np.ndarray = np.array([space.low, space.high], float).clip(-1e30, 1e30)
    return bounds
