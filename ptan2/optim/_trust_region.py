"""TRPO's step: the longest that keeps the new policy near the old. Schulman et al. 2015.

Near the old weights, the KL divergence after a step s is sᵀFs / 2, where F is the Fisher matrix.
The best step for a given divergence is then along the natural gradient, F⁻¹g.
"""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from ptan2._util import _checks

Product = Callable[[Tensor], Tensor]


def conjugate_gradient(product: Product, b: Tensor, iterations: int = 10) -> Tensor:
    """Solve Ax = b for a symmetric, positive definite A that is known only by `product(v)` = Av."""
    x, residual, direction = torch.zeros_like(b), b, b
    error = first_error = residual @ residual
    for _ in range(_checks.count("iterations", iterations)):
        if error <= first_error * torch.finfo(b.dtype).eps ** 2:
            break
        image = product(direction)
        curvature = direction @ image
        if curvature <= 0:
            break
        x, residual = x + error / curvature * direction, residual - error / curvature * image
        error, last_error = residual @ residual, error
        direction = residual + error / last_error * direction
    return x


def fisher_product(kl: Tensor, parameters: Iterable[Tensor], damping: float = 0.0) -> Product:
    """v → (F + damping) v, without ever forming F.

    `kl` is the mean divergence of the policy from a detached copy of itself. Its Hessian is F.
    """
    weights = list(parameters)
    slope = _gradient(kl, weights, create_graph=True)
    return lambda v: _gradient(slope @ v, weights, retain_graph=True) + damping * v


def trust_region_step(
    parameters: Iterable[Tensor],
    measure: Callable[[], tuple[Tensor, Tensor]],
    max_kl: float = 0.01,
    damping: float = 0.1,
    iterations: int = 10,
) -> float:
    """Take the step, and return its divergence. If no step helps, change nothing and return 0.

    Args:
        measure: Returns the mean loss and the mean divergence from the old policy, at the
            weights that the parameters have when it is called.
        iterations: Of the conjugate gradient method.
    """
    weights, max_kl = list(parameters), _checks.positive("max_kl", max_kl)
    loss, kl = measure()
    downhill = -_gradient(loss, weights, retain_graph=True)
    fisher = fisher_product(kl, weights, _checks.non_negative("damping", damping))
    direction = conjugate_gradient(fisher, downhill, iterations)
    curvature = direction @ fisher(direction)
    if not curvature > 0:
        return 0.0
    step = direction * (2 * max_kl / curvature).sqrt()
    # The quadratic is only a model, so halve the step until the real thing agrees.
    with torch.no_grad():
        start = torch.cat([weight.flatten() for weight in weights])
        for halvings in range(10):
            _assign(weights, start + step / 2**halvings)
            new_loss, new_kl = measure()
            if new_loss < loss and new_kl <= max_kl:
                return float(new_kl)
        _assign(weights, start)
    return 0.0


def _gradient(output: Tensor, weights: Sequence[Tensor], **options: bool) -> Tensor:
    pieces = torch.autograd.grad(output, weights, None, materialize_grads=True, **options)
    return torch.cat([piece.flatten() for piece in pieces])


def _assign(weights: Sequence[Tensor], vector: Tensor) -> None:
    for weight, piece in zip(weights, vector.split([w.numel() for w in weights]), strict=True):
        weight.copy_(piece.view_as(weight))
