"""The earlier policies that a learner meets in self-play."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import nn

from ptan2._data._protocols import State
from ptan2._util._gym_types import Action, Observation, Space
from ptan2.agent import AgentStates, BaseAgent, RandomAgent, States
from ptan2.evaluate import Policy

_SIZE = 20
_STEPS_BETWEEN_COPIES = 2000
_AT_RANDOM = -1
# The shares of games against random play and against the newest copy. The rest meet any copy.
_RANDOM_GAMES, _NEWEST_GAMES = 1 / 3, 1 / 3
# Greedy copies would play the same few games over and over, so they slip this often.
_SLIPS = 0.15


class OpponentPool:
    """Copies of `net` from all through the run, and a random player.

    Against only its newest self a learner goes round in circles, and forgets how to punish the
    mistakes that it no longer makes. Once the pool is full, a new copy replaces any other.

    Args:
        rivals: Without this they are partners, and the newest copy always plays.
    """

    net: nn.Module

    def __init__(
        self, actions: Space, policy_of: Callable[[nn.Module], Policy], rivals: bool
    ) -> None:
        self._actions, self._policy_of, self._rivals = actions, policy_of, rivals
        self._random_player = RandomAgent(actions)
        self._copies: list[Policy] = []
        self.agents: list[BaseAgent] = []
        self._newest, self._steps = _AT_RANDOM, 0

    def draw(self) -> int:
        if not (self._rivals and self._copies):
            return self._newest
        luck = np.random.random()
        if luck < _RANDOM_GAMES:
            return _AT_RANDOM
        if luck < _RANDOM_GAMES + _NEWEST_GAMES:
            return self._newest
        return int(np.random.randint(len(self._copies)))

    def act(self, number: int, observation: Observation, agent_state: Any) -> tuple[Action, Any]:
        agent = self._random_player if number == _AT_RANDOM else self.agents[number]
        before = agent.initial_state() if agent_state is None else agent_state
        actions, after = agent([observation], [before])
        return actions[0], after[0]

    def count_steps(self, steps: int) -> None:
        before, self._steps = self._steps, self._steps + steps
        if before // _STEPS_BETWEEN_COPIES < self._steps // _STEPS_BETWEEN_COPIES:
            full = len(self._copies) == _SIZE
            self._newest = int(np.random.randint(_SIZE)) if full else len(self._copies)
            self._put(self._newest, self._policy_of(self.net))

    def _put(self, number: int, copy: Policy) -> None:
        agent = _Slipping(copy.agent_for(self._actions), self._random_player)
        self._copies[number : number + 1], self.agents[number : number + 1] = [copy], [agent]

    def state_dict(self) -> State:
        weights = [dict(copy.net.state_dict()) for copy in self._copies]
        return {"weights": weights, "newest": self._newest, "steps": self._steps}

    def load_state_dict(self, state: State) -> None:
        self._newest, self._steps = state["newest"], state["steps"]
        for number, weights in enumerate(state["weights"]):
            copy = self._policy_of(self.net)
            copy.net.load_state_dict(weights)
            self._put(number, copy)


class _Slipping(BaseAgent):
    """It plays one seat at a time."""

    def __init__(self, agent: BaseAgent, at_random: BaseAgent) -> None:
        self._agent, self._at_random = agent, at_random

    def initial_state(self) -> Any:
        return self._agent.initial_state()

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Action, AgentStates]:
        actions, next_states = self._agent(states, agent_states)
        if np.random.random() < _SLIPS:
            actions, _ = self._at_random(states, agent_states)
        return actions, next_states
