"""The target network: a copy of a net that follows it with a delay."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ptan2._data._protocols import State
from ptan2._util import _checks
from ptan2.nets._saving import with_names_of


class TargetNet:
    """A copy of `model` that changes only when it is synced, so that TD targets stay stable.

    The copy is in eval mode, so that a forward pass neither moves BatchNorm's statistics nor
    drops units, and it takes no gradients.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.target_model: Any = copy.deepcopy(model).eval().requires_grad_(False)
        for layer in self.target_model.modules():
            if isinstance(layer, nn.RNNBase):
                layer.flatten_parameters()  # Copying splits the one block that cuDNN needs.

    def sync(self) -> None:
        """Hard update: copy the model."""
        self.target_model.load_state_dict(self.model.state_dict())

    @torch.no_grad()
    def alpha_sync(self, alpha: float) -> None:
        """Soft update: target ← alpha * target + (1 - alpha) * model."""
        alpha = _checks.fraction("alpha", alpha)
        blended, towards = [], []
        for old, new in zip(_tensors_of(self.target_model), _tensors_of(self.model), strict=True):
            if old.is_floating_point():
                blended.append(old)
                towards.append(new)
            else:
                old.copy_(new)
        if blended:  # One call, which on a GPU is one kernel.
            torch._foreach_lerp_(blended, towards, 1 - alpha)

    def state_dict(self) -> State:
        return dict(self.target_model.state_dict())

    def load_state_dict(self, state: State) -> None:
        self.target_model.load_state_dict(with_names_of(self.target_model, state))


def _tensors_of(net: nn.Module) -> list[Tensor]:
    """Its weights and buffers. A shared one comes once, so that it is not blended twice.

    This may run at every update, where `parameters()` and `buffers()` would cost five times more.
    """
    layers: list[nn.Module | None] = [net]
    tensors: list[Tensor | None] = []
    for layer in layers:
        if layer is not None:
            layers += layer._modules.values()
            tensors += layer._parameters.values()
            tensors += layer._buffers.values()
    return list({id(tensor): tensor for tensor in tensors if tensor is not None}.values())
