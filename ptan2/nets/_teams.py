"""A net for each team of an env with several, behind the interface of one net."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.nn import functional as F

from ptan2._util import _nest
from ptan2._util._gym_types import Action, Observation
from ptan2.nets._distributions import SampleShape
from ptan2.nets._layer import Layer
from ptan2.nets._masks import OBSERVATION
from ptan2.records import Batch, Rollout

TEAM = "team"


class ByTeam(Layer):
    """Gives each row of a batch to its own team's net. The nets share no weights.

    An observation is a dict, with its team's number under "team", and what the member sees under
    that number as text. Q-values beyond a team's own actions are -inf.
    """

    def __init__(self, names: Sequence[str], nets: nn.ModuleList) -> None:
        super().__init__()
        self.names, self.nets = list(names), nets

    def forward(self, states: Observation) -> Any:
        rows, outputs = self._each(states, lambda net, own: net(own))
        if isinstance(outputs[0], Distribution):
            return _TeamPolicies(rows, outputs)
        return _merged(rows, outputs, -math.inf)

    # For Q-nets.

    def loss(
        self,
        loss_of: Callable[[nn.Module, nn.Module, Batch], tuple[Tensor, Tensor]],
        frozen: Any,
        batch: Batch,
    ) -> tuple[Tensor, Tensor]:
        """Each team's mean loss, added up, and each record's priority.

        `loss_of` gives those two for one team's net, its target net and its records.
        """
        all_rows, found = [], []
        for number, rows in _rows_by_team(batch.states):
            records = _records_of(batch, number, rows)
            all_rows.append(rows)
            found.append(loss_of(self.nets[number], frozen.nets[number], records))
        means, priorities = zip(*found, strict=True)
        return torch.stack(means).sum(), _merged(all_rows, priorities)

    # For `ActorCritic`s.

    def value(self, states: Observation) -> Tensor:
        values: Tensor = _merged(*self._each(states, lambda net, own: net.value(own)))
        return values

    def both(self, states: Observation) -> tuple[Distribution, Tensor]:
        rows, pairs = self._each(states, lambda net, own: net.both(own))
        policies, values = zip(*pairs, strict=True)
        return _TeamPolicies(rows, policies), _merged(rows, values)

    def track_states(self, states: Observation) -> None:
        self._each(states, lambda net, own: net.track_states(own))

    def scale_rewards(self, rollout: Rollout) -> Rollout:
        """Each team's rewards get a scale of their own."""
        joint, rewards = _joint(rollout.states), rollout.rewards
        net: Any
        for number, net in enumerate(self.nets):
            if (valid := rollout.valid & (joint[TEAM] == number)).any():
                earned = rollout.rewards * valid
                own = dataclasses.replace(
                    rollout, states=joint[str(number)], rewards=earned, valid=valid
                )
                rewards = net.scale_rewards(own).rewards.where(valid, rewards)
        return dataclasses.replace(rollout, rewards=rewards)

    def _each(
        self, states: Observation, work: Callable[[Any, Observation], Any]
    ) -> tuple[list[Tensor], list[Any]]:
        """The rows of each team that has any, and what the `work` gives for them."""
        teams = list(_rows_by_team(states))
        outputs = [work(self.nets[number], _own(states, number, rows)) for number, rows in teams]
        return [rows for _, rows in teams], outputs


class _TeamPolicies(Distribution):
    """Each of `policies` is over the actions of some `rows` of a batch."""

    def __init__(self, rows: Sequence[Tensor], policies: Sequence[Distribution]) -> None:
        self._rows, self._policies = rows, policies
        super().__init__(torch.Size([sum(map(len, rows))]), validate_args=False)

    @property
    def mean(self) -> Any:
        return _merged(self._rows, [policy.mean for policy in self._policies])

    @property
    def stddev(self) -> Any:
        return _merged(self._rows, [policy.stddev for policy in self._policies])

    def sample(self, sample_shape: SampleShape = ()) -> Any:
        return _merged(self._rows, [policy.sample() for policy in self._policies])

    def entropy(self) -> Any:
        return _merged(self._rows, [policy.entropy() for policy in self._policies])

    def log_prob(self, value: Action) -> Any:
        found = []
        for rows, policy in zip(self._rows, self._policies, strict=True):
            own = _nest.map_leaves(itemgetter(rows), value)
            is_vector = len(policy.event_shape) == 1
            found.append(policy.log_prob(own[:, : policy.event_shape[0]] if is_vector else own))
        return _merged(self._rows, found)


def _joint(states: Observation) -> Mapping[str, Any]:
    """With action masks, it is wrapped once more."""
    joint: Mapping[str, Any] = states.get(OBSERVATION, states)
    return joint


def _rows_by_team(states: Observation) -> Iterator[tuple[int, Tensor]]:
    teams = _joint(states)[TEAM]
    for number in teams.unique().tolist():
        yield number, (teams == number).nonzero().squeeze(1)


def _own(states: Observation, number: int, rows: Tensor) -> Observation:
    return _nest.map_leaves(itemgetter(rows), _joint(states)[str(number)])


def _records_of(batch: Batch, number: int, rows: Tensor) -> Batch:
    def part(name: str, column: Any) -> Any:
        return _own(column, number, rows) if "state" in name else column[rows]

    names = ("states", "actions", "rewards", "discounts", "next_states", "weights")
    columns = {name: part(name, getattr(batch, name)) for name in names}
    extras = {name: part(name, column) for name, column in batch.extras.items()}
    return Batch(**columns, indices=rows, extras=extras)


def _merged(rows: Sequence[Tensor], parts: Sequence[Any], padding: float = 0.0) -> Any:
    """The teams' results in the order of the batch. Narrower vectors are padded."""
    order = torch.cat(list(rows)).argsort()

    def merge(*pieces: Tensor) -> Tensor:
        if pieces[0].dim() == 2:
            width = max(piece.shape[1] for piece in pieces)
            pieces = tuple(F.pad(one, (0, width - one.shape[1]), value=padding) for one in pieces)
        return torch.cat(pieces)[order]

    return _nest.map_leaves(merge, *parts)
