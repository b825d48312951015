"""Sources of `Rollout`s. Each is collected when it is asked for, and so by the latest weights."""

import contextlib
import math
from collections import deque
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from ptan2._data import _migrations
from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _nest, _sizes
from ptan2._util._gym_types import Observation
from ptan2._util._memory import check_fits
from ptan2._util._resumable import resumable
from ptan2.agent import BaseAgent
from ptan2.collect._player import Player, Shaper
from ptan2.collect._sources import ExperienceSource
from ptan2.collect._step import Step, from_tuples, to_tuples
from ptan2.collect._steppers import Envs, stack_steps
from ptan2.collect._window import Window
from ptan2.devices import Device, pick_device, to_tensors
from ptan2.errors import InputError
from ptan2.nets import TextEncoder
from ptan2.records import Rollout


class RolloutSource(Player):
    """Yields the next `steps_count` steps of every env, as a `Rollout` of [time, env].

    Episodes run on from one rollout into the next. A vector env's steps stay in arrays all the way.
    `shaper` is a function for reward shaping, as in `ExperienceSource`.

    The steps that were taken before an exception are the first of the next rollout.

    Args:
        keep_memory: For a `RecurrentAgent`. Each state is then a dict of the `"state"` itself and
            the agent's `"memory"` before it saw that state. So is each next state, whose memory
            is still that of its own episode, as the value at a time limit needs.
        text_as_bytes: Hold text in the observations as `nets.TextEncoder.to_bytes` gives it, and
            do not refuse it. This needs a list of envs, and not a vector env.
    """

    def __init__(
        self,
        env: Envs,
        agent: BaseAgent,
        gamma: float,
        steps_count: int,
        *,
        env_seed: int | None = None,
        device: Device = "cpu",
        shaper: Shaper | None = None,
        keep_memory: bool = False,
        text_as_bytes: bool = False,
    ) -> None:
        if keep_memory and not isinstance(agent.initial_state(), np.ndarray):
            raise InputError(f"keep_memory is set, but a {type(agent).__name__} has no memory.")
        self._keep_memory, self._text_as_bytes = keep_memory, text_as_bytes
        self.gamma = _checks.fraction("gamma", gamma)
        self.steps_count = _sizes.limited("steps_count", steps_count, _sizes.ROLLOUT_STEPS)
        self._device = pick_device(device)
        super().__init__(env, agent, env_seed, shaper)
        rows = self.steps_count * self._stepper.count
        _sizes.limited("steps_count times the envs", rows, _sizes.ROLLOUT_STEPS_OF_ALL_ENVS)
        self._require_fixed_shapes()
        self._fits = False

    def _begin(self, seed: int | None) -> None:
        super()._begin(seed)
        self._held: list[Step] = []  # From before an exception. They are counted and scored.

    @resumable
    def __iter__(self) -> Iterator[Rollout]:
        while True:
            rows: list[Step] = []
            while len(self._held) + len(rows) < self.steps_count:
                self._add_row(rows)
                if not self._fits:
                    self._check_size(rows[0])
            if self._held:
                self._hold(rows)
                rows, self._held = self._held, []
                steps = _stacked(rows, self._text_as_bytes)
            else:
                steps = _stacked(rows, self._text_as_bytes)
                self._keep_score(steps)
            if np.any(steps.valid):
                yield _rollout_of(steps, self.gamma, self._device)

    def _check_size(self, row: Step) -> None:
        """Each state and next state is held twice, until the rows have been stacked."""
        size = sum(getattr(leaf, "nbytes", 0) for leaf in _nest.leaves(row.state))
        what = f"A rollout of {{:,}} steps of {self._stepper.count} such envs"
        check_fits(self.steps_count, 4 * size + 1, what=what, advice="")
        self._fits = True

    def _add_row(self, rows: list[Step]) -> None:
        memory = np.array(self.agent_states) if self._keep_memory else None
        try:
            actions = self._act()
        except BaseException:
            self._hold(rows)
            raise
        try:
            step = self._stepper.step_arrays(actions)
            if self._own_check is not None:
                self._own_check.inspect(step.state)
                self._check_own([step])
            rows.append(self._accept_row(step, memory))
        except BaseException as error:
            with contextlib.suppress(Exception):  # A second error must not hide the first.
                if taken := self._recover_steps():
                    others = range(len(taken), self._stepper.count)
                    taken += [taken[0]._replace(env=env, valid=False) for env in others]
                    rows.append(self._accept_row(stack_steps(taken), memory))
            with contextlib.suppress(InputError):
                self._hold(rows)
            self._cut_episodes([])
            self._end_after(error)
            raise

    def _hold(self, rows: list[Step]) -> None:
        if rows:
            self._keep_score(_stacked(rows, self._text_as_bytes))
            self._held += [row._replace(env=0) for row in rows]

    def _cut_episodes(self, last_steps: list[Step]) -> None:
        """Each env's latest step ends its episode. It is in one of the last two rows."""
        uncut: Any = np.ones(self._stepper.count, bool)
        for i in reversed(range(len(self._held))[-2:]):
            row = self._held[i]
            self._held[i] = row._replace(ended=row.ended | uncut)
            uncut = uncut & np.logical_not(row.valid)

    def state_dict(self) -> State:
        return super().state_dict() | {"held": pack(to_tuples(self._held))}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._held = from_tuples(unpack(_migrations.held_steps(state, [])))
        if not self.episodes_open:
            self._cut_episodes([])

    def _accept_row(self, step: Step, memory: np.ndarray | None) -> Step:
        next_memory = None if memory is None else np.array(self.agent_states)
        for env in (step.ended | np.logical_not(step.valid)).nonzero()[0].tolist():
            self.agent_states[env] = self.agent.initial_state()
        if self._shaper is not None and np.any(step.valid):
            _require_numbers(step)
            rewards = np.zeros(len(step.reward))
            columns = (step.state, step.action, step.reward, step.next_state)
            rewards[step.valid] = self._shaped(*_nest.map_leaves(itemgetter(step.valid), columns))
            step = step._replace(reward=rewards)
        if memory is None:
            return step
        return step._replace(
            state={"state": step.state, "memory": memory},
            next_state={"state": step.next_state, "memory": next_memory},
        )

    def _keep_score(self, steps: Any) -> None:
        """Add the rollout to each env's running totals, and report the games that it finished."""
        scores = self.open_scores + np.where(steps.valid, steps.score, 0).cumsum(0, dtype=float)
        lengths = self.open_lengths + steps.valid.cumsum(0)
        over = (steps.ended & steps.valid & ~steps.life_lost).nonzero()
        score_before, length_before = [0.0] * len(self.open_scores), [0] * len(self.open_scores)
        for env, score, length in zip(
            over[1].tolist(), scores[over].tolist(), lengths[over].tolist(), strict=True
        ):
            self.total_rewards.append(score - score_before[env])
            self.total_steps.append(length - length_before[env])
            score_before[env], length_before[env] = score, length
        self.open_scores = (scores[-1] - score_before).tolist()
        self.open_lengths = (lengths[-1] - length_before).tolist()
        self.env_steps += int(steps.valid.sum())


class EpisodeSource(ExperienceSource):
    """Yields lists of `episodes` whole episodes, each a `Rollout` of [time].

    With several envs, an episode that is still open goes into a later list, and so is partly
    played by older weights. Dropping it would favour short episodes.

    Args:
        max_steps: A longer episode comes in pieces of this length, each of them truncated, so
            that an env without a time limit cannot hang the loop.
    """

    _longest_window = math.inf  # `max_steps` only cuts episodes, and takes no memory itself.

    def __init__(
        self,
        env: Envs,
        agent: BaseAgent,
        gamma: float,
        episodes: int,
        *,
        max_steps: int = 2000,
        env_seed: int | None = None,
        device: Device = "cpu",
        shaper: Shaper | None = None,
    ) -> None:
        self.gamma = _checks.fraction("gamma", gamma)
        self.episodes = _sizes.limited("episodes", episodes, _sizes.EPISODES)
        self._device = pick_device(device)
        max_steps = _checks.count("max_steps", max_steps)
        # Runs that do not overlap.
        super().__init__(env, agent, max_steps, max_steps, env_seed, shaper=shaper)
        self._require_fixed_shapes()

    @resumable
    def __iter__(self) -> Iterator[list[Rollout]]:
        while True:
            while len(self._ready) < self.episodes:
                self._advance()
            runs = [self._ready.popleft() for _ in range(self.episodes)]
            yield [_rollout_of(_stacked(run), self.gamma, self._device) for run in runs]

    def _record(self, run: list[Step]) -> list[Step]:
        return [*run[:-1], run[-1]._replace(ended=True)]

    def _in_flight(self) -> tuple[list[Window], deque[Any]]:
        return self._windows, deque(map(to_tuples, self._ready))

    def _load_in_flight(self, windows: list[Window], ready: deque[Any]) -> None:
        self._windows, self._ready = windows, deque(map(from_tuples, ready))


def _stacked(rows: Sequence[Step], text_as_bytes: bool = False) -> Step:
    columns = list(zip(*rows, strict=True))
    columns[Step._fields.index("env")] = (0,)  # Positions say which env a row is from.
    steps = Step(*map(_nest.stack, columns))
    if text_as_bytes:
        state, next_state = _nest.map_leaves(_encode_text, (steps.state, steps.next_state))
        steps = steps._replace(state=state, next_state=next_state)
    _require_numbers(steps)
    return steps


def _encode_text(column: Observation) -> Observation:
    """Stacking leaves text as a list for each time, with a string for each env."""
    is_table = isinstance(column, list) and isinstance(column[0], list)
    return TextEncoder.to_bytes(column) if is_table and isinstance(column[0][0], str) else column


def _require_numbers(steps: Step) -> None:
    if any(isinstance(leaf, list) for leaf in _nest.leaves((steps.state, steps.action))):
        raise InputError("A rollout holds numbers. For text or objects, use an ExperienceSource.")
    if np.shape(steps.reward) != np.shape(steps.ended):
        raise InputError("A rollout needs one number as each reward, not an array.")


def _rollout_of(steps: Any, gamma: float, device: torch.device) -> Rollout:
    rewards = np.where(steps.valid, steps.reward, 0).astype(np.float32)
    discounts = np.float32(gamma) * (steps.valid & ~steps.terminated)
    ended = steps.ended | ~steps.valid
    columns = (steps.state, steps.action, rewards, discounts, steps.next_state, ended, steps.valid)
    return Rollout(*to_tensors(columns, device))
