"""The work of one update: as torch usually does it, and in the form that torch can compile."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar, cast

import torch
from torch import Tensor

from ptan2._util import _nest
from ptan2.errors import InputError
from ptan2.optim import _adam
from ptan2.optim._gradients import clip_gradient
from ptan2.records import Batch

Result = TypeVar("Result")

_BATCH_FIELDS = tuple(field.name for field in dataclasses.fields(Batch))


class CannotCompile(Exception):
    """Its message says why. The call that raises it has changed nothing."""


class NotBuilt(Exception):
    """`compilable_step` was run as plain Python, and not as a build. It has changed nothing."""


def eager_step(
    loss_function: Callable[..., Result],
    args: tuple[object, ...],
    optimizer: torch.optim.Optimizer,
    grad_clip: float | None,
) -> Result:
    result = loss_function(*args)
    loss, weights = _loss_in(result), weights_of(optimizer)
    for weight in weights:
        weight.grad = None
    loss.backward(inputs=[weight for weight in weights if weight.requires_grad])
    if grad_clip is not None:
        clip_gradient(weights, grad_clip)
    optimizer.step()
    return map_tensors(Tensor.detach, result)


def compilable_step(
    loss_function: Callable[..., Result],
    args: tuple[object, ...],
    weights: list[Tensor],
    adam: list[_adam.Group] | None,
    grad_clip: float | None,
) -> tuple[Result, list[Tensor | None], bool]:
    """Return the detached result, each weight's gradient, and whether Adam's step has been made."""
    if not torch.compiler.is_dynamo_compiling():
        raise NotBuilt
    result = loss_function(*args)
    learning = [weight for weight in weights if weight.requires_grad]
    found = torch.autograd.grad(_loss_in(result), learning, allow_unused=True)
    # As after `backward`, each has memory of its own, laid out as its weight's. A fused optimizer
    # takes that for granted.
    gradients = {
        weight: torch.empty_like(weight).copy_(gradient)
        for weight, gradient in zip(learning, found, strict=True)
        if gradient is not None
    }
    if grad_clip is not None and gradients:
        _clip(list(gradients.values()), grad_clip)
    stepped = False
    if adam is not None and _adam.has_state(adam, gradients):
        for group in adam:
            _adam.step(group, gradients)
        stepped = True
    return map_tensors(Tensor.detach, result), [gradients.get(one) for one in weights], stepped


def _clip(gradients: list[Tensor], max_norm: float) -> None:
    """As `clip_gradient`, whose `_foreach_norm` the compiled C++ could call only through Python."""
    norm = torch.linalg.vector_norm(torch.stack([torch.linalg.vector_norm(g) for g in gradients]))
    scale = (max_norm / (norm + 1e-6)).clamp(max=1.0)
    for gradient in gradients:
        gradient.mul_(scale)


def weights_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _loss_in(result: object) -> Tensor:
    loss = result[0] if isinstance(result, tuple) and result else result
    if not (isinstance(loss, Tensor) and loss.numel() == 1):
        found = list(loss.shape) if isinstance(loss, Tensor) else type(loss).__name__
        raise InputError(f"The loss must be a tensor of one number, not {found}.")
    return loss


def map_tensors(function: Callable[[Tensor], Tensor], value: Result) -> Result:
    """Apply `function` to each tensor in a nest that may also hold batches and lists."""
    mapped: object = value
    if isinstance(value, Tensor):
        mapped = function(value)
    elif isinstance(value, Batch):
        mapped = Batch(*[map_tensors(function, getattr(value, name)) for name in _BATCH_FIELDS])
    elif isinstance(value, list):
        mapped = [map_tensors(function, item) for item in value]
    elif isinstance(value, tuple | dict):
        mapped = _nest.map_leaves(lambda leaf: map_tensors(function, leaf), value)
    return cast(Result, mapped)
