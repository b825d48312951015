"""A net's blueprint is its architecture as plain data, from which a saved policy is rebuilt.

A layer is its name, its constructor's arguments and, if it was changed afterwards, its `edits`.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ptan2._data._random import separate_globals
from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.nets._budget import Budget
from ptan2.nets._edits import apply_edit, arguments, edits_between
from ptan2.nets._layer import Layer, class_called, name_of
from ptan2.nets._torch_layers import construct, uncompiled

# Lists and dicts inside each other. A layer takes two of them, so this is some 60 nested layers.
_DEEPEST = 128


def blueprint_of(net: nn.Module, *, strict: bool = False) -> Any:
    """The layers of `net` as they now are, or None if `from_blueprint` could not make them.

    With `strict`, an `InputError` that says why takes the place of None.
    """
    try:
        # Each layer is made anew to see how it has changed, and that draws random weights.
        with _one_line_errors(), separate_globals(0), Budget(net.state_dict()):
            blueprint, _ = _describe_layer(uncompiled(net))
            _check_depth(blueprint)
    except InputError:
        if strict:
            raise
        return None
    return blueprint


def from_blueprint(blueprint: Any, weights: Mapping[str, Any] | None = None) -> Any:
    """A net with new weights, made of layers that are already defined. Nothing is imported.

    Give the `weights` that were saved with it, and a blueprint which asks for over twice their
    size plus 256 MiB is refused before the memory is taken. They are not loaded.
    """
    _check_depth(blueprint)
    with _one_line_errors(), contextlib.nullcontext() if weights is None else Budget(weights):
        return _build(blueprint)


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


def _check_depth(blueprint: Any) -> None:
    if _checks.nested_over(_DEEPEST, blueprint):
        raise InputError(f"Its layers and their arguments are nested over {_DEEPEST} deep.")


def _build(blueprint: Any) -> Any:
    if isinstance(blueprint, list | tuple):
        return type(blueprint)(_build(item) for item in blueprint)
    if not isinstance(blueprint, dict):
        return blueprint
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


def _describe_layer(layer: Any) -> tuple[dict[str, Any], nn.Module]:
    """Its blueprint, and the new layer that this gives."""
    if (name := name_of(layer)) is None:
        raise InputError(
            f"Its {type(layer).__name__} is neither a nets.Layer nor one of torch's common layers."
        )
    keep_types = "." in name or not isinstance(layer, Layer)
    args, kwargs = arguments(layer)
    saved_args, new_args = _describe(list(args), keep_types)
    saved_kwargs, new_kwargs = _describe(kwargs, keep_types)
    blueprint = {"layer": name, "args": saved_args, "kwargs": saved_kwargs["dict"]}
    new = construct(type(layer), new_args, new_kwargs)
    for edit, path, value in list(edits_between(new, layer)):
        try:
            is_tensor = isinstance(value, Tensor)
            saved, made = (value.detach().cpu(),) * 2 if is_tensor else _describe(value, True)
        except InputError as error:
            raise InputError(f"{name}.{path} was changed after it was made. {error}") from error
        apply_edit(new, edit, path, made)
        blueprint.setdefault("edits", []).append([edit, path, saved])
    return blueprint, new


def _describe(value: Any, keep_types: bool) -> tuple[Any, Any]:
    """The value as a blueprint holds it, and as building that blueprint gives it back.

    Our layers take a list for any sequence. Other layers get back the types they were given.
    """
    if isinstance(value, nn.Module):
        return _describe_layer(uncompiled(value))
    if isinstance(value, np.ndarray | np.generic) and not keep_types:
        return value.tolist(), value.tolist()
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value, value.copy()
    if type(value) is dict and all(type(key) is str for key in value):
        saved, made = _describe(list(value.values()), keep_types)
        return {"dict": dict(zip(value, saved, strict=True))}, dict(zip(value, made, strict=True))
    # The exact type matters: a file cannot hold a named tuple or an enum, for example.
    if type(value) in (list, tuple, torch.Size) or (isinstance(value, tuple) and not keep_types):
        pairs = [_describe(item, keep_types) for item in value]
        kind = tuple if keep_types and isinstance(value, tuple) else list
        return kind(saved for saved, _ in pairs), kind(made for _, made in pairs)
    if type(value) in (bool, int, float, str, type(None)):
        return value, value
    raise InputError(f"It holds a {type(value).__name__}, which a file cannot.")
