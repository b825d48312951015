"""A net's gradients, taken as one vector."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ptan2.errors import InputError


def clip_gradient(parameters: Iterable[Tensor], max_norm: float) -> None:
    """Like torch's `clip_grad_norm_`, whose overhead is a tenth of a small net's update."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    if gradients:
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_(max=1.0))


def set_gradient(parameters: Iterable[Tensor], gradient: Tensor) -> None:
    """Split one vector among the parameters as their `grad`, ready for an optimizer's step."""
    parameters = list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if gradient.shape != (sum(sizes),):
        raise InputError(f"The net has {sum(sizes)} weights, not {list(gradient.shape)}.")
    for parameter, piece in zip(parameters, gradient.split(sizes), strict=True):
        parameter.grad = piece.view_as(parameter).to(parameter, copy=True)
