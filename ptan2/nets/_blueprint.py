"""A net's blueprint is its architecture as plain data, from which a saved policy is rebuilt.

A layer is its name and its constructor's arguments.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np
import torch
from torch import nn

from ptan2._data._random import separate_globals
from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.nets._budget import Budget
from ptan2.nets._difference import first_difference
from ptan2.nets._edits import apply_edit
from ptan2.nets._layer import Layer, arguments_now, class_called, name_of
from ptan2.nets._saving import load_weights
from ptan2.nets._torch_layers import arguments_of, construct, uncompiled

# Lists and dicts inside each other. A layer takes two of them, so this is some 60 nested layers.
_DEEPEST = 128
# Not a seed that a program would use, or a constructor's random constants would seem repeatable.
_UNUSUAL_SEED = 0x9E3779B9


class Blueprint(TypedDict):
    """An argument is a plain value, an array, a list, a tuple, `{"dict": ...}` or a blueprint."""

    layer: str
    args: list[object]
    kwargs: dict[str, object]
    spaces: NotRequired[dict[str, Any]]  # A policy file notes them on its top layer.


def blueprint_of(net: nn.Module, *, strict: bool = False) -> Blueprint | None:
    """The layers of `net` as they now are, or None if `from_blueprint` could not make them.

    With `strict`, an `InputError` that says why takes the place of None.
    """
    try:
        with _one_line_errors(), separate_globals(_UNUSUAL_SEED):
            blueprint = _describe_layer(net)
            _require_same(net, from_blueprint(blueprint, net.state_dict()))
    except InputError:
        if strict:
            raise
        return None
    return blueprint


def from_blueprint(blueprint: Blueprint, weights: Mapping[str, object] | None = None) -> nn.Module:
    """A net with new weights, made of layers that are already defined. Nothing is imported.

    Give the `weights` that were saved with it, and a blueprint which asks for over twice their
    size plus 256 MiB is refused before the memory is taken. They are not loaded, but the net is
    in float64 if they all are.
    """
    if _checks.nested_over(_DEEPEST, blueprint):
        raise InputError(f"Its layers and their arguments are nested over {_DEEPEST} deep.")
    with _one_line_errors(), contextlib.nullcontext() if weights is None else Budget(weights):
        net = _build(blueprint)
    if not isinstance(net, nn.Module):
        raise InputError("Its blueprint is not a net.")
    tensors = [one for one in (weights or {}).values() if isinstance(one, torch.Tensor)]
    precisions = {tensor.dtype for tensor in tensors if tensor.is_floating_point()}
    return net.double() if precisions == {torch.float64} else net


def _require_same(net: nn.Module, rebuilt: nn.Module) -> None:
    with contextlib.suppress(InputError):  # The comparison names a weight that does not fit.
        load_weights(rebuilt, net.state_dict())
    if path := first_difference(net, rebuilt.train(net.training)):
        raise InputError(
            f"Its constructors do not make {path} as it now is: that was changed afterwards, "
            "or is random and not in the state_dict."
        )


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    """A constructor may raise anything at arguments that it was never meant to get."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"Its layers cannot be made ({type(error).__name__}: {cause}).") from error


def _build(blueprint: object) -> Any:
    if isinstance(blueprint, list | tuple):
        return type(blueprint)(_build(item) for item in blueprint)
    if not isinstance(blueprint, dict):
        return copy.copy(blueprint)  # A constructor may change an array that it is given.
    if "dict" in blueprint:
        return {key: _build(value) for key, value in blueprint["dict"].items()}
    kind, args = class_called(blueprint["layer"]), _build(blueprint["args"])
    kwargs = {name: _build(value) for name, value in blueprint["kwargs"].items()}
    try:
        layer = construct(kind, args, kwargs)
    except TypeError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The layer {blueprint['layer']} does not take the arguments that were saved: {cause}"
        ) from error
    for edit, path, value in blueprint.get("edits", ()):
        apply_edit(layer, edit, path, _build(value))
    return layer


def _describe_layer(layer: nn.Module) -> Blueprint:
    layer = uncompiled(layer)
    if (name := name_of(layer)) is None:
        raise InputError(
            f"Its {type(layer).__name__} is neither a nets.Layer nor one of torch's common layers."
        )
    args, kwargs = arguments_now(layer) if isinstance(layer, Layer) else arguments_of(layer)
    return {
        "layer": name,
        "args": [_describe(value) for value in args],
        "kwargs": {key: _describe(value) for key, value in kwargs.items()},
    }


def _describe(value: object) -> object:
    if isinstance(value, nn.Module):
        return _describe_layer(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value
    # The exact type matters: a file cannot hold a named tuple or an enum, for example.
    if type(value) is dict and all(type(key) is str for key in value):
        return {"dict": {key: _describe(item) for key, item in value.items()}}
    if type(value) is list:
        return [_describe(item) for item in value]
    if type(value) is tuple or type(value) is torch.Size:
        return tuple(_describe(item) for item in value)
    if type(value) in (bool, int, float, str, type(None)):
        return value
    raise InputError(f"It holds a {type(value).__name__}, which a file cannot.")
