"""Agents that score each discrete action, and leave the choice to a selector."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptan2._data._protocols import State
from ptan2._data._state import restore, state_of
from ptan2._util import _nest
from ptan2.actions import (
    ActionSelector,
    ArgmaxActionSelector,
    EpsilonGreedyActionSelector,
    ProbabilityActionSelector,
)
from ptan2.agent._base import (
    AgentStates,
    ModelAgent,
    Preprocessor,
    States,
    default_states_preprocessor,
)
from ptan2.devices import Device, to_numpy


class NNAgent(ModelAgent):
    """observations → preprocessor → model → `_net_filter` → selector → actions.

    Its `state_dict` holds the selector's state.
    """

    def __init__(
        self,
        model: Callable[[Any], Any],
        action_selector: ActionSelector,
        device: Device | None = None,
        preprocessor: Preprocessor | None = default_states_preprocessor,
    ) -> None:
        super().__init__(model, device, preprocessor)
        self.action_selector = action_selector

    @abstractmethod
    def _net_filter(self, net_out: Any, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        """Split the model's output into the selector's scores and the next agent states."""

    def __call__(
        self, states: States, agent_states: AgentStates | None = None
    ) -> tuple[np.ndarray, AgentStates]:
        if agent_states is None:
            rows = _nest.leaves(states)[0] if isinstance(states, dict) else states
            agent_states = [None] * len(rows)
        with torch.set_grad_enabled(False):
            scores, agent_states = self._net_filter(self._run_model(states), agent_states)
        return self.action_selector(to_numpy(scores)), agent_states

    def _is_greedy(self) -> bool:
        selector = self.action_selector
        if isinstance(selector, EpsilonGreedyActionSelector) and selector.epsilon == 0:
            selector = selector.selector
        return isinstance(selector, ArgmaxActionSelector)

    def state_dict(self) -> State:
        return {"selector": state_of(self.action_selector)}

    def load_state_dict(self, state: State) -> None:
        restore(self.action_selector, state["selector"])


class DQNAgent(NNAgent):
    """For a model that returns Q-values, [B, A]."""

    def _net_filter(self, net_out: Tensor, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        return net_out, agent_states


class PolicyAgent(NNAgent):
    """For a model that returns action probabilities, or logits if `apply_softmax` is set."""

    def __init__(
        self,
        model: Callable[[Any], Any],
        action_selector: ActionSelector | None = None,
        device: Device | None = None,
        apply_softmax: bool = False,
        preprocessor: Preprocessor | None = default_states_preprocessor,
    ) -> None:
        if action_selector is None:
            action_selector = ProbabilityActionSelector()
        super().__init__(model, action_selector, device, preprocessor)
        self.apply_softmax = apply_softmax

    def _net_filter(self, net_out: Any, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        return (net_out.softmax(dim=1) if self.apply_softmax else net_out), agent_states


class ActorCriticAgent(PolicyAgent):
    """For a model that returns (policy, value). Each env's agent state is its latest value."""

    def _net_filter(self, net_out: Any, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        policy, values = net_out
        return super()._net_filter(policy, values.reshape(len(policy), -1).squeeze(1).tolist())
