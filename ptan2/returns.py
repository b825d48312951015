"""Returns and advantages for steps in order. Tensors are [time, env] or [time], as in a `Rollout`.

A sum stops at an episode's end and at the last row. There it goes on with `discount *
next_value`, which is nothing after a termination, and the critic's guess after a truncation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter

import torch
from torch import Tensor

from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action, Observation
from ptan2._util._modes import Acting
from ptan2.errors import InputError
from ptan2.records import Rollout

__all__ = ["Estimates", "discounted", "estimate", "gae", "standardize"]


def discounted(
    rewards: Tensor, discounts: Tensor, ended: Tensor, next_values: Tensor | None = None
) -> Tensor:
    """Each step's reward plus the discounted rewards after it. No `next_values` means zeros."""
    next_values = torch.zeros_like(rewards) if next_values is None else next_values
    _same_shape(rewards, discounts=discounts, ended=ended, next_values=next_values)
    cut = ended.bool().clone()
    cut[-1:] = True
    return _sum_backwards(rewards + discounts * next_values * cut, discounts * ~cut)


def gae(
    rewards: Tensor,
    discounts: Tensor,
    ended: Tensor,
    values: Tensor,
    next_values: Tensor,
    lam: float = 0.95,
) -> Tensor:
    """Generalised advantage estimation: the TD errors from each step on, discounted by γλ.

    λ=0 trusts the critic after one step. λ=1 is the discounted return minus the value, which
    has less bias and more noise. Schulman et al. 2016.
    """
    _same_shape(rewards, discounts=discounts, ended=ended, values=values, next_values=next_values)
    errors = rewards + discounts * next_values - values
    return _sum_backwards(errors, _checks.fraction("lam", lam) * discounts * ~ended.bool())


def standardize(values: Tensor) -> Tensor:
    """To mean 0 and variance 1, so that one learning rate suits any scale of reward."""
    return (values - values.mean()) / (values.std(correction=0) + 1e-8)


@dataclass(slots=True, eq=False)
class Estimates:
    """A rollout's real steps, [S, ...].

    Attributes:
        returns: The critic's targets: each step's advantage plus its value.
        extras: Columns of your own, which minibatches carry along.
    """

    states: Observation
    actions: Action
    advantages: Tensor
    returns: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.returns)

    def minibatches(self, size: int) -> Iterator["Estimates"]:
        """Every step once, in a random order, `size` at a time."""
        columns = (self.states, self.actions, self.advantages, self.returns, self.extras)
        order = torch.randperm(len(self))
        shuffled = _nest.map_leaves(lambda leaf: leaf[order], columns)
        for start in range(0, len(self), _checks.count("size", size)):
            yield Estimates(*_nest.map_leaves(itemgetter(slice(start, start + size)), shuffled))


@torch.no_grad()
def estimate(
    rollout: Rollout, critic: Callable[[Observation], Tensor], lam: float = 0.95
) -> Estimates:
    """`gae` for a rollout, with values from `critic`, which maps S states to [S]."""

    def values_of(states: Observation) -> Tensor:
        values = torch.zeros_like(rollout.rewards)
        values[rollout.valid] = critic(states).flatten().to(values.dtype)
        return values

    states = rollout.flat(rollout.states)
    with Acting(critic, greedy=True):
        values, next_values = values_of(states), values_of(rollout.flat(rollout.next_states))
    advantages = gae(rollout.rewards, rollout.discounts, rollout.ended, values, next_values, lam)
    return Estimates(states, *rollout.flat((rollout.actions, advantages, advantages + values)))


def _sum_backwards(terms: Tensor, carries: Tensor) -> Tensor:
    """sums[t] = terms[t] + carries[t] * sums[t + 1]. In NumPy, whose small steps are cheaper."""
    sums, factors = terms.numpy(force=True).copy(), carries.numpy(force=True)
    for t in reversed(range(len(sums) - 1)):
        sums[t] += factors[t] * sums[t + 1]
    return torch.from_numpy(sums).to(terms.device)


def _same_shape(rewards: Tensor, **others: Tensor) -> None:
    for name, tensor in others.items():
        if tensor.shape != rewards.shape:
            raise InputError(
                f"{name} must have the rewards' shape {list(rewards.shape)}, "
                f"not {list(tensor.shape)}."
            )
