"""Running a net to act or to estimate values, which must leave the net as it was."""

import contextlib
import functools
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType

from torch import nn
from torch.nn.utils import parametrizations

# In training mode, each call of one of these moves its running statistics.
_TRACKING = (nn.modules.batchnorm._NormBase, parametrizations._SpectralNorm)
# In training mode, these drop units at random. The last three do so inside themselves.
_DROPPING = (nn.modules.dropout._DropoutNd, nn.RReLU, nn.RNNBase, nn.MultiheadAttention)


class Acting:
    """Inside `with Acting(model):`, BatchNorm and its like use their running statistics.

    With `greedy`, dropout is off too. All other layers keep their mode, since some noisy layers
    explore only in training mode. `model` is a net, one of its methods, or a function that uses it.
    """

    def __init__(self, model: object, greedy: bool = False) -> None:
        self._model = model
        self._kinds = _TRACKING + _DROPPING if greedy else _TRACKING
        self._switched: list[nn.Module] = []

    def __enter__(self) -> None:
        # This runs at every env step, where `modules()` would cost several times as much.
        model, kinds = self._model, self._kinds
        layers: list[nn.Module | None]
        layers = [model] if isinstance(model, nn.Module) else list(_nets_used_by(model))
        for layer in layers:
            if layer is not None:
                layers += layer._modules.values()
                if isinstance(layer, kinds) and layer.training:
                    layer.training = False
                    self._switched.append(layer)

    def __exit__(self, *error: object) -> None:
        while self._switched:
            self._switched.pop().training = True


def _nets_used_by(model: object) -> Iterator[nn.Module]:
    """The nets that a callable names, and those that are attributes of the objects it names."""
    for value in _named_by(model):
        if isinstance(value, nn.Module):
            yield value
        elif not isinstance(value, ModuleType | type):
            attributes = getattr(value, "__dict__", {}).values()
            yield from (item for item in attributes if isinstance(item, nn.Module))


def _named_by(model: object) -> Iterator[object]:
    if isinstance(model, MethodType):
        yield model.__self__
    elif isinstance(model, functools.partial):
        yield from (*_named_by(model.func), *model.args, *model.keywords.values())
    elif isinstance(model, FunctionType):
        yield from model.__defaults__ or ()
        yield from map(model.__globals__.get, model.__code__.co_names)
        for cell in model.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                yield cell.cell_contents
    else:
        yield model
