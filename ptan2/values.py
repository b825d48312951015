"""Four ways for a Q-net to describe its returns, behind one interface.

`Mean` is DQN's way, `Categorical` is C51's, `Quantile` is QR-DQN's and `Implicit` is IQN's. Each
joins a net from `nets` to its target and its loss from `losses`, so one update serves them all:

    kind = values.Quantile(count=8)
    net = kind.q_net(encoder, width, lambda size: nn.Linear(width, action_count * size))
    frozen = agent.TargetNet(net).target_model

    ahead = kind.predict_next(frozen, batch.next_states)
    targets = kind.target(batch.rewards, batch.discounts, ahead)
    costs, priorities = kind.loss(kind.predict(net, batch.states), batch.actions, targets)

The net may be inside a `masks.Masked`. B is the batch size, and A the number of actions.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ptan2 import losses, masks, nets
from ptan2._util import _checks
from ptan2._util._gym_types import Observation
from ptan2.errors import InputError
from ptan2.nets._masks import MASK, without_mask

__all__ = ["Categorical", "Implicit", "Kind", "Mean", "Prediction", "Quantile"]

_Net = TypeVar("_Net", bound=nn.Module)
_MakeHead = Callable[[int], nn.Module]


class Prediction(NamedTuple):
    """What a Q-net says of a batch of states.

    Attributes:
        q: The mean returns, [B, A]. Those of illegal actions are -inf.
        outputs: The net's own description, which no mask changes. Each kind says what it holds.
    """

    q: Tensor
    outputs: tuple[Tensor, ...]


class Kind(ABC):
    """A way to describe returns. It holds settings and no weights, so there is nothing to save."""

    @abstractmethod
    def q_net(self, encoder: nn.Module, width: int, make_head: _MakeHead) -> nn.Module:
        """A net which, like any Q-net, gives mean returns when it is called.

        Args:
            encoder: Gives `width` features.
            make_head: Called with a size, it makes the layers from those features to that many
                outputs for each action, [B, A · size].
        """

    @abstractmethod
    def predict(self, net: nn.Module, states: Observation) -> Prediction:
        """One pass through a net that `q_net` made."""

    def predict_next(self, net: nn.Module, next_states: Observation) -> Prediction:
        """`predict` for a target, whose action is chosen by this prediction's `q`."""
        return self.predict(net, next_states)

    @abstractmethod
    def target(
        self,
        rewards: Tensor,
        discounts: Tensor,
        ahead: Prediction,
        next_online: Tensor | None = None,
    ) -> Tensor:
        """reward + discount · the return that lies `ahead`, in the form that `loss` takes.

        For double Q-learning, give the online net's Q-values, [B, A], to choose the action by.
        """

    @abstractmethod
    def loss(
        self, prediction: Prediction, actions: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each sample's loss, and its priority for replay. Both are [B]."""


@dataclass(frozen=True)
class Mean(Kind):
    """One mean return for each action. The outputs are those alone, and a target is [B].

    Args:
        penalty: What a TD error costs. The priority is the error's size.
        temperature: Above 0 the target is soft: it follows softmax(Q / temperature), and counts
            that policy's entropy.
    """

    penalty: Callable[[Tensor], Tensor] = losses.huber
    temperature: float = 0.0

    def q_net(self, encoder: nn.Module, width: int, make_head: _MakeHead) -> nn.Module:
        return nn.Sequential(encoder, make_head(1))

    def predict(self, net: nn.Module, states: Observation) -> Prediction:
        q = _inside(net, nn.Module)(without_mask(net, states))
        return Prediction(_legal(q, net, states), (q,))

    def target(
        self,
        rewards: Tensor,
        discounts: Tensor,
        ahead: Prediction,
        next_online: Tensor | None = None,
    ) -> Tensor:
        if next_online is None:
            return losses.soft_q_target(rewards, discounts, ahead.q, self.temperature)
        (next_q,) = ahead.outputs
        as_one_quantile = next_q.unsqueeze(2)
        return losses.soft_quantile_target(
            rewards, discounts, as_one_quantile, self.temperature, next_q=next_online
        ).squeeze(1)

    def loss(
        self, prediction: Prediction, actions: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        (q,) = prediction.outputs
        errors = losses.td_error(q, actions, targets)
        return self.penalty(errors), errors.abs()


@dataclass(frozen=True)
class Categorical(Kind):
    """Probabilities of Z evenly spaced returns, from `v_min` to `v_max`.

    The outputs are logits, [B, A, Z], and the support, [Z]. A target is probabilities, [B, Z].
    An infinite end is open, as for `nets.Categorical`. There is no soft target, since the
    support would clip what entropy adds.

    Args:
        first_spread: A new net expects returns within about this much of 0: an atom's probability
            falls by e for each such distance. By default all atoms are about equally likely.
    """

    atoms: int
    v_min: float = -math.inf
    v_max: float = math.inf
    first_spread: float | None = None

    def q_net(self, encoder: nn.Module, width: int, make_head: _MakeHead) -> nn.Module:
        head = make_head(self.atoms)
        net = nets.Categorical(nn.Sequential(encoder, head), self.atoms, self.v_min, self.v_max)
        if self.first_spread is not None:
            distances = net.support.abs() / _checks.positive("first_spread", self.first_spread)
            with torch.no_grad():
                _last_bias(head).view(-1, self.atoms).copy_(-distances.clamp(max=10))
        return net

    def predict(self, net: nn.Module, states: Observation) -> Prediction:
        inner = _inside(net, nets.Categorical)
        logits = inner.logits(without_mask(net, states))
        q = logits.softmax(dim=2) @ inner.support
        return Prediction(_legal(q, net, states), (logits, inner.support))

    def target(
        self,
        rewards: Tensor,
        discounts: Tensor,
        ahead: Prediction,
        next_online: Tensor | None = None,
    ) -> Tensor:
        logits, support = ahead.outputs
        next_q = ahead.q if next_online is None else next_online
        return losses.categorical_target(rewards, discounts, logits, support, next_online=next_q)

    def loss(
        self, prediction: Prediction, actions: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits, _ = prediction.outputs
        costs = losses.categorical_loss(logits, actions, targets)
        return costs, costs


@dataclass(frozen=True)
class Quantile(Kind):
    """N evenly spaced quantiles of the return.

    The outputs are quantiles, [B, A, N], and their fractions. A target is N returns, [B, N].

    Args:
        count: N.
        kappa: Errors below this cost their square. 0 is plain quantile regression.
        temperature: As for `Mean`.
    """

    count: int = 8
    kappa: float = 1.0
    temperature: float = 0.0

    def q_net(self, encoder: nn.Module, width: int, make_head: _MakeHead) -> nn.Module:
        return nets.Quantiles(nn.Sequential(encoder, make_head(self.count)), self.count)

    def predict(self, net: nn.Module, states: Observation) -> Prediction:
        quantiles, fractions = _inside(net, nets.Quantiles).quantiles(without_mask(net, states))
        return Prediction(_legal(quantiles.mean(dim=2), net, states), (quantiles, fractions))

    def target(
        self,
        rewards: Tensor,
        discounts: Tensor,
        ahead: Prediction,
        next_online: Tensor | None = None,
    ) -> Tensor:
        next_q = ahead.q if next_online is None else next_online
        return losses.soft_quantile_target(
            rewards, discounts, ahead.outputs[0], self.temperature, next_q=next_q
        )

    def loss(
        self, prediction: Prediction, actions: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        quantiles, fractions = prediction.outputs
        costs = losses.quantile_loss(quantiles, fractions, actions, targets, self.kappa)
        return costs, costs


@dataclass(frozen=True)
class Implicit(Quantile):
    """Quantiles at N fractions that are drawn anew for each state, and which the net takes in.

    Args:
        choice_count: `predict_next` takes its Q-values from this many other fractions, so that a
            lucky draw does not both win the choice and become the target. Double Q-learning needs
            none. The outputs of `predict_next` are the quantiles alone.
    """

    choice_count: int = 32

    def q_net(self, encoder: nn.Module, width: int, make_head: _MakeHead) -> nn.Module:
        return nets.ImplicitQuantiles(encoder, width, make_head(1), self.count)

    def predict(self, net: nn.Module, states: Observation) -> Prediction:
        inner = _inside(net, nets.ImplicitQuantiles)
        quantiles, fractions = inner.quantiles(without_mask(net, states))
        return Prediction(_legal(quantiles.mean(dim=2), net, states), (quantiles, fractions))

    def predict_next(self, net: nn.Module, next_states: Observation) -> Prediction:
        inner = _inside(net, nets.ImplicitQuantiles)
        quantiles, q = inner.quantiles_and_q(without_mask(net, next_states), self.choice_count)
        return Prediction(_legal(q, net, next_states), (quantiles,))


def _inside(net: nn.Module, expected: type[_Net]) -> _Net:
    """The Q-net itself, without any `Masked` around it."""
    inner = net.net if isinstance(net, masks.Masked) else net
    if not isinstance(inner, expected):
        raise InputError(
            f"This kind of value needs a nets.{expected.__name__}, as its q_net makes, "
            f"not a {type(inner).__name__}."
        )
    return inner


def _legal(q: Tensor, net: nn.Module, states: Observation) -> Tensor:
    return masks.mask_scores(q, states[MASK]) if isinstance(net, masks.Masked) else q


def _last_bias(head: nn.Module) -> Tensor:
    """Of a dueling head it is the value stream's, as what all advantages share is taken away."""
    stream = head.value if isinstance(head, nets.Dueling) else head
    *_, last = (one for one in stream.modules() if isinstance(one, nn.Linear | nets.NoisyLinear))
    return last.bias
