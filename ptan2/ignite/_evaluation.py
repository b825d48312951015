"""Periodic evaluation, and keeping the best weights."""

from collections.abc import Callable, Sequence

import numpy as np
from ignite.engine import Engine, Events
from torch import Tensor, nn

from ptan2._data._protocols import CountsSteps, State
from ptan2._data._random import separate_globals
from ptan2._util import _checks
from ptan2.ignite._events import EvaluationEvents, clock, register


class Evaluator:
    """Calls `evaluate` every `every` steps, and fires `EvaluationEvents`.

    The mean of its scores becomes the metric `eval_reward`. It runs on global generators of
    its own, so evaluating more or less often does not change the training.

    Args:
        evaluate: Returns the scores of some episodes, as `evaluate.play_episodes` does.
        net: If given, `best_weights` is a copy of its weights at the best evaluation.
        when: Skip an evaluation unless this holds for the engine.
    """

    def __init__(
        self,
        evaluate: Callable[[], Sequence[float] | float],
        every: int,
        source: CountsSteps | None = None,
        *,
        net: nn.Module | None = None,
        when: Callable[[Engine], bool] | None = None,
    ) -> None:
        self._evaluate, self._net, self._when = evaluate, net, when
        self._every = _checks.count("every", every)
        self._clock = clock(source)
        self._periods = 0
        self.count = 0
        self.best_reward: float | None = None
        self.best_weights: dict[str, Tensor] | None = None

    def attach(self, engine: Engine) -> None:
        register(engine, EvaluationEvents)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._evaluate_if_due)

    def _evaluate_if_due(self, engine: Engine) -> None:
        periods = self._clock(engine) // self._every
        if periods > self._periods:
            self._periods = periods
            if self._when is None or self._when(engine):
                self(engine)

    def __call__(self, engine: Engine) -> None:
        """Evaluate now."""
        with separate_globals(self.count):
            reward = float(np.mean(self._evaluate()))
        self.count += 1
        vars(engine.state)["evaluation"] = self.count
        engine.state.metrics["eval_reward"] = reward
        best = self.best_reward is None or reward >= self.best_reward
        if best:
            self.best_reward = reward
            if self._net is not None:
                weights = self._net.state_dict().items()
                self.best_weights = {name: value.to("cpu", copy=True) for name, value in weights}
        engine.fire_event(EvaluationEvents.EVALUATION_COMPLETED)
        if best:
            engine.fire_event(EvaluationEvents.BEST_EVALUATION_REACHED)

    def state_dict(self) -> State:
        return {
            "periods": self._periods,
            "count": self.count,
            "best_reward": self.best_reward,
            "best_weights": self.best_weights,
        }

    def load_state_dict(self, state: State) -> None:
        self._periods, self.count = state["periods"], state["count"]
        self.best_reward, self.best_weights = state["best_reward"], state["best_weights"]
