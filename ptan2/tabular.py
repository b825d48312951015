"""For envs small enough to list: states and actions are both numbered from 0."""

import torch
from torch import Tensor, nn

from ptan2._data._protocols import State
from ptan2._util import _checks
from ptan2.nets import Layer
from ptan2.records import Batch

__all__ = ["Model", "Table"]


class Table(Layer):
    """A table of Q-values, `q` of [S, A]. Agents take it as they do a net."""

    def __init__(self, states: int, actions: int) -> None:
        super().__init__()
        shape = _checks.count("states", states), _checks.count("actions", actions)
        self.q = nn.Parameter(torch.zeros(shape), requires_grad=False)

    def forward(self, states: Tensor) -> Tensor:
        return self.q[states.long()]


class Model:
    """What each action has led to from each state, by counting."""

    def __init__(self, states: int, actions: int) -> None:
        shape = _checks.count("states", states), _checks.count("actions", actions)
        self._tries = torch.zeros(shape, dtype=torch.float64)
        self._rewards = torch.zeros(shape, dtype=torch.float64)
        # Each arrival counts by its discount, so a termination leads nowhere.
        self._arrivals = torch.zeros(*shape, shape[0], dtype=torch.float64)

    def add(self, batch: Batch) -> None:
        """Count a batch of one-step records, which must be on the CPU."""
        tried, reached = (batch.states.long(), batch.actions.long()), batch.next_states.long()
        self._tries.index_put_(tried, self._tries.new_ones(len(batch)), accumulate=True)
        self._rewards.index_put_(tried, batch.rewards.double(), accumulate=True)
        self._arrivals.index_put_((*tried, reached), batch.discounts.double(), accumulate=True)

    def action_values(self, values: Tensor) -> Tensor:
        """The mean of `reward + discount * values[next state]`. [S] → [S, A], 0 where untried."""
        totals = self._rewards + self._arrivals @ values.cpu().double()
        return (totals / self._tries.clamp(min=1)).to(values)

    def state_dict(self) -> State:
        return {"tries": self._tries, "rewards": self._rewards, "arrivals": self._arrivals}

    def load_state_dict(self, state: State) -> None:
        _checks.same("a table of", list(state["tries"].shape), list(self._tries.shape))
        for name, counts in self.state_dict().items():
            counts.copy_(state[name])
