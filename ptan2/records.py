"""What flows from a source to a loss: single records, and batches of them as tensors."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action, Observation
from ptan2.devices import Device, to_tensors
from ptan2.errors import InputError

__all__ = [
    "Batch",
    "Experience",
    "ExperienceFirstLast",
    "Rollout",
    "stack_records",
]

LONGEST_HORIZON = 10_000
"""With no discount, a return is taken to sum this many rewards."""


@dataclass(frozen=True)
class Experience:
    """One env step. `done_trunc` says that it ended the episode, for either reason."""

    state: Observation
    action: Action
    reward: Any
    done_trunc: bool


@dataclass(frozen=True)
class ExperienceFirstLast:
    """Up to n steps as one transition, whose target is `reward + discount * value(next_state)`.

    Attributes:
        reward: The discounted sum over the k steps that were taken.
        last_state: None if the episode ended within those steps, and otherwise `next_state`.
        next_state: The observation that was reached, at an episode's end too.
        discount: γ^k, or 0 if the episode terminated. Truncation does not zero it. None
            means unknown, as in a record made by hand from four values.
        priority: Its first priority in a prioritized buffer. None means the highest so far.
    """

    state: Observation
    action: Action
    reward: Any
    last_state: Observation
    next_state: Observation = field(default=None, kw_only=True, repr=False, compare=False)
    discount: Any = field(default=None, kw_only=True, repr=False, compare=False)
    priority: float | None = field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.next_state is None:
            object.__setattr__(self, "next_state", self.last_state)


@dataclass(frozen=True)
class ExperienceWithOneStep(ExperienceFirstLast):
    """An n-step record that also carries its first step, for a 1-step loss on the same sample."""

    one_step_reward: Any
    one_step_next_state: Observation
    one_step_discount: float


@dataclass(frozen=True)
class ExperienceWithNextAction(ExperienceFirstLast):
    """A logged record, with the action that was taken next. At an episode's end it is the last."""

    next_action: Action


@dataclass(frozen=True)
class ExperienceOfTeam(ExperienceFirstLast):
    """A record from an env with many agents, which says whose it is."""

    team: str
    agent: Hashable


@dataclass(frozen=True)
class ExperienceSequence(ExperienceFirstLast):
    """T steps in a row from one episode, each with its n-step reward and discount.

    `state` holds K + T + n observations: K for the burn-in, one for each step, and the n that
    follow. `action`, `reward` and `discount` are [T]. Where the episode has too few steps, before
    or after, a part is padded at its end. `next_state` is the last observation that was reached.

    Attributes:
        memory: The agent's state before the first real observation.
        burn_in_mask: [K], true for real observations.
        mask: [T], true for real steps.
        steps_ahead: [T], how many places after a step's observation its next state is.
    """

    memory: Any
    burn_in_mask: np.ndarray
    mask: np.ndarray
    steps_ahead: np.ndarray


@dataclass(slots=True, eq=False)
class Batch:
    """B records as tensors. States may be dicts or tuples of tensors; text stays a list.

    Attributes:
        weights: Importance weights, which are ones unless replay is prioritized.
        indices: The buffer slots that the records came from, for `update_priorities`. They are
            an array, except in a `DeviceBuffer`'s batches.
        extras: A column for each further field of a record subclass.
    """

    states: Observation
    actions: Action
    rewards: Tensor
    discounts: Tensor
    next_states: Observation
    weights: Tensor
    indices: np.ndarray | Tensor
    extras: dict[str, Any]

    def __len__(self) -> int:
        return len(self.rewards)

    def returns_if_repeated(self) -> Tensor:
        """reward / (1 - discount) for each step: what it would earn if it came again and again.

        A return is reward + discount · another return, so none lies beyond the extremes of these.
        """
        worth = self.rewards / (1 - self.discounts).clamp(min=1 / LONGEST_HORIZON)
        # The padding of a sequence takes the value of its first step.
        return worth.where(self.extras["mask"], worth[:, :1]) if worth.dim() == 2 else worth

    @classmethod
    def from_records(
        cls,
        records: Sequence[ExperienceFirstLast],
        device: Device = "cpu",
        gamma: float | None = None,
    ) -> "Batch":
        """`gamma` is the discount of records that lack one: pass γ^n for n-step records."""
        if not records:
            raise InputError("Cannot make a Batch of no records.")
        return cls.from_columns(stack_records(records), device, gamma)

    @classmethod
    def from_columns(
        cls,
        columns: Mapping[str, Any],
        device: Device = "cpu",
        gamma: float | None = None,
        *,
        indices: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "Batch":
        """Make a batch from arrays that are laid out as `stack_records` returns them.

        Any column beyond the five of an `ExperienceFirstLast` goes into `extras`.
        """
        rest = dict(columns)
        discounts = rest.pop("discount")
        # One cheap pass finds both marks of `row_of`. A sequence's discounts are always known.
        if discounts.ndim == 1 and not discounts.dot(discounts) < np.inf:
            if gamma is None:
                raise InputError(
                    "These records have no discount, as they were made from four values. "
                    "Pass gamma= (γ^n for n-step records), or give each record discount=."
                )
            gamma = _checks.fraction("gamma", gamma)
            discounts = np.nan_to_num(discounts, nan=gamma, neginf=0.0)
        rewards = to_tensors(rest.pop("reward"), device)
        return cls(
            to_tensors(rest.pop("state"), device),
            to_tensors(rest.pop("action"), device),
            rewards if rewards.dtype is torch.float32 else rewards.float(),
            to_tensors(discounts.astype(np.float32), device),
            to_tensors(rest.pop("next_state"), device),
            to_tensors(np.ones(len(discounts), np.float32) if weights is None else weights, device),
            np.arange(len(discounts)) if indices is None else indices,
            to_tensors(rest, device) if rest else rest,
        )


@dataclass(slots=True, eq=False)
class Rollout:
    """Steps in the order that they were taken, as tensors of [time, env, ...], or of [time, ...].

    Attributes:
        discounts: γ, or 0 where the episode terminated. Truncation does not zero it.
        next_states: The observation that each step reached, at an episode's end too.
        ended: The row after this one belongs to another episode.
        valid: False where a vector env only reset itself. Such a row is not a transition, and
            has `ended` set and a reward and discount of 0.
    """

    states: Observation
    actions: Action
    rewards: Tensor
    discounts: Tensor
    next_states: Observation
    ended: Tensor
    valid: Tensor

    def __len__(self) -> int:
        return len(self.rewards)

    def flat(self, column: Any) -> Any:
        """The rows of `column` that are steps, with time and env as one axis."""
        return _nest.map_leaves(lambda leaf: leaf[self.valid], column)

    def to(self, device: Device) -> "Rollout":
        return Rollout(*to_tensors(tuple(getattr(self, f.name) for f in fields(self)), device))

    @classmethod
    def join(cls, rollouts: Sequence["Rollout"]) -> "Rollout":
        """One after another in time."""
        if not rollouts:
            raise InputError("Cannot join no rollouts.")
        columns = ([getattr(rollout, f.name) for rollout in rollouts] for f in fields(cls))
        return cls(*(_nest.map_leaves(lambda *parts: torch.cat(parts), *c) for c in columns))


_OWN_FIELDS = frozenset(f.name for f in fields(ExperienceFirstLast))


@functools.cache
def _extra_fields(kind: type) -> tuple[str, ...]:
    if not issubclass(kind, ExperienceFirstLast):
        raise InputError(
            f"Batches and column storages need ExperienceFirstLast records, not {kind.__name__}."
        )
    return tuple(f.name for f in fields(kind) if f.name not in _OWN_FIELDS)


def row_of(record: ExperienceFirstLast) -> dict[str, Any]:
    """The values that a batch needs from one record, by name, with no None among them.

    The names are `state`, `action`, `reward`, `discount`, `next_state` and a subclass's further
    fields. An unknown discount is NaN if the episode went on and -inf if it ended. The state
    takes the place of a missing next state, whose discount of 0 keeps it out of every target.
    """
    kind: type = type(record)
    extras = _extra_fields(kind)
    next_state, discount = record.next_state, record.discount
    if discount is None:
        discount = -np.inf if record.last_state is None else np.nan
    if next_state is None:
        next_state = record.state if record.last_state is None else record.last_state
    elif record.last_state is not None and not _nest.equal(record.last_state, next_state):
        raise InputError(
            "This record's last_state and next_state differ. When you edit one, set the other too."
        )
    row = {
        "state": record.state,
        "action": record.action,
        "reward": record.reward,
        "discount": discount,
        "next_state": next_state,
    }
    for name in extras:
        row[name] = getattr(record, name)
    return row


class Columns(dict[str, Any]):
    """Records by column. `ended` says which have no `last_state`, which no column does."""

    def __init__(self, columns: Mapping[str, Any], ended: Sequence[bool]) -> None:
        super().__init__(columns)
        self.ended = ended


def stack_records(records: Sequence[ExperienceFirstLast]) -> dict[str, Any]:
    """The `row_of` each of B records, stacked into one array of [B, ...] for each name."""
    rows = [row_of(record) for record in records]
    if any(row.keys() != rows[0].keys() for row in rows):
        raise InputError("Cannot stack records that have different fields.")
    columns = {name: _nest.stack([row[name] for row in rows]) for name in rows[0]}
    return Columns(columns, [record.last_state is None for record in records])
