"""Q-learning for the policy π = softmax(Q / temperature): Soft-DQN and Munchausen.

At a temperature of 0, π is greedy and each target is the plain one. Vieillard et al. 2020.
An action whose Q-value is -inf is illegal, and π leaves it out.
"""

from torch import Tensor

from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.losses._quantile import quantile_target
from ptan2.losses._td import of_actions, one_per_sample, value_target


def soft_q_target(rewards: Tensor, discounts: Tensor, next_q: Tensor, temperature: float) -> Tensor:
    """Bootstrap from π's mean Q-value plus temperature · its entropy. [B], [B], [B, A] → [B]."""
    return value_target(rewards, discounts, _soft_maximum(next_q, temperature))


def soft_quantile_target(
    rewards: Tensor,
    discounts: Tensor,
    next_quantiles: Tensor,
    temperature: float,
    *,
    next_q: Tensor | None = None,
) -> Tensor:
    """`soft_q_target` for each quantile. [B], [B], [B, A, M] → [B, M].

    π comes from `next_q`, [B, A], which by default is the quantiles' means.
    """
    if temperature == 0:
        return quantile_target(rewards, discounts, next_quantiles, next_online=next_q)
    one_per_sample(next_quantiles, rewards=rewards, discounts=discounts)
    next_q = next_quantiles.mean(dim=2) if next_q is None else next_q
    scaled_logs = _scaled_log_policy(next_q, temperature).unsqueeze(2)
    policy = (scaled_logs / temperature).softmax(dim=1)
    # An illegal action has a probability of 0 and a log of -inf, whose product would be NaN.
    values = (policy * (next_quantiles - scaled_logs)).masked_fill(policy == 0, 0).sum(dim=1)
    return rewards.unsqueeze(1) + discounts.unsqueeze(1) * values


def munchausen_bonus(
    q: Tensor, actions: Tensor, temperature: float, alpha: float = 0.9, floor: float = -1.0
) -> Tensor:
    """α · temperature · log π(action), to add to the rewards of a soft target. [B, A], [B] → [B].

    `q` is the target net's, in the states where the actions were taken. An action that it would
    not take is charged for that, down to α · `floor`, which widens the gaps between actions and
    keeps each policy near the last.
    """
    if not floor <= 0:
        raise InputError(f"floor must be at most 0, as a log-probability is, not {floor!r}.")
    scaled_logs = of_actions(_scaled_log_policy(q.detach(), temperature), actions)
    return _checks.fraction("alpha", alpha) * scaled_logs.clamp(floor, 0)


def _soft_maximum(q: Tensor, temperature: float) -> Tensor:
    """temperature · log Σ exp(Q / temperature), which equals Σ π · (Q - temperature · log π)."""
    best = q.amax(dim=1)
    if _checks.non_negative("temperature", temperature) == 0:
        return best
    return best + temperature * ((q - best.unsqueeze(1)) / temperature).logsumexp(dim=1)


def _scaled_log_policy(q: Tensor, temperature: float) -> Tensor:
    """temperature · log π, which stays finite where π rounds to 0."""
    return q - _soft_maximum(q, temperature).unsqueeze(1)
