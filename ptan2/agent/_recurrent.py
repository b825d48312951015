"""An agent that remembers its episode."""

import numpy as np
import torch

from ptan2._data._protocols import State
from ptan2._data._state import restore, state_of
from ptan2._util._gym_types import Action
from ptan2._util._modes import Acting
from ptan2.agent._base import (
    AgentStates,
    BaseAgent,
    ModelAgent,
    Preprocessor,
    States,
    default_states_preprocessor,
)
from ptan2.devices import Device, to_numpy, to_tensors
from ptan2.errors import InputError
from ptan2.nets import Recurrent


class RecurrentAgent(ModelAgent):
    """Takes each observation into the memory of `net`, and lets `agent` act on that memory.

    `RecurrentAgent(net, DQNAgent(net.head, selector))` is DRQN's. Each env's memory is its
    agent state, and so is wiped when its episode ends.
    """

    def __init__(
        self,
        net: Recurrent,
        agent: BaseAgent,
        device: Device | None = None,
        preprocessor: Preprocessor = default_states_preprocessor,
    ) -> None:
        if agent.initial_state() is not None:
            raise InputError(f"This {type(agent).__name__} has agent states of its own.")
        super().__init__(net, device, preprocessor)
        self.net, self.agent = net, agent

    def initial_state(self) -> np.ndarray:
        return np.zeros(self.net.size, np.float32)

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Action, AgentStates]:
        with torch.set_grad_enabled(False), Acting(self.net, self._is_greedy()):
            before = to_tensors(np.array(agent_states), self.device)
            inputs = self._inputs(states)
            memory = self.net(inputs, before)
        actions, _ = self.agent(self.net.head_input(inputs, memory), [None] * len(memory))
        return actions, list(to_numpy(memory))

    def _is_greedy(self) -> bool:
        return isinstance(self.agent, ModelAgent) and self.agent._is_greedy()

    def state_dict(self) -> State:
        return {"agent": state_of(self.agent)}

    def load_state_dict(self, state: State) -> None:
        restore(self.agent, state["agent"])
