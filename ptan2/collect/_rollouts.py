"""PTAN's rollouts for A2C, which come with their returns. `RolloutSource` is quicker."""

from collections.abc import Iterator

import numpy as np
import torch

from ptan2._data import _migrations
from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _nest, _sizes
from ptan2._util._gym_types import Action, Observation
from ptan2._util._resumable import resumable
from ptan2.agent import BaseAgent
from ptan2.collect._player import Player
from ptan2.collect._step import Step, from_tuples, to_tuples
from ptan2.collect._steppers import Envs
from ptan2.returns import discounted


class ExperienceSourceRollouts(Player):
    """Yields (states, returns, actions, values), with `steps_count` rows for each env in turn.

    The agent must keep V(state) as its agent state, as `ActorCriticAgent` does. A return
    bootstraps from the value of the state reached, at a rollout's end and at a truncation. A
    vector env that spends a step on a reset gives one row fewer, as may an env that raised.
    """

    def __init__(
        self,
        env: Envs,
        agent: BaseAgent,
        gamma: float,
        steps_count: int = 5,
        *,
        env_seed: int | None = None,
    ) -> None:
        self.gamma = _checks.fraction("gamma", gamma)
        self.steps_count = _sizes.limited("steps_count", steps_count, _sizes.ROLLOUT_STEPS)
        self._values: list[float] = []
        super().__init__(env, agent, env_seed)
        self._require_fixed_shapes()

    def _begin(self, seed: int | None) -> None:
        super()._begin(seed)
        # The rollout so far, which outlasts an exception.
        self._steps: list[Step] = []
        self._step_values: list[float] = []
        self._rounds = 0

    @resumable
    def __iter__(self) -> Iterator[tuple[Observation, np.ndarray, Action, np.ndarray]]:
        while True:
            while self._rounds < self.steps_count:
                self._add_round(self.step_envs())
            rollout = self._rollout() if self._steps else None
            self._steps, self._step_values, self._rounds = [], [], 0
            if rollout is not None:
                yield rollout

    def _add_round(self, steps: list[Step]) -> None:
        self._steps += steps
        self._step_values += [self._values[step.env] for step in steps]
        self._rounds += 1

    def _rollout(self) -> tuple[Observation, np.ndarray, Action, np.ndarray]:
        taken = sorted(zip(self._steps, self._step_values, strict=True), key=lambda p: p[0].env)
        steps, values = zip(*taken, strict=True)
        states = _nest.stack([step.state for step in steps])
        actions = _nest.stack([step.action for step in steps])
        return states, self._returns(steps), actions, np.array(values, np.float32)

    def _cut_episodes(self, last_steps: list[Step]) -> None:
        if last_steps:
            self._add_round(last_steps)
        latest = {step.env: i for i, step in enumerate(self._steps)}
        for i in latest.values():
            self._steps[i] = self._steps[i]._replace(ended=True)

    def state_dict(self) -> State:
        held = to_tuples(self._steps), self._step_values, self._rounds
        return super().state_dict() | {"held": pack(held)}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        held = _migrations.held_steps(state, ([], [], 0))
        steps, self._step_values, self._rounds = unpack(held)
        self._steps = from_tuples(steps)
        if not self.episodes_open:
            self._cut_episodes([])

    def _act(self) -> Action:
        actions = super()._act()
        self._values = list(self.agent_states)  # Before an episode's end resets them.
        return actions

    def _returns(self, steps: tuple[Step, ...]) -> np.ndarray:
        cuts = [
            i
            for i, step in enumerate(steps)
            if step.ended or i + 1 == len(steps) or steps[i + 1].env != step.env
        ]
        reached = [steps[i].next_state for i in cuts]
        _, values = self.agent(reached, [self.agent.initial_state() for _ in cuts])
        next_values, ended = torch.zeros(len(steps)), torch.zeros(len(steps), dtype=torch.bool)
        next_values[cuts], ended[cuts] = torch.tensor([float(value) for value in values]), True
        rewards = torch.tensor([float(step.reward) for step in steps])
        discounts = torch.tensor([0.0 if step.terminated else self.gamma for step in steps])
        return discounted(rewards, discounts, ended, next_values).numpy()
