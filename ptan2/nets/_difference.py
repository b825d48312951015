"""Whether two nets hold the same things, and so act alike."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType, ModuleType

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from ptan2.nets._layer import BOOKKEEPING, full_name, name_of
from ptan2.nets._torch_layers import plain_name, uncompiled


def first_difference(first: nn.Module, second: nn.Module) -> str | None:
    """The dotted path of a layer, tensor, attribute or hook that is not the same in both."""
    ours, theirs = dict(_parts(first)), dict(_parts(second))
    for path in ours | theirs:
        try:
            if path not in ours or path not in theirs:
                return path
            if _contents(ours[path]) != _contents(theirs[path]):
                return path
        except (RecursionError, TypeError):  # What cannot be read is not known to be the same.
            return path
    return None


def _parts(net: nn.Module) -> Iterator[tuple[str, object]]:
    layers = net.named_modules(prefix="net", remove_duplicate=False)
    plain = [(plain_name(path), layer) for path, layer in layers if uncompiled(layer) is layer]
    for position, (path, layer) in enumerate(plain):
        yield path, (position, name_of(layer) or full_name(type(layer)))
        skipped = {*BOOKKEEPING, "_is_torch_compile", *getattr(layer, "_not_saved", ())}
        members = {name: value for name, value in vars(layer).items() if name not in skipped}
        members.update(layer.named_parameters(recurse=False, remove_duplicate=False))
        members.update(layer.named_buffers(recurse=False, remove_duplicate=False))
        members["forward_pre_hooks"] = list(layer._forward_pre_hooks.values())
        members["forward_hooks"] = list(layer._forward_hooks.values())
        # An attribute that is None is absent from some of torch's listings, and present in others.
        yield from ((f"{path}.{name}", one) for name, one in members.items() if one is not None)


def _contents(value: object) -> object:
    """`value` in a form that `==` compares by what it holds, and not by its identity."""
    match value:
        case None | int() | str() | bytes() | type() | ModuleType() | set():
            return value
        case float():
            return value.hex()  # NaN is not equal to itself.
        case Tensor():
            flat = value.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
            digest = xxhash.xxh128_digest(flat.view(torch.uint8).numpy().data)
            return value.dtype, value.shape, digest
        case np.ndarray():
            return value.dtype, value.shape, value.tobytes()
        case nn.Module():
            return repr(value), _contents(value.state_dict())
        case Mapping():
            return _contents(list(value.items()))
        case Sequence():
            return [_contents(item) for item in value]
        case weakref.ref():
            return _contents(value())
        case FunctionType():
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            return value.__code__, _contents([value.__defaults__, captured])
    return _contents(value.__reduce_ex__(4))  # What `copy` would make it from.
