"""`Update`: a loss, its gradient and an optimizer's step, as one call."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.optim._compiled import CompiledUpdate, map_tensors
from ptan2.optim._gradients import clip_gradient
from ptan2.optim._programs import CannotCompile


class Update:
    """One gradient step: `update(*args)` minimises `loss_function(*args)`.

    The function takes `Batch`es, tensors, nests of them, or nothing. It returns the loss, or a
    tuple that starts with it, and `update` returns the same, detached. Only the optimizer's own
    weights get gradients. An `Update` has no state to save.

    Args:
        compile: Record the tensor operations of the first calls, and from then on repeat them
            without Python: as C++ on a CPU, and as a graph on CUDA. Whatever changes at each call
            must be an argument or a tensor that is written in place, but the optimizer's rate may
            be set as usual. Where compiling cannot work, it warns once and runs eagerly.
        grad_clip: Scale the gradient of all the optimizer's weights to at most this norm.
    """

    def __init__(
        self,
        loss_function: Callable[..., Any],
        optimizer: torch.optim.Optimizer,
        *,
        compile: bool = False,
        grad_clip: float | None = None,
    ) -> None:
        self._loss_function, self._optimizer = loss_function, optimizer
        self._grad_clip = None if grad_clip is None else _checks.positive("grad_clip", grad_clip)
        self._compiled = (
            CompiledUpdate(loss_function, self._differentiate, optimizer) if compile else None
        )

    def __call__(self, *args: Any) -> Any:
        if self._compiled is not None:
            try:
                return self._compiled(*args)
            except CannotCompile as reason:
                self._compiled = None
                warnings.warn(f"The update runs uncompiled, because {reason}.", stacklevel=2)
        result = self._differentiate(*args)
        self._optimizer.step()
        return result

    def _differentiate(self, *args: Any) -> Any:
        result = self._loss_function(*args)
        loss = result[0] if isinstance(result, tuple) and result else result
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            found = list(loss.shape) if isinstance(loss, Tensor) else type(loss).__name__
            raise InputError(f"The loss must be a tensor of one number, not {found}.")
        groups = self._optimizer.param_groups
        weights = [weight for group in groups for weight in group["params"]]
        for weight in weights:
            weight.grad = None
        loss.backward(inputs=[weight for weight in weights if weight.requires_grad])
        if self._grad_clip is not None:
            clip_gradient(weights, self._grad_clip)
        return map_tensors(Tensor.detach, result)
