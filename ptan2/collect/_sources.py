"""Sources: endless iterables of records, made by an agent that plays one env or many."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _sizes
from ptan2.agent import BaseAgent
from ptan2.collect._player import Player, Shaper
from ptan2.collect._step import Step, from_tuples, to_tuples
from ptan2.collect._steppers import Envs
from ptan2.collect._window import Window
from ptan2.records import Experience

# If it were let through, it would pass for the end of the records.
STRAY_STOP = "The env or the agent raised StopIteration."


class ExperienceSource(Player):
    """Yields tuples of `steps_count` consecutive steps, and shorter ones as an episode ends.

    The envs move only when a record is asked for, and a second loop over a source goes on
    where the first stopped.

    Args:
        env: An env, a list of envs, a vector env in any autoreset mode, or a `Stepper`.
        steps_delta: Start a tuple at every this many steps, from each episode's start.
        env_seed: Env i gets `env_seed + i` at its first reset.
        shaper: A function for reward shaping, such as an `exploration.Curiosity`. Each time that
            the envs step, it is given their stacked (states, actions, rewards, next states), and
            returns the rewards to learn from. Reported scores stay the env's own.
    """

    Item = tuple[Experience, ...]
    _longest_window: float = _sizes.WINDOW_STEPS

    def __init__(
        self,
        env: Envs,
        agent: BaseAgent,
        steps_count: int = 2,
        steps_delta: int = 1,
        env_seed: int | None = None,
        *,
        shaper: Shaper | None = None,
    ) -> None:
        self.steps_count = _sizes.limited("steps_count", steps_count, self._longest_window)
        self.steps_delta = _checks.count("steps_delta", steps_delta)
        super().__init__(env, agent, env_seed, shaper)

    def __iter__(self) -> Iterator[Any]:
        return Records(self)

    def _begin(self, seed: int | None) -> None:
        super()._begin(seed)
        self._windows = [self._new_window() for _ in self.agent_states]
        self._ready: deque[Any] = deque()

    def _new_window(self) -> Window:
        return Window(self.steps_count, self.steps_delta)

    def _advance(self) -> None:
        self._push(self.step_envs())

    def _push(self, steps: list[Step]) -> None:
        windows, record, ready = self._windows, self._record, self._ready.append
        for step in steps:
            for run in windows[step.env].push(step):
                ready(record(run))

    def _cut_episodes(self, last_steps: list[Step]) -> None:
        self._push(last_steps)
        for window in self._windows:
            self._ready.extend(map(self._record, window.cut()))
            window.flush()

    def _record(self, run: list[Step]) -> Any:
        return tuple(Experience(step.state, step.action, step.reward, step.ended) for step in run)

    def state_dict(self) -> State:
        windows, ready = self._in_flight()
        steps = [(to_tuples(window.steps), window.first) for window in windows]
        return super().state_dict() | {
            "window": [self.steps_count, self.steps_delta],
            "in_flight": pack((steps, ready)),
        }

    def load_state_dict(self, state: State) -> None:
        _checks.same(
            "[steps_count, steps_delta]", state["window"], [self.steps_count, self.steps_delta]
        )
        super().load_state_dict(state)
        saved, ready = unpack(state["in_flight"])
        for window, (steps, first) in zip(self._windows, saved, strict=True):
            window.steps, window.first = from_tuples(steps), first
        self._load_in_flight(self._windows, ready)
        if not self.episodes_open:
            self._cut_episodes([])

    def _in_flight(self) -> tuple[list[Window], deque[Any]]:
        """The windows and the records that are ready, in the form that a checkpoint holds."""
        return self._windows, self._ready

    def _load_in_flight(self, windows: list[Window], ready: deque[Any]) -> None:
        self._windows, self._ready = windows, ready


class Records(Iterator[Any]):
    """Its place is kept in the source, so it goes on after an exception, unlike a generator."""

    def __init__(self, source: ExperienceSource) -> None:
        self._source = source

    def __next__(self) -> Any:
        source = self._source
        while not source._ready:
            try:
                source._advance()
            except StopIteration as error:
                raise RuntimeError(STRAY_STOP) from error
        return source._ready.popleft()
