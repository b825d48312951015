"""`Update`: a loss, its gradient and an optimizer's step, as one call."""

import warnings
from collections.abc import Callable
from typing import Generic

import torch

from ptan2._util import _checks
from ptan2.optim._compiled import CompiledUpdate
from ptan2.optim._step import CannotCompile, Result, eager_step


class Update(Generic[Result]):
    """One gradient step: `update(*args)` minimises `loss_function(*args)`.

    The function takes `Batch`es, tensors, nests of them, or nothing. It returns the loss, or a
    tuple that starts with it, and `update` returns the same, detached. Only the optimizer's own
    weights get gradients. An `Update` has no state to save.

    Args:
        compile: From the second call on, run the loss, the gradient and Adam's step as one graph
            of `torch.compile`. A new shape or Python value needs a new build, so a number that
            keeps changing belongs in a tensor. The optimizer's rate may be set as usual. Where
            compiling cannot work, it warns once and runs eagerly.
        compile_after: Run eagerly until the optimizer has made this many steps. Those of a state
            that it has loaded count too, so a resumed run changes over where a whole one would.
        grad_clip: Scale the gradient of all the optimizer's weights to at most this norm.
    """

    def __init__(
        self,
        loss_function: Callable[..., Result],
        optimizer: torch.optim.Optimizer,
        *,
        compile: bool = False,
        compile_after: int = 0,
        grad_clip: float | None = None,
    ) -> None:
        self._loss_function, self._optimizer = loss_function, optimizer
        self._grad_clip = None if grad_clip is None else _checks.positive("grad_clip", grad_clip)
        wait = _checks.count("compile_after", compile_after, minimum=0)
        self._compiled = (
            CompiledUpdate(loss_function, optimizer, self._grad_clip, wait) if compile else None
        )

    def __call__(self, *args: object) -> Result:
        obstacle = None
        if self._compiled is not None:
            try:
                return self._compiled(args)
            except CannotCompile as reason:
                obstacle = str(reason)
        # An error of the function's own comes out here, and is no reason to give up compiling.
        result = eager_step(self._loss_function, args, self._optimizer, self._grad_clip)
        if obstacle is not None:
            self._compiled = None
            warnings.warn(f"The update runs uncompiled, because {obstacle}.", stacklevel=1)
        return result
