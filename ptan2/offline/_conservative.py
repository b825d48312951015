"""What conservative Q-learning needs beside its losses: a weight, and actions to try."""

import math
from collections.abc import Callable, Sequence

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.distributions import Distribution

from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Observation
from ptan2.errors import InputError
from ptan2.losses import lagrange_loss

# Under a budget that cannot be met, or is always met, the weight would run off for ever.
_LOG_WEIGHT_LIMIT = math.log(1e6)


class PenaltyWeight(nn.Module):
    """Turns CQL's penalties into their share of the loss. Give its parameters to the optimizer.

    Args:
        weight: What the penalties are multiplied by. 0 switches CQL off.
        budget: Tune the weight as a Lagrange multiplier, starting from `weight`: it rises while
            the mean penalty is above this, and falls while it is below.
    """

    def __init__(self, weight: float, budget: float | None = None) -> None:
        super().__init__()
        self._weight, self._budget = _checks.non_negative("weight", weight), budget
        if budget is not None:
            if not (weight and math.isfinite(budget)):
                raise InputError("A tuned weight must start above 0, and have a finite budget.")
            self.log_weight = nn.Parameter(torch.tensor(math.log(weight)))

    @property
    def value(self) -> Tensor | float:
        return self._weight if self._budget is None else self.log_weight.detach().exp()

    def forward(self, penalties: Tensor) -> Tensor:
        """weight * penalties, [B]. Its gradient also moves a tuned weight."""
        if self._budget is None:
            return self._weight * penalties
        self.log_weight.data.clamp_(-_LOG_WEIGHT_LIMIT, _LOG_WEIGHT_LIMIT)
        tuning = lagrange_loss(self.log_weight, penalties, self._budget)
        return self.value * penalties + (tuning - tuning.detach())


@torch.no_grad()
def propose_actions(
    policies: Sequence[Distribution], space: spaces.Box, count: int
) -> tuple[Tensor, Tensor]:
    """`count` draws from each policy and as many uniform ones, for `continuous_cql_penalty`.

    Each policy is over a batch of B states. The result is the actions, [B, N, ...], and the
    log-density of each under the distribution that drew it, [B, N].
    """
    if not (policies and _checks.is_continuous(space) and space.is_bounded()):
        raise InputError(f"Proposals need a policy, and continuous actions with bounds: {space}.")
    shape = torch.Size([_checks.count("count", count)])
    actions = [policy.sample(shape) for policy in policies]
    densities = [policy.log_prob(drawn) for policy, drawn in zip(policies, actions, strict=True)]
    low, high = actions[0].new_tensor(space.low), actions[0].new_tensor(space.high)
    actions.append(low + (high - low) * torch.rand_like(actions[0]))
    densities.append(-(high - low).log().sum().expand_as(densities[0]))
    return torch.cat(actions).transpose(0, 1), torch.cat(densities).T


def value_each(
    critic: Callable[[tuple[Observation, Tensor]], Tensor], states: Observation, actions: Tensor
) -> Tensor:
    """A critic of (states, actions) on N actions for each state: [B, N, ...] gives [B, N]."""
    size, count = actions.shape[:2]
    repeated = _nest.map_leaves(lambda leaf: leaf.repeat_interleave(count, dim=0), states)
    return critic((repeated, actions.flatten(0, 1))).view(size, count)
