"""C51: Q-learning on distributions over a fixed grid of returns. Bellemare et al. 2017."""

import torch
from torch import Tensor

from ptan2.errors import InputError
from ptan2.losses._td import of_actions, one_per_sample


def categorical_projection(
    probs: Tensor, rewards: Tensor, discounts: Tensor, support: Tensor
) -> Tensor:
    """The distribution of `reward + discount * return`, put back on the evenly spaced support.

    Each atom moves, and its mass is shared by the two atoms around where it lands: the nearer
    gets more. Mass that leaves the support stays on its edge. [B, Z], [B], [B], [Z] → [B, Z].
    """
    one_per_sample(probs, rewards=rewards, discounts=discounts)
    last = len(support) - 1
    moved = rewards.unsqueeze(1) + discounts.unsqueeze(1) * support
    position = ((moved - support[0]) * (last / (support[-1] - support[0]))).clamp(0, last)
    below = position.long().clamp(0, last - 1)
    upper_mass = (probs * (position - below)).to(probs.dtype)
    projected = torch.zeros_like(probs).scatter_add(1, below, probs - upper_mass)
    return projected.scatter_add(1, below + 1, upper_mass)


def categorical_target(
    rewards: Tensor,
    discounts: Tensor,
    next_logits: Tensor,
    support: Tensor,
    *,
    next_online: Tensor | None = None,
) -> Tensor:
    """The projected distribution of the best next action, [B, Z], from logits of [B, A, Z].

    For double Q-learning pass the online net's Q-values, [B, A], to choose that action.
    """
    if next_online is None:
        next_online = next_logits.softmax(dim=2) @ support
    probs = of_actions(next_logits, next_online.argmax(dim=1)).softmax(dim=1)
    return categorical_projection(probs, rewards, discounts, support)


def categorical_loss(logits: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
    """`categorical_divergence` for the actions taken. [B, A, Z], [B], [B, Z] → [B]."""
    return categorical_divergence(of_actions(logits, actions), targets)


def categorical_divergence(logits: Tensor, targets: Tensor) -> Tensor:
    """KL(target ‖ prediction). [B, Z], [B, Z] → [B].

    It has the gradient of the cross-entropy but falls to 0, so it also serves as a priority.
    """
    if logits.shape != targets.shape:
        raise InputError(
            f"Logits of {list(logits.shape)} do not fit targets of {list(targets.shape)}."
        )
    targets = targets.detach()
    log_probs = logits.log_softmax(dim=1)
    divergence = (torch.xlogy(targets, targets) - targets * log_probs).sum(dim=1)
    # Rounding can leave it just below 0. Lift the value and leave the gradient alone.
    return divergence - divergence.detach().clamp(max=0)
