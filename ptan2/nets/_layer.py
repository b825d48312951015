"""`Layer`, and finding a layer's class by the name that a file has for it."""

import copy
import gc
import sys
import weakref
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from torch import nn

from ptan2.errors import InputError
from ptan2.nets._torch_layers import TORCH_LAYERS, Arguments

# A blueprint calls torch's layers and ours by their bare names. Any other layer's name starts
# with its module, and so has a dot in it. The two kinds can never be taken for each other.
_BUILT_IN = dict(TORCH_LAYERS)
_BUILT_IN_MODULES = ("ptan2.nets.", "ptan2.tabular")
# Every definition of each other layer, from the oldest to the newest.
_DEFINED: dict[str, list[weakref.ref[type[nn.Module]]]] = {}

BOOKKEEPING = frozenset({*vars(nn.Module()), "_arguments", "_compiled_call_impl"})
"""The attributes of a layer that its own constructor did not put there."""


class Layer(nn.Module):
    """Derive from this instead of `nn.Module`, and a saved policy can rebuild your layer.

    A layer remembers the arguments of its constructor. They may be numbers, strings, None, arrays,
    other such layers, torch's common layers, and lists, tuples and dicts of these. The constructor
    itself may make any modules that it likes. If it keeps an argument as a child, you may replace
    that child later. After any other change, a policy file holds only the weights.

    The file holds the names of the class and its module, and no code. Loading imports nothing, so
    import your class first. A script's classes go by the name of its file.
    """

    _arguments: Arguments
    _blueprint_name: ClassVar[str]
    _not_saved: ClassVar[tuple[str, ...]] = ()  # Attributes that are a mode, as `training` is.

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith(_BUILT_IN_MODULES):
            cls._blueprint_name = cls.__name__
            _BUILT_IN[cls.__name__] = cls
        else:
            cls._blueprint_name = full_name(cls)
            _DEFINED.setdefault(cls._blueprint_name, []).append(weakref.ref(cls))

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        layer = super().__new__(cls)
        layer.__dict__["_arguments"] = _copy_containers((args, kwargs))
        return layer


def arguments_now(layer: Layer) -> Arguments:
    """Its constructor's arguments. One that was kept as a child gives way to the present child."""
    args, kwargs = layer._arguments
    if not any(isinstance(value, nn.Module) for value in (*args, *kwargs.values())):
        return args, kwargs
    # Making another layer shows where each is kept. It gets copies, as it may change them.
    copied_args, copied_kwargs = copy.deepcopy((args, kwargs))
    another = type(layer)(*copied_args, **copied_kwargs)
    kept = {id(child): getattr(layer, name, None) for name, child in another.named_children()}
    return (
        [kept.get(id(copied), value) for copied, value in zip(copied_args, args, strict=True)],
        {key: kept.get(id(copied_kwargs[key]), value) for key, value in kwargs.items()},
    )


def name_of(layer: nn.Module) -> str | None:
    """What a blueprint calls the class of `layer`, or None if it cannot name that class."""
    kind = type(layer)
    name: str = vars(kind).get("_blueprint_name", kind.__name__)
    return name if "." in name or _BUILT_IN.get(name) is kind else None


def class_called(name: str) -> type[nn.Module]:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    if "." not in name:
        raise InputError(f"The saved net has an unknown layer, {name!r}.")
    in_function = "<locals>" in name
    if in_function:
        gc.collect()  # A class from an earlier call lingers until the collector runs.
    found = [kind for reference in _DEFINED.get(name, ()) if (kind := reference())]
    if not found:
        raise InputError(
            f"The saved net has the layer {name}, which is not defined in this process. Loading "
            "never imports code, so import that class first, use --play with the script that "
            "trained the net, or pass net= to load_policy."
        )
    if in_function and len(found) > 1:
        raise InputError(
            f"The saved net has the layer {name}, and its function has made {len(found)} classes "
            "of that name. Define the class outside the function, or pass net= to load_policy."
        )
    return found[-1]  # Running a notebook's cell again replaces its class.


def full_name(kind: type) -> str:
    return f"{_import_name(kind.__module__)}.{kind.__qualname__}"


def _import_name(module: str) -> str:
    """Every script is `__main__` while it runs, so use the name that would import it."""
    if module not in ("__main__", "__mp_main__"):
        return module
    script = sys.modules.get(module)
    if spec := getattr(script, "__spec__", None):
        return str(spec.name)
    return Path(getattr(script, "__file__", "__main__")).stem  # A notebook has no file.


def _copy_containers(value: Any) -> Any:
    """A constructor or its caller may change a list of sizes after the layer has seen it."""
    if type(value) in (list, tuple):
        return type(value)(map(_copy_containers, value))
    if type(value) is dict:
        return {key: _copy_containers(item) for key, item in value.items()}
    return value.copy() if type(value) is np.ndarray else value
