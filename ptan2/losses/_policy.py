"""Losses of a policy. Unless it says otherwise, each argument and result is [B]."""

import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution

from ptan2.errors import InputError
from ptan2.losses._td import one_per_sample, value_target


def policy_gradient(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Make each action likelier in proportion to its advantage. Williams 1992."""
    one_per_sample(log_probs, log_probs=log_probs, advantages=advantages)
    return -log_probs * advantages.detach()


def entropy(policy: Distribution) -> Tensor:
    """The policy's entropy. Subtract a little of it from a loss, to keep exploring.

    Where there is no formula, as for a squashed Gaussian, it is estimated from one draw.
    """
    if type(policy).entropy is Categorical.entropy and isinstance(policy, Categorical):
        # torch puts the lowest float in place of a masked action's -inf, whose gradient overflows.
        terms: Tensor = policy.logits.clamp(min=-1e4) * policy.probs
        return -terms.sum(-1)
    try:
        return policy.entropy()
    except NotImplementedError:
        return -policy.log_prob(policy.rsample())


def surrogate(log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor) -> Tensor:
    """`policy_gradient` for an older policy's actions: -advantage * new / old probability."""
    one_per_sample(
        log_probs, log_probs=log_probs, old_log_probs=old_log_probs, advantages=advantages
    )
    return -(log_probs - old_log_probs.detach()).exp() * advantages.detach()


def ppo_clip(
    log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, clip: float = 0.2
) -> Tensor:
    """`surrogate`, with nothing to gain from moving a probability by more than the share `clip`.

    A move the wrong way still costs in full. Schulman et al. 2017.
    """
    advantages = advantages.detach()
    best = -advantages - clip * advantages.abs()  # The loss at a ratio of 1 ± clip.
    return torch.maximum(surrogate(log_probs, old_log_probs, advantages), best)


def kl_estimate(log_probs: Tensor, old_log_probs: Tensor) -> Tensor:
    """Its mean over the old policy's actions is KL(old ‖ new), and it is never negative."""
    one_per_sample(log_probs, log_probs=log_probs, old_log_probs=old_log_probs)
    log_ratio = log_probs - old_log_probs.detach()
    return log_ratio.expm1() - log_ratio


def deterministic_policy_loss(q: Tensor) -> Tensor:
    """Maximise the critic's value: `q` is Q(state, actor(state)). Silver et al. 2014."""
    one_per_sample(q, q=q)
    return -q


def sac_target(
    rewards: Tensor,
    discounts: Tensor,
    next_q: Tensor,
    next_log_probs: Tensor,
    temperature: Tensor | float,
) -> Tensor:
    """SAC's target, which adds the next action's entropy bonus. Haarnoja et al. 2018."""
    return value_target(rewards, discounts, -sac_policy_loss(next_q, next_log_probs, temperature))


def sac_policy_loss(q: Tensor, log_probs: Tensor, temperature: Tensor | float) -> Tensor:
    """Maximise Q and entropy. Both tensors are of an action from `rsample`, with its gradient."""
    one_per_sample(q, q=q, log_probs=log_probs)
    return torch.as_tensor(temperature).detach() * log_probs - q


def discrete_sac_target(
    rewards: Tensor,
    discounts: Tensor,
    next_q: Tensor,
    next_log_probs: Tensor,
    temperature: Tensor | float,
) -> Tensor:
    """`sac_target` as an exact mean over actions, from two [B, A]. Christodoulou 2019."""
    values = -discrete_sac_policy_loss(next_q, next_log_probs, temperature)
    return value_target(rewards, discounts, values)


def discrete_sac_policy_loss(q: Tensor, log_probs: Tensor, temperature: Tensor | float) -> Tensor:
    """`sac_policy_loss` as an exact mean over actions, from two [B, A]."""
    if q.dim() != 2 or q.shape != log_probs.shape:
        raise InputError(
            f"q and log_probs must both be [B, A], not {list(q.shape)} and {list(log_probs.shape)}."
        )
    # An action that is ruled out has a log-probability of -inf, and 0 * inf is NaN.
    each = sac_policy_loss(q.flatten(), log_probs.clamp(min=-1e4).flatten(), temperature)
    return (log_probs.exp() * each.view_as(q)).sum(dim=1)


def temperature_loss(log_temperature: Tensor, log_probs: Tensor, target_entropy: float) -> Tensor:
    """Raise the temperature, a scalar, while the policy's entropy is below its target."""
    one_per_sample(log_probs, log_probs=log_probs)
    return log_temperature * (-log_probs.detach() - target_entropy)
