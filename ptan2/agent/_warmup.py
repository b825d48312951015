"""Agents that act at random, either always or until learning starts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ptan2._data._protocols import State
from ptan2._data._random import Random
from ptan2._data._state import pack, restore, state_of, unpack
from ptan2._util import _checks
from ptan2._util._gym_types import Action, Observation
from ptan2.agent._base import AgentStates, BaseAgent, States
from ptan2.errors import InputError
from ptan2.records import Batch


class RandomAgent(BaseAgent):
    """Acts uniformly at random.

    Args:
        hold: The mean number of steps that an action is kept for. Above 1 the agent gets
            further than by dithering, which matters where rewards are far away.
        masks: Keep to the legal actions, if observations are those of `masks.ActionMasks`.
    """

    def __init__(
        self,
        action_space: spaces.Space[object],
        hold: int = 1,
        *,
        seed: int | None = None,
        masks: bool = True,
    ) -> None:
        if not _can_draw_from(action_space):
            raise InputError(
                "Random actions need a Discrete or bounded Box, a MultiDiscrete, a MultiBinary, "
                f"or a Dict or Tuple of these, not {action_space}."
            )
        self._space: Any = action_space
        self._hold = _checks.count("hold", hold)
        self._held = np.zeros(0)
        self._random = Random(seed)
        self._masks = masks and isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete)

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Action, AgentStates]:
        rows = len(agent_states)
        actions = self._draw(self._space, rows)
        if self._hold > 1 and len(self._held) == rows:
            kept = self._random.uniform(rows) >= 1 / self._hold
            actions[kept] = self._held[kept]
        if self._masks and (legal := _mask_in(states)) is not None:
            self._redraw_illegal(actions, legal)
        self._held = actions.copy()
        return actions, agent_states

    def _redraw_illegal(self, actions: np.ndarray, legal: np.ndarray) -> None:
        """In place. Each legal action is then as likely as any other."""
        space = self._space
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        if legal.shape != (len(actions), sizes.sum()):
            return  # The env means something else by that key.
        columns = actions.reshape(len(actions), -1).T
        parts = np.split(legal, sizes.cumsum()[:-1], axis=1)
        for chosen, start, allowed in zip(columns, np.ravel(space.start), parts, strict=True):
            illegal = ~allowed[np.arange(len(chosen)), chosen - start]
            chosen[illegal] = start + self._random.among(allowed[illegal])

    def _draw(self, space: Any, rows: int) -> Any:
        """An array with a row for each env. For a Dict or Tuple it is an array of objects."""
        if isinstance(space, spaces.Discrete):
            return (space.start + self._random.integers(int(space.n), rows)).astype(space.dtype)
        if isinstance(space, spaces.Dict | spaces.Tuple):
            items = zip(*(self._draw(part, rows) for part in _parts(space)), strict=True)
            if isinstance(space, spaces.Tuple):
                return np.fromiter(items, object, rows)
            dicts = (dict(zip(space.keys(), row, strict=True)) for row in items)
            return np.fromiter(dicts, object, rows)
        shares = self._random.uniform((rows, *space.shape))
        if isinstance(space, spaces.MultiBinary):
            return (shares < 0.5).astype(space.dtype)
        if isinstance(space, spaces.MultiDiscrete):
            return _whole_numbers(shares, space.start, space.start + (space.nvec - 1))
        if not _checks.is_continuous(space):
            return _whole_numbers(shares, space.low, space.high)
        low, high = space.low, space.high
        half = high / 2 - low / 2  # The whole width may be too large for the dtype.
        return (2 * (low / 2 + shares * half)).clip(low, high).astype(space.dtype)

    def state_dict(self) -> State:
        held = list(self._held) if self._held.dtype.hasobject else self._held
        return {"held": pack(held), "random": self._random.state_dict()}

    def load_state_dict(self, state: State) -> None:
        held = unpack(state["held"])
        self._held = np.fromiter(held, object, len(held)) if isinstance(held, list) else held
        self._random.load_state_dict(state["random"])


class RandomWarmup(RandomAgent):
    """A `RandomAgent` for the first `steps` env steps, which then hands over to `agent`.

    This fills a buffer with varied experience, and without the cost of running the net.
    """

    def __init__(
        self,
        agent: BaseAgent,
        action_space: spaces.Space[object],
        steps: int,
        hold: int = 1,
        *,
        seed: int | None = None,
        masks: bool = True,
    ) -> None:
        super().__init__(action_space, hold, seed=seed, masks=masks)
        self.agent = agent
        self._remaining = _checks.count("steps", steps, minimum=0)

    def initial_state(self) -> Any:
        return self.agent.initial_state()

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Action, AgentStates]:
        if self._remaining <= 0:
            return self.agent(states, agent_states)
        self._remaining -= len(agent_states)
        return super().__call__(states, agent_states)

    def state_dict(self) -> State:
        return super().state_dict() | {"remaining": self._remaining, "agent": state_of(self.agent)}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._remaining = state["remaining"]
        restore(self.agent, state["agent"])


class RandomSearch(RandomWarmup):
    """Searches for a reward: in every second env, held random actions replace those of `agent`.

    That ends once `notice` has seen two records of different worth, or after `steps` env steps.
    It is no way to go on playing, since an n-step return then charges an action for its repeats.
    """

    def notice(self, batch: Batch) -> None:
        """Call it with each batch that is learned from."""
        if self._remaining > 0:
            worth = batch.returns_if_repeated()
            if worth.max() - worth.min() > 0.01 * worth.abs().max():  # Less may be rounding.
                self._remaining = 0

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Action, AgentStates]:
        actions, next_states = self.agent(states, agent_states)
        if self._remaining > 0:
            actions[::2] = super().__call__(states, agent_states)[0][::2]
        return actions, next_states


def _mask_in(states: Observation) -> np.ndarray | None:
    """The action masks, [B, A], of a list of observations or of a vector env's batch of them."""
    is_list = type(states) in (list, tuple) and len(states) > 0
    first = states[0] if is_list else states
    if not (isinstance(first, Mapping) and first.keys() == {"observation", "action_mask"}):
        return None
    if isinstance(first["action_mask"], Mapping | tuple):
        return None  # The env's own mask for several parts, which no wrapper has joined.
    found = [state["action_mask"] for state in states] if is_list else states["action_mask"]
    return np.asarray(found, bool)


def _whole_numbers(shares: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """From `low` to `high` inclusive. Sums wrap around in uint64, so no range is too wide."""
    first, last = (bound.astype(np.uint64) for bound in (low, high))
    width = np.subtract(last, first)
    steps = np.minimum((shares * (width + 1.0)).astype(np.uint64), width)
    numbers: np.ndarray = (first + steps).astype(low.dtype)
    return numbers


def _parts(space: Any) -> list[spaces.Space[object]]:
    return list(space.values() if isinstance(space, spaces.Dict) else space.spaces)


def _can_draw_from(space: object) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return len(space) > 0 and all(map(_can_draw_from, _parts(space)))
    if isinstance(space, spaces.Box):
        return space.is_bounded()
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
