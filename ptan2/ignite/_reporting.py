"""Showing a run: a progress bar, and TensorBoard."""

import os
import threading
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, Never

from ignite.engine import Engine, Events
from tqdm import tqdm

from ptan2._data._protocols import CountsSteps
from ptan2._runs._board import GuardedWriter, Writer
from ptan2._util import _checks
from ptan2._util._files import PathLike
from ptan2.ignite._events import EpisodeEvents, EvaluationEvents, clock, loss_of, on_exit, register


class ProgressBar:
    """Steps, speed and the latest scores, on stderr.

    A thread draws it, so that it also moves during a warm-up, when the engine fires no events.
    """

    _SHOWN = ("avg_reward", "eval_reward", "epsilon")

    def __init__(self, source: CountsSteps | None = None, total: int | None = None) -> None:
        self._clock = clock(source)
        self._total = total
        self._unit = "it" if source is None else "step"
        self._done = threading.Event()
        self._thread: threading.Thread | None = None

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._start)
        on_exit(engine, self._close)

    def _start(self, engine: Engine) -> None:
        if self._thread is None:
            bar = tqdm(
                total=self._total, initial=self._clock(engine), unit=self._unit, smoothing=0.1
            )
            self._done.clear()
            self._thread = threading.Thread(target=self._draw, args=(engine, bar), daemon=True)
            self._thread.start()

    def _draw(self, engine: Engine, bar: "tqdm[Never]") -> None:
        with bar:
            done = False
            latest: dict[str, object] = {}
            while not done:
                done = self._done.wait(0.5)
                metrics, output = engine.state.metrics, engine.state.output
                if isinstance(output, dict):
                    latest |= {name: output[name] for name in self._SHOWN if name in output}
                shown = {name: metrics.get(name, latest.get(name)) for name in self._SHOWN}
                bar.set_postfix(
                    {k: v for k, v in shown.items() if isinstance(v, Real)}, refresh=False
                )
                steps = min(self._clock(engine), self._total or 2**63)
                if not bar.update(steps - bar.n):
                    bar.refresh()

    def _close(self) -> None:
        if self._thread is not None:
            self._done.set()
            self._thread.join()
            self._thread = None


class TensorBoard:
    """Writes each episode and evaluation, and every `every` iterations the output and metrics.

    TensorBoard shows one point for each step. So the episodes that are reported at one step, as a
    rollout's are, make one point: their mean. `episodes/count` says how many they were.

    Args:
        writer: A folder, or a `SummaryWriter` of your own, which is flushed and left open.
        every_steps: Also write each time this many steps have passed, for long iterations.
        also: It is called with each point's numbers by name, and its step, as for a tracker.
    """

    _EPISODE = ("reward", "steps", "avg_reward", "avg_steps")

    def __init__(
        self,
        writer: PathLike | Writer,
        source: CountsSteps | None = None,
        every: int = 100,
        every_steps: int | None = None,
        also: Callable[[dict[str, float], int], None] | None = None,
    ) -> None:
        self._also = also
        self._writer = GuardedWriter(writer)
        self._owns_writer = isinstance(writer, str | os.PathLike)
        self._episodes = _EpisodesAtStep(-1)
        self._clock = clock(source)
        self._every = _checks.count("every", every)
        self._every_steps = (
            2**63 if every_steps is None else _checks.count("every_steps", every_steps)
        )
        self._periods = 0

    def attach(self, engine: Engine) -> None:
        register(engine, EpisodeEvents)
        register(engine, EvaluationEvents)
        engine.add_event_handler(Events.EPOCH_STARTED, self._note_resume)
        engine.add_event_handler(Events.ITERATION_STARTED, self._write_episodes)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._log_training)
        engine.add_event_handler(EpisodeEvents.EPISODE_COMPLETED, self._log_episode)
        engine.add_event_handler(EvaluationEvents.EVALUATION_COMPLETED, self._log_evaluation)
        on_exit(engine, self.close)

    def write(self, group: str, values: Mapping[str, object], step: int) -> None:
        """Add numbers of your own, each as `group/name`."""
        if values:
            self._log(group, values, step)

    def flush(self) -> None:
        self._write_episodes()
        self._writer.flush()

    def close(self) -> None:
        self.flush()
        if self._owns_writer:
            self._writer.close()

    def _note_resume(self, engine: Engine) -> None:
        """A crashed run may have logged steps past its checkpoint. TensorBoard will hide them."""
        self._writer.purge_step = self._clock(engine) + 1 if engine.state.iteration else None
        self._periods = self._clock(engine) // self._every_steps
        self._episodes = _EpisodesAtStep(-1)

    def _log_episode(self, engine: Engine) -> None:
        if self._episodes.step != self._clock(engine):
            self._write_episodes()
            self._episodes = _EpisodesAtStep(self._clock(engine))
        self._episodes.add(
            _numbers({name: engine.state.metrics.get(name) for name in self._EPISODE})
        )

    def _write_episodes(self) -> None:
        if point := self._episodes.take_point():
            self._log("episodes", point, self._episodes.step)

    def _log_evaluation(self, engine: Engine) -> None:
        self._log(
            "evaluation", {"reward": engine.state.metrics["eval_reward"]}, self._clock(engine)
        )

    def _log_training(self, engine: Engine) -> None:
        before, self._periods = self._periods, self._clock(engine) // self._every_steps
        if engine.state.iteration % self._every == 0 or self._periods > before:
            output, elsewhere = engine.state.output, (*self._EPISODE, "eval_reward")
            values = {k: v for k, v in engine.state.metrics.items() if k not in elsewhere}
            values |= output if isinstance(output, dict) else {"loss": loss_of(output)}
            self._log("train", values, self._clock(engine))

    def _log(self, group: str, values: Mapping[str, object], step: int) -> None:
        point = {f"{group}/{name}": value for name, value in _numbers(values).items()}
        self._writer.add(point, step)
        if self._also is not None:
            self._also(point, step)


class _EpisodesAtStep:
    """The episodes that were reported at one step."""

    def __init__(self, step: int) -> None:
        self.step = step
        self._episodes: list[dict[str, float]] = []
        self._taken = 0

    def add(self, metrics: dict[str, float]) -> None:
        self._episodes.append(metrics)

    def take_point(self) -> dict[str, float] | None:
        """Their mean reward and length, and the latest averages. None if nothing is new."""
        if self._taken == len(self._episodes):
            return None
        self._taken = len(self._episodes)
        point = self._episodes[-1] | {"count": self._taken}
        for name in ("reward", "steps"):
            if values := [episode[name] for episode in self._episodes if name in episode]:
                point[name] = sum(values) / len(values)
        return point


def _numbers(values: Mapping[str, Any]) -> dict[str, float]:
    """Those of the values that are single numbers."""
    return {
        name: float(value.item() if hasattr(value, "item") else value)
        for name, value in values.items()
        if isinstance(value, Real) or getattr(value, "shape", None) == ()
    }
