"""The source of n-step transitions, which it hands out one at a time or many at once as arrays."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ptan2._data._columns import Block, BlockIterator, join_columns
from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action
from ptan2._util._resumable import resumable
from ptan2.agent import BaseAgent
from ptan2.collect._array_windows import ArrayWindows, array_windows_for
from ptan2.collect._player import Shaper
from ptan2.collect._sources import STRAY_STOP, ExperienceSource, Records
from ptan2.collect._step import Step
from ptan2.collect._steppers import Envs
from ptan2.collect._vector_steppers import VectorStepper
from ptan2.collect._window import Window, first_last, with_one_step
from ptan2.records import Columns, ExperienceFirstLast, stack_records

# Folding arrays has a fixed cost, which fewer records than this do not repay.
_FEWEST_RECORDS_A_FOLD = 32
# A long `populate` is folded in parts of this size, so that it needs little memory.
_MOST_RECORDS_A_FOLD = 8192


class ExperienceSourceFirstLast(ExperienceSource):
    """Yields an `ExperienceFirstLast` for each step, which looks `steps_count` steps ahead.

    It keeps a vector env's steps in arrays if the observations are small, so that `next_columns`
    and a buffer's `populate` need no Python object for each record. The records are the same.

    Args:
        one_step: Yield `ExperienceWithOneStep`, for a loss that joins 1-step and n-step targets.
    """

    # If the source has this, it stands in for `_windows`. Its records follow those in `_ready`.
    _arrays: ArrayWindows | None = None
    _next_actions: Action = None

    def __init__(
        self,
        env: Envs,
        agent: BaseAgent,
        gamma: float,
        steps_count: int = 1,
        steps_delta: int = 1,
        env_seed: int | None = None,
        *,
        one_step: bool = False,
        shaper: Shaper | None = None,
    ) -> None:
        self.gamma = _checks.fraction("gamma", gamma)
        self._fold = with_one_step if one_step else first_last
        super().__init__(env, agent, steps_count, steps_delta, env_seed, shaper=shaper)
        self.steps = self.steps_count  # PTAN's name for it.
        # A subclass may have changed any step of the way from the envs to a record.
        is_ours = type(self) in (ExperienceSourceFirstLast, VectorExperienceSourceFirstLast)
        if is_ours and self.steps_delta == 1 and shaper is None:
            self._arrays = array_windows_for(self._stepper, self.steps_count, one_step)

    def __iter__(self) -> Iterator[ExperienceFirstLast]:
        return Records(self) if self._arrays is None else _RecordsOrBlocks(self, self._arrays)

    def next_columns(self, count: int) -> dict[str, Any]:
        """The next `count` records, laid out as `records.stack_records` returns them.

        They are the records that a loop over the source would yield next. After an exception the
        source still holds those that it had made, and hands them out first, unless a subclass has
        an `__iter__` of its own.
        """
        count = _checks.count("count", count)
        if type(self).__iter__ not in _OWN_LOOPS:
            return stack_records(list(islice(self, count)))
        ready, arrays, block = self._ready, self._arrays, None
        try:
            if arrays is not None and self._is_worth_folding(count) and len(ready) < count:
                while len(ready) + arrays.waiting < count:
                    self._step_into(arrays)
                block = arrays.pop_block(count - len(ready))
            while block is None and len(ready) < count:
                self._advance()
        except StopIteration as error:
            raise RuntimeError(STRAY_STOP) from error
        records = [ready.popleft() for _ in range(min(count, len(ready)))]
        if block is None:
            return stack_records(records)
        columns = dict(block.columns)
        ended = [record.last_state is None for record in records] + block.ended.tolist()
        return Columns(join_columns(stack_records(records), columns) if records else columns, ended)

    def act_ahead(self) -> None:
        """Have the agent choose its next actions now, if it has not already.

        The next env step takes them without running the net, and so does not wait for a GPU.
        `envs.AtariGames` starts on that step at once, and emulates it while the caller learns.
        """
        if self._next_actions is not None:
            return
        self._next_actions = _nest.snapshot(self._act())
        if isinstance(self._stepper, VectorStepper):
            try:
                self._stepper.begin_step(self._next_actions)
            except BaseException as error:
                self._step_failed(error)
                raise

    def state_dict(self) -> State:
        ahead = {} if self._next_actions is None else {"next_actions": pack(self._next_actions)}
        return super().state_dict() | ahead

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        if self.episodes_open:  # Otherwise they were chosen for observations that are gone.
            self._next_actions = unpack(state.get("next_actions"))

    def _act(self) -> Action:
        actions, self._next_actions = self._next_actions, None
        return super()._act() if actions is None else actions

    def _drop_episodes(self, seed: int | None) -> None:
        super()._drop_episodes(seed)
        self._next_actions = None

    def _record(self, run: list[Step]) -> ExperienceFirstLast:
        return self._fold(run, self.gamma)

    def _is_worth_folding(self, count: int) -> bool:
        """Whether to read `count` records as a block. A whole step is folded, for later calls."""
        return max(count, self._stepper.count) >= _FEWEST_RECORDS_A_FOLD

    def _advance(self) -> None:
        arrays = self._arrays
        if arrays is None:
            self._push(self.step_envs())
            return
        if not arrays.waiting:
            self._step_into(arrays)
        self._ready.extend(arrays.pop_records())

    def _step_into(self, arrays: ArrayWindows) -> None:
        """`step_envs` for a source that keeps its steps in arrays."""
        actions = self._act()
        try:
            step = arrays.stepper.step_all(actions)
            self._accept_all(step)
            arrays.push(step, self.gamma)
        except BaseException as error:
            self._step_failed(error)
            raise

    def _begin(self, seed: int | None) -> None:
        super()._begin(seed)
        self._load_in_flight(self._windows, self._ready)

    def _cut_episodes(self, last_steps: list[Step]) -> None:
        self._windows, self._ready = self._in_flight()
        super()._cut_episodes(last_steps)
        self._load_in_flight(self._windows, self._ready)

    def _in_flight(self) -> tuple[list[Window], deque[Any]]:
        if self._arrays is None:
            return super()._in_flight()
        return self._arrays.windows(), self._ready + deque(self._arrays.records())

    def _load_in_flight(self, windows: list[Window], ready: deque[Any]) -> None:
        super()._load_in_flight(windows, ready)
        if self._arrays is not None:
            self._arrays.load(windows)


class _RecordsOrBlocks(Records, BlockIterator):
    _source: ExperienceSourceFirstLast

    def __init__(self, source: ExperienceSourceFirstLast, arrays: ArrayWindows) -> None:
        super().__init__(source)
        self._arrays = arrays

    def take(self, count: int) -> Iterator[ExperienceFirstLast | Block]:
        return self._blocks(count) if self._source._is_worth_folding(count) else islice(self, count)

    def _blocks(self, count: int) -> Iterator[ExperienceFirstLast | Block]:
        """The envs take exactly the steps that a loop over the records would make."""
        source, arrays = self._source, self._arrays
        while count > 0:
            if source._ready:
                count -= 1
                yield source._ready.popleft()
                continue
            size = min(count, _MOST_RECORDS_A_FOLD)
            try:
                while (complete := arrays.waiting) < size:
                    source._step_into(arrays)
            except BaseException:
                # A loop would have had the records from before the step that failed.
                yield from islice(self, complete)
                raise
            block = arrays.pop_block(size)
            yield from islice(self, size) if block is None else (block,)
            count -= size


class VectorExperienceSourceFirstLast(ExperienceSourceFirstLast):
    """`ExperienceSourceFirstLast`, which takes vector envs too, under PTAN's name for that.

    Args:
        unnest_data: If False, yield the records that each vector step completes as one list.
    """

    def __init__(
        self,
        env: Envs,
        agent: BaseAgent,
        gamma: float,
        steps_count: int = 1,
        env_seed: int | None = None,
        unnest_data: bool = True,
    ) -> None:
        super().__init__(env, agent, gamma, steps_count, env_seed=env_seed)
        self.unnest_data = unnest_data

    def __iter__(self) -> Iterator[Any]:
        return super().__iter__() if self.unnest_data else self._lists()

    @resumable
    def _lists(self) -> Iterator[list[ExperienceFirstLast]]:
        while True:
            while not self._ready:
                self._advance()
            records, self._ready = list(self._ready), deque()
            yield records


_OWN_LOOPS = (ExperienceSourceFirstLast.__iter__, VectorExperienceSourceFirstLast.__iter__)
