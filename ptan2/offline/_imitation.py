"""Losses that keep a policy near logged actions, while it goes on learning from rewards."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Distribution, Normal

from ptan2 import losses, nets
from ptan2._util import _nest
from ptan2._util._gym_types import Action, Observation

# With this bonus, a choice that the logs always make is about seven times as likely as any other.
_ENTROPY = 0.7


def action_distance(actions: Tensor, logged: Tensor, radius: Tensor) -> Tensor:
    """The squared distance for each of B continuous actions, as if their bounds were ±1."""
    return ((actions - logged) / radius).square().reshape(len(actions), -1).sum(dim=1)


@torch.no_grad()
def critic_slope(
    critic: Callable[[tuple[Observation, Tensor]], Tensor],
    states: Observation,
    actions: Tensor,
    radius: Tensor,
) -> Tensor:
    """How steeply Q-values change with these actions on average, as if their bounds were ±1.

    An actor that climbs Q, and pays `weight · slope · action_distance`, ends up about
    1 / (2 · weight) from the logged actions. That holds whatever the rewards and the horizon are.
    """
    slopes = torch.func.grad(lambda varied: critic((states, varied)).sum())(actions.detach())
    steepness: Tensor = (slopes * radius).reshape(len(actions), -1).norm(dim=1).mean()
    return steepness


def leeway_weight(distances: Tensor, leeway: float) -> Tensor:
    """The weight at which such an actor strays by `leeway` times the noise in the logged actions.

    Logs show what another action would earn only as far as they have tried others. The mean of
    `distances` is noise² + stray², and this solves stray = 1 / (2 · weight) = leeway · noise.
    """
    spread = distances.detach().mean().sqrt().clamp(min=1e-3)
    return math.hypot(1, 1 / leeway) / (2 * spread)


def imitation_loss(policy: Distribution, logged: Action) -> Tensor:
    """Like -log π(logged), [B], but it leaves the policy random enough to explore.

    A Gaussian's mean moves and its spread stays. A choice gets an entropy bonus.
    """
    if isinstance(policy, nets.JointDistribution):
        parts = _nest.map_leaves(imitation_loss, policy.parts, logged)
        return torch.stack(_nest.leaves(parts)).sum(dim=0)
    if isinstance(normal := getattr(policy, "base_dist", None), Normal):
        return action_distance(normal.loc, logged, normal.scale.detach()) / 2
    return -policy.log_prob(logged) - _ENTROPY * losses.entropy(policy)
