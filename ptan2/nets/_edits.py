"""Applying the `edits` that some stored blueprints have. Saving writes none.

An edit is [kind, path, value]. The path is dotted, as the keys of a `state_dict` are.
"""

import contextlib
from typing import Any

import torch
from torch import nn

from ptan2.errors import InputError
from ptan2.nets._layer import BOOKKEEPING


def apply_edit(layer: nn.Module, kind: str, path: str, value: Any) -> None:
    parents, _, name = path.rpartition(".")
    owner = layer.get_submodule(parents)
    if name in BOOKKEEPING or name.startswith("__"):
        raise InputError(f"It changes {path}, which is no part of a layer's architecture.")
    # A child that is replaced by another keeps its place in the order.
    if not (isinstance(value, nn.Module) and name in owner._modules):
        with contextlib.suppress(AttributeError):
            delattr(owner, name)
    if kind == "set":
        setattr(owner, name, value)
    elif kind == "constant":
        owner.register_buffer(name, value, persistent=False)
    elif kind in ("parameter", "buffer"):
        tensor = torch.zeros(value["shape"], dtype=vars(torch)[value["dtype"]])
        if kind == "buffer":
            owner.register_buffer(name, tensor)
        else:
            setattr(owner, name, nn.Parameter(tensor, tensor.is_floating_point()))
    elif kind != "delete":
        raise InputError(f"It has an unknown kind of edit, {kind!r}.")
