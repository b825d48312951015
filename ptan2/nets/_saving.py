"""Copying and loading a net's weights in the same way, whether it is compiled or not."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import nn

from ptan2.errors import InputError
from ptan2.nets._torch_layers import plain_name, uncompiled


def plain_copy(net: nn.Module) -> nn.Module:
    """A copy of `net` in which no part is wrapped by `torch.compile`."""
    copied = copy.deepcopy(uncompiled(net))
    for layer in list(copied.modules()):
        for name, child in layer._modules.items():
            if child is not None and "_orig_mod" not in layer._modules:
                layer._modules[name] = uncompiled(child)
    return copied


def with_names_of(net: nn.Module, weights: Mapping[str, Any]) -> dict[str, Any]:
    """`weights` under the names that `net` has for them, which `torch.compile` changes."""
    names = {plain_name(name): name for name in net.state_dict()}
    return {names.get(plain_name(name), name): value for name, value in weights.items()}


def load_weights(net: nn.Module, weights: Mapping[str, object]) -> None:
    """`load_state_dict`, where either side may have been compiled, in whole or in part."""
    try:
        net.load_state_dict(with_names_of(net, weights))
    except RuntimeError as error:
        raise InputError(" ".join(str(error).split())) from error
