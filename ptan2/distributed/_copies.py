"""Copying a user's objects into a worker, and finding what such a copy would hold."""

import inspect
import io
import random
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import nn

from ptan2.agent import TargetNet
from ptan2.errors import InputError

_GENERATORS = np.random.Generator | np.random.RandomState | random.Random | torch.Generator


class _ToCpu(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, item: object) -> object:
        if type(item) is torch.device:
            return torch.device, ("cpu",)
        if type(item) is torch.Tensor and not item.is_cpu:  # A parameter's data comes here too.
            return item.cpu().__reduce_ex__(5)
        return super().reducer_override(item)


def pickled(value: object) -> bytes:
    """A copy for the CPU, with its lambdas and whatever the script has defined.

    Only a worker may load it. Here, that would rebind the script's classes to the copy's globals.
    """
    _ToCpu(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _parts_of(value: object, kind: Any) -> list[Any]:
    """Every object of that kind which would be sent along with `value`, even inside a lambda."""
    found: dict[int, Any] = {}

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> int | None:
            if isinstance(item, kind):
                found[id(item)] = item
            return 0 if isinstance(item, kind | torch.Tensor) else None  # 0: look no further.

    Finder(io.BytesIO()).dump(value)
    return list(found.values())


def nets_of(*values: object) -> nn.ModuleList:
    """The nets that a copy of `values` would hold. One that it would import anew is refused."""
    nets = _parts_of(values, nn.Module)
    for function in filter(inspect.isfunction, values):
        for name, used in inspect.getclosurevars(function).globals.items():
            net = used.model if isinstance(used, TargetNet) else used
            if isinstance(net, nn.Module) and net not in nets:
                raise InputError(
                    f"Each actor would import {function.__module__} and make its own {name}, which "
                    f"would never learn. Give {function.__name__} the net by functools.partial."
                )
    return nn.ModuleList(nets)


def reseed(value: object, seed: int) -> None:
    """Give each generator in `value` a stream of its own, and none that `seed` gives an env."""
    generators = _parts_of(value, _GENERATORS)
    for own, child in zip(
        generators, np.random.SeedSequence(seed).spawn(len(generators)), strict=True
    ):
        number = int(child.generate_state(1)[0])
        if isinstance(own, np.random.Generator):
            own.bit_generator.state = type(own.bit_generator)(child).state
        else:
            (own.manual_seed if isinstance(own, torch.Generator) else own.seed)(number)
