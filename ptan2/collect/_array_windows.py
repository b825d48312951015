"""The n-step windows of all the envs of a vector env, as arrays of [time, env].

This gives the records that a `Window` for each env and `first_last` give, in the same order and
to the last bit, without a Python object for each. A source changes between the two forms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptan2._data._columns import Block, join_columns
from ptan2._util import _nest
from ptan2.collect._step import Step, VectorStep
from ptan2.collect._window import Window, first_last, with_one_step
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast, ExperienceWithOneStep

# Folding copies each observation a few times. Above this size, that costs more than it saves.
_LARGEST_OBSERVATION_BYTES = 4096


class _Row(NamedTuple):
    step: VectorStep
    gamma: float
    longest: np.ndarray
    """For each env, the length of the longest run that ends with this step."""
    completed: np.ndarray
    """For each env, how many runs this step completes. Each is one shorter than the one before."""


class ArrayWindows:
    """Takes a vector env's steps, and gives their n-step records as blocks.

    It keeps the steps until their records have been taken, so that it can always give them back
    as a `Window` for each env.

    Attributes:
        waiting: The number of records that are complete and have not been taken.
    """

    def __init__(self, size: int, env_count: int, one_step: bool) -> None:
        self._size, self._one_step = size, one_step
        self._kind = ExperienceWithOneStep if one_step else ExperienceFirstLast
        self._episode_steps = np.zeros(env_count, np.int64)
        self._layout: Any = None
        self._rows: list[_Row] = []
        self._folded_rows = 0
        self._folded = Block({}, np.zeros(0, bool), self._kind)
        self._taken = 0  # Of the records in `_folded`.
        self.waiting = 0

    def fits(self, step: VectorStep) -> bool:
        """Whether the step is made of small arrays of numbers, shaped as the earlier ones were."""
        try:
            layout = _layout_of(step)
        except InputError:  # Its parts do not have one structure.
            return False
        if self._layout is None and layout is not None and _suits_arrays(step, layout):
            self._layout = layout
        return layout is not None and layout == self._layout

    def push(self, step: VectorStep, gamma: float) -> None:
        """Take a step that `fits`."""
        episode_steps = self._episode_steps + step.valid
        longest = np.minimum(episode_steps, self._size)
        completed = np.where(step.ended, longest, longest == self._size)
        episode_steps[step.ended] = 0
        waiting = self.waiting + sum(completed.tolist())
        self._rows.append(_Row(step, gamma, longest, completed))
        self._episode_steps, self.waiting = episode_steps, waiting

    def take(self, count: int) -> Block:
        """The next `count` of the waiting records."""
        if self._taken + count > len(self._folded):
            block, left = self._fold(), self._folded.part(self._taken, len(self._folded))
            if len(left):
                ended = np.concatenate((left.ended, block.ended))
                block = Block(join_columns(left.columns, block.columns), ended, self._kind)
            self._folded, self._taken, self._folded_rows = block, 0, len(self._rows)
        block = self._folded.part(self._taken, self._taken + count)
        self._taken += count
        self.waiting -= count
        if len(self._rows) > self._size and self.waiting <= self._rows[-1].completed.sum():
            self._folded_rows -= len(self._rows) - self._size
            del self._rows[: -self._size]
        return block

    def _fold(self) -> Block:
        """The records that the new rows complete: by time, then by env, the longest run first."""
        rows = self._rows[max(self._folded_rows - self._size + 1, 0) :]
        new_rows, gamma = self._rows[self._folded_rows :], rows[-1].gamma
        env_count = len(self._episode_steps)
        steps = VectorStep(*zip(*(row.step for row in rows), strict=True))

        # Time and env become one axis, on which an env's steps are `env_count` places apart.
        completed = np.concatenate([row.completed for row in new_rows])
        last = np.arange(len(completed)).repeat(completed)
        shorter_by = np.arange(len(last)) - (completed.cumsum() - completed)[last]
        lengths = np.concatenate([row.longest for row in new_rows])[last] - shorter_by
        last += (len(rows) - len(new_rows)) * env_count
        first = last - (lengths - 1) * env_count
        longest = int(lengths.max())

        rewards = np.concatenate(steps.rewards, dtype=np.float64)
        total = rewards[last] + 0.0  # As in `first_last`, where this turns -0.0 into 0.0.
        for back in range(1, longest):
            earlier = rewards[last - back * env_count]
            np.copyto(total, earlier + gamma * total, where=lengths > back)
        # Python's powers, since NumPy's can differ from them in the last bit.
        powers = np.array([gamma**length for length in range(longest + 1)])
        terminated, reached = np.concatenate(steps.terminated), _joined(steps.reached)
        for time, finals in enumerate(steps.finals):
            for env, final in finals.items():
                _set_row(reached, time * env_count + env, final)
        columns = {
            "state": _rows_at(_joined(steps.states), first),
            "action": np.concatenate(steps.actions).take(first, 0),
            "reward": total,
            "discount": np.where(terminated[last], 0.0, powers[lengths]),
            "next_state": _rows_at(reached, last),
        }
        if self._one_step:
            columns["one_step_reward"] = rewards[first] + 0.0
            columns["one_step_next_state"] = _rows_at(reached, first)
            columns["one_step_discount"] = np.where(terminated[first], 0.0, gamma)
        return Block(columns, np.concatenate(steps.ended)[last], self._kind)

    def load(self, windows: list[Window], gamma: float) -> bool:
        """Start from the steps that these windows hold. False means that they do not fit."""
        any_step = next((window.steps[0] for window in windows if window.steps), None)
        if any_step is not None:
            padding = any_step._replace(valid=False)
            for back in range(max(len(window.steps) for window in windows), 0, -1):
                steps = [w.steps[-back] if len(w.steps) >= back else padding for w in windows]
                try:
                    step = _vector_step(steps)
                except InputError:  # They cannot be stacked.
                    return False
                if not self.fits(step):
                    return False
                self.push(step, gamma)
        self._folded_rows = len(self._rows)
        self._episode_steps += [window.first for window in windows]
        return True

    def unload(self, split: Callable[[VectorStep], list[Step]]) -> tuple[list[Window], list[Any]]:
        """A `Window` for each env, and the waiting records. Nothing changes here."""
        windows = [Window(self._size) for _ in self._episode_steps]
        fold = with_one_step if self._one_step else first_last
        runs = [
            (run, row.gamma)
            for row in self._rows
            for step in split(row.step)
            if step.valid
            for run in windows[step.env].push(step)
        ]
        for window, episode_steps in zip(windows, self._episode_steps.tolist(), strict=True):
            window.first = episode_steps - len(window.steps)
        return windows, [fold(run, gamma) for run, gamma in runs[len(runs) - self.waiting :]]


def _layout_of(step: VectorStep) -> Any:
    """The dtypes and shapes of its observations and actions, or None if they are not arrays."""
    actions = _nest.stack(step.actions) if type(step.actions) is list else step.actions
    if step.rewards.shape != step.ended.shape:
        return None
    states, reached = _leaves(step.states), _leaves(step.reached)
    arrays = (actions, *states, *reached)
    if any(type(array) is not np.ndarray for array in arrays):
        return None
    for final in step.finals.values():
        if not all(_leaves(_nest.map_leaves(_fits_as_row, step.reached, final))):
            return None
    return [(array.dtype, array.shape) for array in arrays]


def _suits_arrays(step: VectorStep, layout: Any) -> bool:
    """Whether each part has a row of numbers for each env, and the observations are small."""
    if not all(dtype.kind in "biuf" and shape[:1] == step.ended.shape for dtype, shape in layout):
        return False
    size = sum(array.nbytes for array in _leaves(step.reached))
    return bool(size <= _LARGEST_OBSERVATION_BYTES * len(step.ended))


def _fits_as_row(array: np.ndarray, value: Any) -> bool:
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return False
    row = np.asarray(value)
    return row.dtype == array.dtype and row.shape == array.shape[1:]


def _leaves(nest: Any) -> list[Any]:
    return [nest] if type(nest) is np.ndarray else _nest.leaves(nest)


def _vector_step(steps: list[Step]) -> VectorStep:
    """Undo `VectorStepper.split`, for steps that end no episode."""
    fields = Step(*zip(*steps, strict=True))
    return VectorStep(
        states=_nest.stack(fields.state),
        actions=list(fields.action),
        rewards=np.array(fields.reward),
        reached=_nest.stack(fields.next_state),
        finals={},
        terminated=np.array(fields.terminated),
        ended=np.array(fields.ended),
        valid=np.array(fields.valid),
        scores=fields.score,
        life_lost=np.array(fields.life_lost),
    )


def _joined(batches: Any) -> Any:
    return _nest.map_leaves(lambda *arrays: np.concatenate(arrays), *batches)


def _rows_at(batch: Any, places: np.ndarray) -> Any:
    return _nest.map_leaves(lambda array: array.take(places, 0), batch)


def _set_row(batch: Any, place: int, value: Any) -> None:
    _nest.map_leaves(lambda array, leaf: array.__setitem__(place, leaf), batch, value)
