"""Adam's step as plain arithmetic, which a compiler can merge with the gradient's.

It works in place on the state of torch's own `Adam` or `AdamW`. So the optimizer and its
checkpoints stay as they are, and either kind of step may follow the other.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim import optimizer as torch_optimizer


class Group(NamedTuple):
    """One of the optimizer's groups of weights.

    Attributes:
        states: The optimizer's state for each weight. It is empty until the weight's first step.
        numbers: The rate, both betas, epsilon and the weight decay. They are in a tensor so that a
            schedule can change them without a new build.
    """

    weights: list[Tensor]
    states: list[dict[str, Tensor]]
    numbers: Tensor
    decays: bool
    decoupled: bool
    amsgrad: bool
    maximize: bool


class AdamReader:
    """Reads from an optimizer, before each update, what `step` needs."""

    def __init__(self, optimizer: torch.optim.Optimizer, device: torch.device) -> None:
        self._optimizer, self._device = optimizer, device
        self._numbers: dict[int, tuple[list[float], Tensor]] = {}

    def groups(self) -> list[Group] | None:
        """None if the optimizer has to make its own step."""
        optimizer = self._optimizer
        if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or _has_hooks(optimizer):
            return None
        groups = []
        for index, group in enumerate(optimizer.param_groups):
            if group["differentiable"] or any(map(torch.is_complex, group["params"])):
                return None
            numbers = [group["lr"], *group["betas"], group["eps"], group["weight_decay"]]
            groups.append(
                Group(
                    group["params"],
                    list(map(self._state_of, group["params"])),
                    self._as_tensor(index, list(map(float, numbers))),
                    decays=bool(group["weight_decay"]),
                    decoupled=group["decoupled_weight_decay"],
                    amsgrad=group["amsgrad"],
                    maximize=group["maximize"],
                )
            )
        return groups

    def _state_of(self, weight: Tensor) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self._optimizer.state.get(weight, {})
        if state and weight.is_cuda and state["step"].is_cpu:
            # An Adam that is not fused counts its steps on the CPU, where a CUDA graph cannot.
            state["step"] = state["step"].to(weight.device)
        return state

    def _as_tensor(self, index: int, numbers: list[float]) -> Tensor:
        """A group keeps one tensor, since a CUDA graph reads from a fixed address."""
        if index not in self._numbers:
            self._numbers[index] = [], torch.empty(5, dtype=torch.float64, device=self._device)
        written, tensor = self._numbers[index]
        if numbers != written:
            tensor.copy_(
                torch.tensor(numbers, dtype=torch.float64, device="cpu"), non_blocking=True
            )
            written[:] = numbers
        return tensor


def _has_hooks(optimizer: torch.optim.Optimizer) -> bool:
    return bool(
        optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or torch_optimizer._global_optimizer_pre_hooks
        or torch_optimizer._global_optimizer_post_hooks
    )


def has_state(groups: list[Group], gradients: Mapping[Tensor, Tensor]) -> bool:
    """Whether the optimizer has made its state for each weight that has a gradient."""
    return all(
        len(state) > 0 or weight not in gradients
        for group in groups
        for weight, state in zip(group.weights, group.states, strict=True)
    )


@torch.no_grad()
def step(group: Group, gradients: Mapping[Tensor, Tensor]) -> None:
    """Move each of the group's weights that has a gradient. Kingma and Ba 2015."""
    pairs = zip(group.weights, group.states, strict=True)
    moving = [(weight, state) for weight, state in pairs if weight in gradients]
    if not moving:
        return
    rate, beta1, beta2, eps, decay = group.numbers.unbind()
    counts = torch.stack([state["step"].add_(1) for _, state in moving]).double()
    # Stacking makes the compiler work these out once, and not again for each element of a weight.
    corrections = torch.stack([rate / (1 - beta1**counts), (1 - beta2**counts).rsqrt()])
    for index, (weight, state) in enumerate(moving):
        length, correction = corrections[:, index].unbind()
        gradient = -gradients[weight] if group.maximize else gradients[weight]
        if group.decays and group.decoupled:
            weight.mul_(1 - rate * decay)
        elif group.decays:
            gradient = gradient + decay * weight
        mean, square = state["exp_avg"], state["exp_avg_sq"]
        mean.add_((gradient - mean) * (1 - beta1))
        square.copy_(square * beta2 + gradient * gradient * (1 - beta2))
        if group.amsgrad:
            square = state["max_exp_avg_sq"].copy_(state["max_exp_avg_sq"].maximum(square))
        weight.sub_(length * mean / (square.sqrt() * correction + eps))
