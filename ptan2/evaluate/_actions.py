"""From what a net chooses to an action inside the user's own action space."""

from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

from ptan2 import nets
from ptan2._data._state import restore, state_of
from ptan2._util import _checks
from ptan2._util._gym_types import Space
from ptan2.agent import AgentStates, BaseAgent, States
from ptan2.devices import to_numpy
from ptan2.errors import InputError

NUMBERED = (spaces.Discrete, spaces.MultiDiscrete)


class InSpace(BaseAgent):
    """Moves into `space` the actions of `agent`, which count from `first` and know no bounds."""

    def __init__(self, agent: BaseAgent, space: Any, first: int | np.ndarray = 0) -> None:
        self.agent, self.space, self._first = agent, space, first

    def initial_state(self) -> Any:
        return self.agent.initial_state()

    def __call__(self, states: States, agent_states: Any = None) -> tuple[np.ndarray, AgentStates]:
        actions, agent_states = self.agent(states, agent_states)
        space = self.space
        if actions.size != len(actions) * np.prod(space.shape):
            raise InputError(f"The net gives actions of {actions.shape[1:]}, not {space.shape}.")
        actions = actions.reshape(len(actions), *space.shape)
        if isinstance(space, NUMBERED):
            choices = actions - self._first
            if isinstance(space, spaces.MultiDiscrete) and (choices >= space.nvec).any():
                raise InputError(f"The net chose an action that {space} lacks. Give those -inf.")
            return (choices + space.start).astype(space.dtype), agent_states
        if not _checks.is_continuous(space):
            actions = actions.round()
        return actions.astype(float).clip(space.low, space.high).astype(space.dtype), agent_states

    def state_dict(self) -> object:
        return state_of(self.agent)

    def load_state_dict(self, state: object) -> None:
        restore(self.agent, state)

    def numbered_as(self, space: Space | None) -> BaseAgent:
        """This agent for an env that has `space`, and so may number the same actions otherwise."""
        alike = isinstance(space, NUMBERED) and isinstance(self.space, NUMBERED)
        return InSpace(self.agent, space, self._first) if alike else self


def compound_head(net: nn.Module) -> nn.Module | None:
    """Its head for actions of several parts, if it has one. Such a head applies its own `start`."""
    kinds = (nets.JointPolicy, nets.MultiDiscretePolicy)
    return next((layer for layer in net.modules() if isinstance(layer, kinds)), None)


def first_action(net: nn.Module) -> int | np.ndarray:
    """The number that `net` gives its lowest discrete action."""
    head = compound_head(net)
    return to_numpy(head.start) if isinstance(head, nets.MultiDiscretePolicy) else 0


def may_leave(net: nn.Module, space: Space | None) -> bool:
    """Whether what `net` chooses needs an offset, clipping or a cast to be inside `space`."""
    if isinstance(space, NUMBERED):
        uneven = isinstance(space, spaces.MultiDiscrete) and np.ptp(space.nvec) > 0
        return bool(uneven or np.any(space.start) or np.any(first_action(net)))
    if not isinstance(space, spaces.Box):
        return False
    head = _last_layer(net)
    ours = (nets.GaussianPolicy, nets.SquashedPolicy, nets.DeterministicPolicy)
    if not (isinstance(head, ours) and type(head) in ours):
        return True
    return not all(to_numpy(bound) in space for bound in (head.low, head.high))


def ends_in_an_action(net: nn.Module) -> bool:
    """Whether its output cannot be scores to choose from, as it is squashed or a single number."""
    last = _last_layer(net)
    return isinstance(last, nn.Tanh) or (isinstance(last, nn.Linear) and last.out_features == 1)


def _last_layer(net: nn.Module) -> nn.Module:
    if type(net) is nn.Sequential and len(net):
        return _last_layer(net[-1])
    if type(net) is nets.ActorCritic:
        return _last_layer(net.actor)
    if type(net) is nets.Recurrent or type(net) is nets.RecurrentActorCritic:
        return _last_layer(net.head)
    return net
