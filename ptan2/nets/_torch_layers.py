"""The layers of torch that a blueprint can name, and the arguments that would make one again."""

import inspect
import re
from collections import OrderedDict
from collections.abc import Sequence

from torch import nn

Arguments = tuple[Sequence[object], dict[str, object]]

_FAMILIES = re.compile(
    r"torch\.nn\.modules\.(activation|batchnorm|channelshuffle|conv|dropout|flatten|instancenorm"
    r"|linear|normalization|padding|pixelshuffle|pooling|rnn|sparse|upsampling)"
)
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
TORCH_LAYERS: dict[str, type[nn.Module]] = {
    name: kind
    for name, kind in vars(nn).items()
    if isinstance(kind, type)
    and (kind in _CONTAINERS or _FAMILIES.fullmatch(kind.__module__))
    and not name.startswith("Lazy")  # Its first call makes it an ordinary layer.
}


def arguments_of(layer: nn.Module) -> Arguments:
    """Arguments for a layer like this one as it now is. torch keeps each under its own name."""
    children = dict(layer._modules)
    match layer:
        case nn.Sequential() if list(children) == [str(i) for i in range(len(children))]:
            return list(children.values()), {}
        case nn.Sequential() | nn.ModuleDict():
            return [children], {}
        case nn.ModuleList():
            return [list(children.values())], {}
        case nn.Linear():
            return (layer.in_features, layer.out_features, layer.bias is not None), {}
        case nn.Flatten():
            return (layer.start_dim, layer.end_dim), {}
    # The signatures of RNN, GRU and LSTM say only *args and **kwargs.
    signature = inspect.signature(nn.RNNBase if isinstance(layer, nn.RNNBase) else type(layer))
    values = dict(vars(layer))
    if isinstance(layer, nn.MultiheadAttention):
        values |= {"bias": layer.in_proj_bias is not None, "add_bias_kv": layer.bias_k is not None}
    elif "bias" in layer._parameters:
        values["bias"] = layer.bias is not None
    if isinstance(layer, nn.RNNBase):
        del values["mode"]
    kwargs = {
        name: values[name]
        for name, parameter in signature.parameters.items()
        if name in values and values[name] != parameter.default
    }
    if isinstance(layer, nn.RNN):
        kwargs["nonlinearity"] = layer.nonlinearity
    return (), kwargs


def construct(
    kind: type[nn.Module], args: Sequence[object], kwargs: dict[str, object]
) -> nn.Module:
    if kind is nn.Sequential and len(args) == 1 and isinstance(args[0], dict):
        args = [OrderedDict(args[0])]
    return kind(*args, **kwargs)


def uncompiled(layer: nn.Module) -> nn.Module:
    """The module that `torch.compile` has wrapped, or else `layer` itself."""
    while (inner := layer._modules.get("_orig_mod")) is not None:
        layer = inner
    return layer


def plain_name(path: str) -> str:
    """The dotted path that a layer or a weight would have if nothing were compiled."""
    return ".".join(name for name in path.split(".") if name != "_orig_mod")
