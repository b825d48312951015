"""A source of sequences, for recurrent nets.

With burn_in=1, length=2 and steps_count=1, an episode that sees 0 to 5 in five steps gives three
records. A dot is padding.

    burn-in  steps  next
    .        0 1    2
    1        2 3    4
    3        4 5    .       Only 4 is a step here: 5 is the episode's last observation.
"""

from typing import TypeVar

import numpy as np

from ptan2._data._protocols import State
from ptan2._util import _checks, _nest, _sizes
from ptan2._util._gym_types import Observation
from ptan2.agent import BaseAgent
from ptan2.collect._player import Shaper
from ptan2.collect._sources import ExperienceSource
from ptan2.collect._step import Step
from ptan2.collect._steppers import Envs
from ptan2.collect._window import Window, first_last
from ptan2.errors import InputError
from ptan2.records import ExperienceSequence

Item = TypeVar("Item")


class SequenceSource(ExperienceSource):
    """Yields an `ExperienceSequence` of `length` steps at a time, with the agent's memory.

    A sequence is one record, which any buffer and storage takes, with one priority. So it is
    replaced whole, and never spans two episodes or a buffer's oldest and newest steps.

    Args:
        burn_in: Earlier observations to keep with it, for a net to refresh the memory on.
        steps_count: The n of each step's n-step reward.
        steps_delta: Start a sequence at every this many steps. By default they do not overlap.
    """

    def __init__(
        self,
        env: Envs,
        agent: BaseAgent,
        gamma: float,
        length: int,
        *,
        burn_in: int = 0,
        steps_count: int = 1,
        steps_delta: int | None = None,
        env_seed: int | None = None,
        shaper: Shaper | None = None,
    ) -> None:
        self.gamma = _checks.fraction("gamma", gamma)
        self.length = _sizes.limited("length", length, _sizes.WINDOW_STEPS)
        self.burn_in = _sizes.limited("burn_in", burn_in, _sizes.WINDOW_STEPS, minimum=0)
        if agent.initial_state() is None:
            raise InputError(f"A {type(agent).__name__} has no memory. Use a RecurrentAgent.")
        steps_delta = self.length if steps_delta is None else steps_delta
        super().__init__(env, agent, steps_count, steps_delta, env_seed, shaper=shaper)
        self._memories = list(self.agent_states)
        self._require_fixed_shapes()

    def _new_window(self) -> Window:
        return Window(self.length + self.steps_count - 1, self.steps_delta, lead=self.burn_in)

    def step_envs(self) -> list[Step]:
        """Each step's state becomes (observation, the memory before it)."""
        # A vector env may return these envs' steps only in a later call.
        for env in self._stepper.waiting:
            self._memories[env] = _nest.snapshot(self.agent_states[env])
        return super().step_envs()

    def _accept(self, new_steps: list[Step]) -> list[Step]:
        steps = super()._accept(new_steps)
        return [step._replace(state=(step.state, self._memories[step.env])) for step in steps]

    def _record(self, run: list[Step]) -> ExperienceSequence:
        earlier = [step for step in run[: self.burn_in] if step is not None]
        steps, length, n = run[self.burn_in :], self.length, self.steps_count
        windows = [steps[start : start + n] for start in range(min(length, len(steps)))]
        folded = [first_last(window, self.gamma) for window in windows]
        reached = folded[-1].next_state
        before = _padded([_observation(step) for step in earlier], self.burn_in, reached)
        during = _padded([_observation(step) for step in steps], length + n, reached)
        _, memory = (earlier or steps)[0].state
        return ExperienceSequence(
            _nest.stack(before + during),
            _nest.stack(_padded([one.action for one in folded], length, folded[-1].action)),
            np.array(_padded([one.reward for one in folded], length, 0), np.float32),
            folded[-1].last_state,
            next_state=reached,
            discount=np.array(_padded([one.discount for one in folded], length, 0), np.float32),
            memory=memory,
            burn_in_mask=np.arange(self.burn_in) < len(earlier),
            mask=np.arange(length) < len(folded),
            steps_ahead=np.array(_padded(list(map(len, windows)), length, 0)),
        )

    def state_dict(self) -> State:
        return super().state_dict() | {"sequence": [self.length, self.burn_in]}

    def load_state_dict(self, state: State) -> None:
        _checks.same("[length, burn_in]", state.get("sequence"), [self.length, self.burn_in])
        super().load_state_dict(state)


def _observation(step: Step) -> Observation:
    observation, _memory = step.state
    return observation


def _padded(items: list[Item], size: int, padding: Item) -> list[Item]:
    return items + [padding] * (size - len(items))
