"""The n-step windows of all the envs of a vector env, as arrays of [time, env].

This gives the records that a `Window` for each env and `first_last` give, in the same order and
to the last bit. They can be read as a block, without a Python object for each, or as records.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ptan2._data._columns import Block, join_columns
from ptan2._util import _nest
from ptan2._util._gym_types import Observation
from ptan2.collect._step import Step, VectorStep
from ptan2.collect._steppers import Stepper
from ptan2.collect._vector_steppers import VectorStepper
from ptan2.collect._window import Window, first_last, with_one_step
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast, ExperienceWithOneStep

# Arrays have a cost at each step, which fewer envs than this do not repay.
_FEWEST_ENVS = 4
# Folding copies each observation a few times. Above this size, that costs more than it saves.
_LARGEST_OBSERVATION_BYTES = 4096

_Layout = list[tuple[np.dtype[np.generic], tuple[int, ...]]]


@dataclass
class _Row:
    """One step of all the envs.

    Attributes:
        step: None in a row from a checkpoint, which has only `steps`.
        longest: For each env, the length of the longest run that ends with this step.
        completed: For each env, how many runs this step completes. Each is one shorter than the
            one before.
        count: The sum of `completed`.
        steps: The `Step` of each env, once a record has needed them.
    """

    step: VectorStep | None
    gamma: float
    longest: np.ndarray
    completed: np.ndarray
    count: int
    steps: Sequence[Step] = ()

    @cached_property
    def layout(self) -> _Layout | None:
        return None if self.step is None else _layout_of(self.step)


class ArrayWindows:
    """Takes a vector env's steps, and keeps them until their n-step records have been read.

    Attributes:
        waiting: The number of records that are complete and have not been read.
    """

    def __init__(self, size: int, stepper: VectorStepper, one_step: bool) -> None:
        self._size, self.stepper, self._one_step = size, stepper, one_step
        self._kind = ExperienceWithOneStep if one_step else ExperienceFirstLast
        self._episode_steps = np.zeros(stepper.count, np.int64)
        self._sizes = np.full(stepper.count, size)  # NumPy is quicker with this than with a number.
        self._rows: list[_Row] = []
        self._folded_rows = 0
        self._folded = Block({}, np.zeros(0, bool), self._kind)
        self._taken = 0  # Of the records in `_folded`.
        self.waiting = 0

    def push(self, step: VectorStep, gamma: float) -> None:
        episode_steps = self._episode_steps + step.valid
        longest = np.minimum(episode_steps, self._sizes)
        completed = np.where(step.ended, longest, longest == self._sizes)
        episode_steps[step.ended] = 0
        count = sum(completed.tolist())
        self._rows.append(_Row(step, gamma, longest, completed, count))
        self._episode_steps, self.waiting = episode_steps, self.waiting + count

    def pop_block(self, count: int) -> Block | None:
        """The next `count` of the waiting records, or None if the steps do not stack as arrays."""
        if self._taken + count > len(self._folded):
            if not self._can_fold():
                return None
            block, left = self._fold(), self._folded.part(self._taken, len(self._folded))
            if len(left):
                ended = np.concatenate((left.ended, block.ended))
                block = Block(join_columns(left.columns, block.columns), ended, self._kind)
            self._folded, self._taken, self._folded_rows = block, 0, len(self._rows)
        block = self._folded.part(self._taken, self._taken + count)
        self._taken += count
        self.waiting -= count
        if len(self._rows) > self._size and self.waiting <= self._rows[-1].count:
            self._folded_rows -= len(self._rows) - self._size
            del self._rows[: -self._size]
        return block

    def pop_records(self) -> list[ExperienceFirstLast]:
        """All the waiting records."""
        records = self.records()
        self._forget_records()
        return records

    def _forget_records(self) -> None:
        del self._rows[: -self._size]
        self._folded_rows, self._taken = len(self._rows), len(self._folded)
        self.waiting = 0

    def records(self) -> list[ExperienceFirstLast]:
        """All the waiting records, which go on waiting."""
        start, count = len(self._rows), 0
        while count < self.waiting:
            start -= 1
            count += self._rows[start].count
        records = []
        for time in range(start, len(self._rows)):
            records += self._completed_at(time)
        return records[count - self.waiting :]

    def _completed_at(self, time: int) -> list[ExperienceFirstLast]:
        row, fold = self._rows[time], with_one_step if self._one_step else first_last
        if not row.count:
            return []
        longest, gamma = row.longest.tolist(), row.gamma
        histories = self._histories(self._rows[time + 1 - max(longest) : time + 1])
        return [
            fold(history[-length:], gamma)
            for history, most, count in zip(histories, longest, row.completed.tolist(), strict=True)
            for length in range(most, most - count, -1)
        ]

    def _histories(self, rows: list[_Row]) -> Iterator[tuple[Step, ...]]:
        """For each env, its steps in these rows."""
        for row in rows:
            if not row.steps and row.step is not None:
                row.steps = self.stepper.split(row.step)
        return zip(*[row.steps for row in rows], strict=True)

    def _can_fold(self) -> bool:
        """Whether all the rows are arrays of one layout, and the new ones have one γ."""
        last = self._rows[-1]
        if last.layout is None or any(row.layout != last.layout for row in self._rows):
            return False
        return all(row.gamma == last.gamma for row in self._rows[self._folded_rows :])

    def _fold(self) -> Block:
        """The records that the new rows complete: by time, then by env, the longest run first."""
        rows = self._rows[max(self._folded_rows - self._size + 1, 0) :]
        new_rows, gamma = self._rows[self._folded_rows :], rows[-1].gamma
        env_count = len(self._episode_steps)
        steps = [row.step for row in rows if row.step is not None]

        # Time and env become one axis, on which an env's steps are `env_count` places apart.
        completed = np.concatenate([row.completed for row in new_rows])
        last = np.arange(len(completed)).repeat(completed)
        shorter_by = np.arange(len(last)) - (completed.cumsum() - completed)[last]
        lengths = np.concatenate([row.longest for row in new_rows])[last] - shorter_by
        last += (len(rows) - len(new_rows)) * env_count
        first = last - (lengths - 1) * env_count
        longest = int(lengths.max())

        rewards = np.concatenate([step.rewards for step in steps], dtype=np.float64)
        total = rewards[last] + 0.0  # As in `first_last`, where this turns -0.0 into 0.0.
        for back in range(1, longest):
            earlier = rewards[last - back * env_count]
            np.copyto(total, earlier + gamma * total, where=lengths > back)
        # Python's powers, since NumPy's can differ from them in the last bit.
        powers = np.array([gamma**length for length in range(longest + 1)])
        terminated = np.concatenate([step.terminated for step in steps])
        reached = _joined([step.reached for step in steps])
        for time, step in enumerate(steps):
            for env, final in step.finals.items():
                _set_row(reached, time * env_count + env, final)
        columns = {
            "state": _rows_at(_joined([step.states for step in steps]), first),
            "action": np.concatenate([step.actions for step in steps]).take(first, 0),
            "reward": total,
            "discount": np.where(terminated[last], 0.0, powers[lengths]),
            "next_state": _rows_at(reached, last),
        }
        if self._one_step:
            columns["one_step_reward"] = rewards[first] + 0.0
            columns["one_step_next_state"] = _rows_at(reached, first)
            columns["one_step_discount"] = np.where(terminated[first], 0.0, gamma)
        return Block(columns, np.concatenate([step.ended for step in steps])[last], self._kind)

    def windows(self) -> list[Window]:
        """A `Window` for each env with the steps of its open runs, as a checkpoint holds them."""
        windows = [Window(self._size) for _ in self._episode_steps]
        for env, history in enumerate(self._histories(self._rows[-self._size :])):
            played = int(self._episode_steps[env])
            kept = min(played, self._size - 1)
            windows[env].steps = list(history[len(history) - kept :])
            windows[env].first = played - kept
        return windows

    def load(self, windows: list[Window]) -> None:
        """Undo `windows`. No record is waiting afterwards."""
        longest = max((window.steps for window in windows), key=len)
        # No run reaches back to the padding of a shorter window, so any steps will do for it.
        histories = [longest[len(window.steps) :] + window.steps for window in windows]
        no_runs = np.zeros(len(windows), np.int64)
        self._rows = [
            _Row(None, 0.0, no_runs, no_runs, 0, steps) for steps in zip(*histories, strict=True)
        ]
        self._episode_steps = np.array([window.first + len(window.steps) for window in windows])
        self._forget_records()


def array_windows_for(stepper: Stepper, size: int, one_step: bool) -> ArrayWindows | None:
    """None if this stepper's envs are better served by a `Window` each."""
    if type(stepper) is not VectorStepper or stepper.count < _FEWEST_ENVS:
        return None
    is_small = stepper.observation_bytes <= _LARGEST_OBSERVATION_BYTES
    return ArrayWindows(size, stepper, one_step) if is_small else None


def _layout_of(step: VectorStep) -> _Layout | None:
    """The dtypes and shapes of its observations and actions, if each has numbers for each env."""
    try:
        actions = _nest.stack(step.actions) if type(step.actions) is list else step.actions
        arrays = (actions, *_leaves(step.states), *_leaves(step.reached))
        per_env = step.ended.shape
        if step.rewards.shape != per_env:
            return None
        for array in arrays:
            is_numbers = type(array) is np.ndarray and array.dtype.kind in "biuf"
            if not is_numbers or array.shape[:1] != per_env:
                return None
        for final in step.finals.values():
            if not all(_leaves(_nest.map_leaves(_fits_as_row, step.reached, final))):
                return None
    except InputError:  # Its parts do not have one structure.
        return None
    return [(array.dtype, array.shape) for array in arrays]


def _fits_as_row(array: np.ndarray, value: object) -> bool:
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return False
    row = np.asarray(value)
    return row.dtype == array.dtype and row.shape == array.shape[1:]


def _leaves(nest: Observation) -> list[Any]:
    return [nest] if type(nest) is np.ndarray else _nest.leaves(nest)


def _joined(batches: Sequence[Observation]) -> Observation:
    return _nest.map_leaves(lambda *arrays: np.concatenate(arrays), *batches)


def _rows_at(batch: Observation, places: np.ndarray) -> Observation:
    return _nest.map_leaves(lambda array: array.take(places, 0), batch)


def _set_row(batch: Observation, place: int, value: Observation) -> None:
    _nest.map_leaves(lambda array, leaf: array.__setitem__(place, leaf), batch, value)
