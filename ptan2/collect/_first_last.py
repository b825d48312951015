"""The source of n-step transitions, which it makes one at a time or many at once as arrays."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, cast

from ptan2._data._columns import BlockIterator, join_columns
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _nest
from ptan2._util._resumable import resumable
from ptan2.agent import BaseAgent
from ptan2.collect._array_windows import ArrayWindows
from ptan2.collect._player import Shaper
from ptan2.collect._sources import STRAY_STOP, ExperienceSource, Records
from ptan2.collect._step import Step
from ptan2.collect._vector_steppers import VectorStepper, gives_arrays
from ptan2.collect._window import Window, first_last, with_one_step
from ptan2.records import stack_records

# Arrays have a cost for each call and for each step of the envs, which fewer records do not repay.
_FEWEST_RECORDS_A_CALL = 4
_FEWEST_RECORDS_A_FOLD = 32
_FEWEST_ENVS = 4
# Going to arrays and back costs about two windows of steps, so they are given up for this many.
_WINDOWS_BETWEEN_CHANGES = 16
# A long `populate` is folded in parts of this size, so that it needs little memory.
_MOST_RECORDS_A_FOLD = 8192


class ExperienceSourceFirstLast(ExperienceSource):
    """Yields an `ExperienceFirstLast` for each step, which looks `steps_count` steps ahead.

    For `next_columns` and a buffer's `populate`, it keeps a vector env's steps in arrays where
    that is quicker. The records are the same either way.

    Args:
        one_step: Yield `ExperienceWithOneStep`, for a loss that joins 1-step and n-step targets.
    """

    # While this is set, it stands in for `_windows`, and its records come after those in `_ready`.
    _arrays: ArrayWindows | None = None
    _arrays_from_step = 0
    _arrays_apply = False
    _next_actions: Any = None

    def __init__(
        self,
        env: Any,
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
        self._arrays_apply = (
            # A subclass may have changed any step of the way from the envs to a record.
            type(self) in (ExperienceSourceFirstLast, VectorExperienceSourceFirstLast)
            and gives_arrays(self._stepper)
            and self._stepper.count >= _FEWEST_ENVS
            and self.steps_delta == 1
            and shaper is None
        )

    def __iter__(self) -> Iterator[Any]:
        return _RecordsOrBlocks(self) if self._arrays_apply else super().__iter__()

    def next_columns(self, count: int) -> dict[str, Any]:
        """The next `count` records, laid out as `records.stack_records` returns them.

        They are the records that a loop over the source would yield next. After an exception the
        source still holds those that it had made, and hands them out first, unless a subclass has
        an `__iter__` of its own.
        """
        count = _checks.count("count", count)
        if type(self).__iter__ not in _OWN_LOOPS:
            return stack_records(list(islice(self, count)))
        ready = self._ready
        while len(ready) + (self._arrays.waiting if self._arrays else 0) < count:
            try:
                if self._use_arrays(count):
                    self._advance_arrays()
                else:
                    self._advance()
            except BaseException as error:
                self._leave_arrays()
                if isinstance(error, StopIteration):
                    raise RuntimeError(STRAY_STOP) from error
                raise
        records = [ready.popleft() for _ in range(min(count, len(ready)))]
        if self._arrays is None or len(records) == count:
            return stack_records(records)
        columns = self._arrays.take(count - len(records)).columns
        return join_columns(stack_records(records), columns) if records else dict(columns)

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

    def state_dict(self) -> dict[str, Any]:
        ahead = {} if self._next_actions is None else {"next_actions": pack(self._next_actions)}
        return super().state_dict() | ahead

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.episodes_open:  # Otherwise they were chosen for observations that are gone.
            self._next_actions = unpack(state.get("next_actions"))

    def _act(self) -> Any:
        actions, self._next_actions = self._next_actions, None
        return super()._act() if actions is None else actions

    def _drop_episodes(self, seed: int | None) -> None:
        super()._drop_episodes(seed)
        self._next_actions = None

    def _record(self, run: list[Step]) -> Any:
        return self._fold(run, self.gamma)

    def _records_or_blocks(self, count: int) -> Iterator[Any]:
        """The next `count` records. The envs take exactly the steps that a loop would make."""
        asked = count
        while count > 0:
            if self._ready:
                count -= 1
                yield self._ready.popleft()
            elif arrays := self._use_arrays(asked):
                size = min(count, _MOST_RECORDS_A_FOLD)
                try:
                    while self._arrays and arrays.waiting < size:
                        self._advance_arrays()
                except BaseException:
                    # A loop would have had the records from before the step that failed.
                    self._leave_arrays()
                    for _ in range(min(arrays.waiting, size)):
                        yield self._ready.popleft()
                    raise
                if self._arrays:
                    count -= size
                    yield arrays.take(size)
            else:
                self._advance()

    def _arrays_pay(self, count: int) -> bool:
        """Whether arrays are the quicker way to hand out `count` records at a time."""
        folded = max(count, self._stepper.count)
        enough = count >= _FEWEST_RECORDS_A_CALL and folded >= _FEWEST_RECORDS_A_FOLD
        return enough and self._arrays_apply

    def _use_arrays(self, count: int) -> ArrayWindows | None:
        """The windows as arrays, or None if `count` records should be made one at a time."""
        if not self._arrays_pay(count):
            return None
        if self._arrays is None and self.env_steps + count >= self._arrays_from_step:
            one_step = self._fold is with_one_step
            arrays = ArrayWindows(self.steps_count, self._stepper.count, one_step)
            self._arrays_apply = arrays.load(self._windows, self.gamma)
            self._arrays = arrays if self._arrays_apply else None
        return self._arrays

    def _leave_arrays(self) -> None:
        if self._arrays is not None:
            self._windows, records = self._arrays.unload(cast(VectorStepper, self._stepper).split)
            self._arrays = None
            self._ready.extend(records)
            pause = _WINDOWS_BETWEEN_CHANGES * self.steps_count * self._stepper.count
            self._arrays_from_step = self.env_steps + pause

    def _advance(self) -> None:
        if self._arrays is None:
            self._push(self.step_envs())
        else:
            self._leave_arrays()  # This may bring out the records that the caller is waiting for.

    def _advance_arrays(self) -> None:
        """Step the envs once. If arrays cannot hold the step, go back to records for good."""
        stepper, arrays = cast(VectorStepper, self._stepper), cast(ArrayWindows, self._arrays)
        actions = self._act()
        try:
            step = stepper.step_all(actions)
            if arrays.fits(step):
                self._accept_all(step)
                arrays.push(step, self.gamma)
            else:
                self._arrays_apply = False
                self._leave_arrays()
                self._push(self._accept(stepper.split(step)))
        except BaseException as error:
            self._step_failed(error)
            raise

    def _begin(self, seed: int | None) -> None:
        super()._begin(seed)
        self._arrays, self._arrays_from_step = None, 0

    def _cut_episodes(self, last_steps: list[Step]) -> None:
        self._leave_arrays()
        super()._cut_episodes(last_steps)

    def _in_flight(self) -> tuple[list[Window], deque[Any]]:
        if self._arrays is None:
            return super()._in_flight()
        windows, records = self._arrays.unload(cast(VectorStepper, self._stepper).split)
        return windows, self._ready + deque(records)


class _RecordsOrBlocks(Records, BlockIterator):
    _source: ExperienceSourceFirstLast

    def take(self, count: int) -> Iterator[Any]:
        if self._source._arrays_pay(count):
            return self._source._records_or_blocks(count)
        return islice(self, count)


class VectorExperienceSourceFirstLast(ExperienceSourceFirstLast):
    """`ExperienceSourceFirstLast`, which takes vector envs too, under PTAN's name for that.

    Args:
        unnest_data: If False, yield the records that each vector step completes as one list.
    """

    def __init__(
        self,
        env: Any,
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
    def _lists(self) -> Iterator[list[Any]]:
        while True:
            while not self._ready:
                self._advance()
            records, self._ready = list(self._ready), deque()
            yield records


_OWN_LOOPS = (ExperienceSourceFirstLast.__iter__, VectorExperienceSourceFirstLast.__iter__)
