"""Q-learning on quantiles of the return, for QR-DQN and IQN. Dabney et al. 2018a and 2018b."""

import torch
from torch import Tensor

from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.losses._td import huber, of_actions, one_per_sample


def quantile_target(
    rewards: Tensor, discounts: Tensor, next_quantiles: Tensor, *, next_online: Tensor | None = None
) -> Tensor:
    """Equally likely returns through the best next action, [B, M], from quantiles of [B, A, M].

    `next_online` is other Q-values, [B, A], to choose that action by: the online net's for double
    Q-learning, or for IQN the means over other fractions.
    """
    one_per_sample(next_quantiles, rewards=rewards, discounts=discounts)
    best = (next_quantiles.mean(dim=2) if next_online is None else next_online).argmax(dim=1)
    return rewards.unsqueeze(1) + discounts.unsqueeze(1) * of_actions(next_quantiles, best)


def quantile_loss(
    quantiles: Tensor, fractions: Tensor, actions: Tensor, targets: Tensor, kappa: float = 1.0
) -> Tensor:
    """Pull each quantile to where its fraction of the targets lies below it.

    A target above costs `fraction` per unit and one below `1 - fraction`. Within `kappa` the
    cost is rounded off as in `huber`; 0 leaves the corner. It is summed over the N quantiles and
    averaged over the M targets. [B, A, N], [N] or [B, N], [B], [B, M] → [B].
    """
    errors = _pairwise_errors(quantiles, actions, targets)
    if fractions.shape not in (errors.shape[:2], errors.shape[1:2]):
        raise InputError(
            f"Fractions of {list(fractions.shape)} do not fit quantiles of {list(quantiles.shape)}."
        )
    costs = huber(errors, kappa) / kappa if _checks.non_negative("kappa", kappa) else errors.abs()
    fractions = fractions.unsqueeze(-1)
    return (torch.where(errors < 0, 1 - fractions, fractions) * costs).mean(dim=2).sum(dim=1)


def quantile_priority(quantiles: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
    """The absolute TD error between quantiles and targets, as a priority for replay.

    Like the loss, it is summed over the N quantiles and averaged over the M targets.
    [B, A, N], [B], [B, M] → [B].
    """
    return _pairwise_errors(quantiles.detach(), actions, targets).abs().mean(dim=2).sum(dim=1)


def _pairwise_errors(quantiles: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
    """Each target less each quantile of the action that was taken, [B, N, M]."""
    taken = of_actions(quantiles, actions)
    if targets.dim() != 2 or len(targets) != len(taken):
        raise InputError(f"targets must have shape [{len(taken)}, M], not {list(targets.shape)}.")
    return targets.detach().unsqueeze(1) - taken.unsqueeze(2)
