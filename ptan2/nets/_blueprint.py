"""A net's architecture as plain data, so that a saved policy loads without any of its code."""

from typing import Any, ClassVar, Self

import numpy as np
from torch import nn

from ptan2.errors import InputError


class Layer(nn.Module):
    """A ptan2 module. It remembers its constructor's arguments, which are its blueprint."""

    _known: ClassVar[dict[str, type[nn.Module]]] = {
        kind.__name__: kind for kind in (nn.Sequential, nn.Linear, nn.ReLU, nn.Tanh, nn.Flatten)
    }

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("ptan2."):
            Layer._known[cls.__name__] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls)
        layer.__dict__["_arguments"] = (args, kwargs)
        return layer


def describe(net: nn.Module) -> Any:
    """The blueprint of `net`, or None if it has a layer that `build` could not make."""
    try:
        return _describe(net)
    except LookupError:
        return None


def build(blueprint: Any) -> Any:
    if isinstance(blueprint, list):
        return [build(item) for item in blueprint]
    if not isinstance(blueprint, dict):
        return blueprint
    if blueprint["layer"] not in Layer._known:
        raise InputError(f"The saved net has an unknown layer, {blueprint['layer']!r}.")
    kwargs = {name: build(value) for name, value in blueprint["kwargs"].items()}
    return Layer._known[blueprint["layer"]](*build(blueprint["args"]), **kwargs)


def _describe(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if isinstance(value, int | float | str | None):
        return value
    name = type(value).__name__
    if Layer._known[name] is not type(value):
        raise LookupError(name)
    args, kwargs = _arguments(value)
    kwargs = {key: _describe(item) for key, item in kwargs.items()}
    return {"layer": name, "args": _describe(args), "kwargs": kwargs}


def _arguments(module: nn.Module) -> Any:
    match module:
        case Layer():
            return module.__dict__["_arguments"]
        case nn.Sequential():
            if not all(name.isdigit() for name, _ in module.named_children()):
                raise LookupError("named children")
            return list(module), {}
        case nn.Linear():
            return (module.in_features, module.out_features, module.bias is not None), {}
        case nn.Flatten():
            return (module.start_dim, module.end_dim), {}
    return (), {}
