"""An encoder of the user's own, as a layer that a policy file can name."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ptan2._data._saved_spaces import SavedSpace, describe_space, is_text, space_from
from ptan2._util._gym_types import Observation, Space
from ptan2._util._named import find_named, function_in, is_name, is_own_code
from ptan2.errors import InputError
from ptan2.nets._choose import has_units, image_layout, inputs_for
from ptan2.nets._encoders import SMALLEST_PICTURE, ConvEncoder
from ptan2.nets._inputs import Concat
from ptan2.nets._layer import Layer
from ptan2.nets._normalize import InputNormalizer
from ptan2.nets._text import TextEncoder

MakeEncoder = Callable[[Space], nn.Module]

UNNAMED: dict[str, MakeEncoder] = {}
"""Those that no import finds, such as a lambda, by the names that this process has given them."""


class OwnEncoder(Layer):
    """Standardises observations, keeping their form, and gives them to the user's module.

    Args:
        name: `module:Class`, which is called with the space. The module must have been imported.
        space: That of the observations, as plain data.
    """

    def __init__(self, name: str, space: SavedSpace, normalize: bool) -> None:
        super().__init__()
        self.standardize = _standardizer(space_from(space), normalize)
        self.module = _maker(name)(space_from(space))
        if not isinstance(self.module, nn.Module):
            raise InputError(f"The encoder {name} gave {self.module!r:.60}, and no torch module.")
        self.out_features = self._width(name, _example(space_from(space)))

    def forward(self, x: Observation) -> Tensor:
        features: Tensor = self.module(self.standardize(x))
        return features

    @torch.no_grad()
    def _width(self, name: str, example: Observation) -> int:
        try:
            features = self.eval()(example)
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"The encoder {name} fails on a batch of two: {error!r}") from error
        self.train()
        shape = list(features.shape) if isinstance(features, Tensor) else type(features).__name__
        if not (isinstance(shape, list) and len(shape) == 2 and shape[0] == 2):
            raise InputError(
                f"The encoder {name} must give [batch, features], but for a batch of 2 it gave "
                f"{shape}."
            )
        return int(shape[1])


def own_inputs(name: str, space: Space, normalize: bool, actions: Space | None = None) -> Layer:
    """The first stage of an encoder. With `actions` it takes pairs, as a critic's does."""
    if (described := describe_space(space)) is None:
        raise InputError(f"An encoder of your own takes arrays, and not observations of {space}.")
    if name not in UNNAMED and is_name(name):
        find_named(name, "encoder")
    own = OwnEncoder(name, described, normalize)
    if actions is None:
        return own
    return Concat([0, 1], [own, inputs_for(actions, normalize, False, ConvEncoder, False)])


def encoders_named_in(blueprint: object) -> Iterator[str]:
    """Those that must be imported before the blueprint's net can be made."""
    waiting = [blueprint]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict):
            if part.get("layer") == OwnEncoder.__name__ and isinstance(part.get("args"), list):
                yield from (name for name in part["args"][:1] if is_name(name))
            waiting += part.values()
        elif isinstance(part, list | tuple):
            waiting += part


def _maker(name: str) -> MakeEncoder:
    if name in UNNAMED:
        return UNNAMED[name]
    module, _, member = name.partition(":")
    maker: Any = getattr(sys.modules.get(module), member, None)
    if maker is None:
        raise InputError(
            f"The encoder {name} is not defined in this program. Give it again from Python, or "
            "train with one that stands at the top of a module, as module:Class."
        )
    is_module = isinstance(maker, type) and issubclass(maker, nn.Module)
    if not (is_module or ((function := function_in(maker)) and is_own_code(function))):
        raise InputError(
            f"The encoder {name} must be a subclass of torch.nn.Module, or a function of your own."
        )
    found: MakeEncoder = maker
    return found


class _Items(nn.Module):
    """A module for each item of a dict or a tuple."""

    def __init__(self, keys: Sequence[str] | None, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        self._keys, self.items = keys, nn.ModuleList(modules)

    def forward(self, x: Observation) -> Observation:
        if self._keys is not None:
            return {key: one(x[key]) for key, one in zip(self._keys, self.items, strict=True)}
        parts = x.unbind(1) if isinstance(x, Tensor) else x  # Agents make numbers into a vector.
        return tuple(one(part) for one, part in zip(self.items, parts, strict=True))


class _Numbers(nn.Module):
    """As float32. Each has its own statistics, but an image has them by channel."""

    def __init__(self, space: spaces.Box, normalize: bool) -> None:
        super().__init__()
        self._shape, self._by_channel, self._divisor = space.shape, len(space.shape) == 3, 1.0
        self.normalizer = None
        if not self._by_channel:
            self.normalizer = InputNormalizer(int(np.prod(space.shape))) if normalize else None
            return
        last, divisors = image_layout(space)
        side = min(space.shape[:2] if last else space.shape[1:])
        if normalize and (side < SMALLEST_PICTURE or has_units(space)):
            self.normalizer = InputNormalizer(space.shape[2 if last else 0], dim=3 if last else 1)
        else:
            self._divisor = max(divisors)

    def forward(self, x: Tensor) -> Tensor:
        x = x.float().reshape(x.shape[0], *self._shape)
        if self.normalizer is None:
            return x / self._divisor
        standard: Tensor = self.normalizer(x if self._by_channel else x.reshape(x.shape[0], -1))
        return standard.reshape(x.shape)


class _Cast(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        return x.to(self._dtype)


def _standardizer(space: Space, normalize: bool) -> nn.Module:
    match space:
        case spaces.Dict():
            return _Items(list(space), [_standardizer(one, normalize) for one in space.values()])
        case spaces.Tuple():
            return _Items(None, [_standardizer(one, normalize) for one in space])
        case spaces.Box():
            return _Numbers(space, normalize)
        case spaces.MultiBinary():
            return _Cast(torch.float32)
    return _AsBytes() if is_text(space) else _Cast(torch.int64)


class _AsBytes(nn.Module):
    """Text comes as strings from an agent, and as bytes from a rollout or into an export."""

    example: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("example", torch.zeros(0, dtype=torch.uint8), persistent=False)

    def forward(self, x: Tensor | Sequence[str]) -> Tensor:
        if isinstance(x, Tensor):
            return x
        return torch.from_numpy(TextEncoder.to_bytes(x)).to(self.example)


def _example(space: Space) -> Observation:
    """A batch of two."""
    if isinstance(space, spaces.Dict):
        return {key: _example(item) for key, item in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_example, space))
    if is_text(space):
        return ["a", "b"]
    first = np.broadcast_to(getattr(space, "start", 0), space.shape or ())
    return torch.tensor(np.stack([first, first]))
