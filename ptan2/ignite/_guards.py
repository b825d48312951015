"""Handlers that end a run, or warn that it is going wrong."""

import copy
import math
import time
import warnings
from collections.abc import Callable
from typing import cast

import torch
from ignite.engine import Engine, Events
from torch import nn

from ptan2._data._protocols import CountsSteps, State
from ptan2._data._random import separate_globals
from ptan2._util import _checks
from ptan2.errors import DivergedError, InputError
from ptan2.ignite._events import EpisodeEvents, EvaluationEvents, clock, loss_of, register
from ptan2.losses import q_target
from ptan2.nets import Categorical, Recurrent
from ptan2.records import Batch


class Stopper:
    """Ends the run at the first limit that it reaches, and says which in `reason`.

    Args:
        steps: A budget in the source's env steps, or in iterations if there is no source.
        minutes: A budget in wall time, counted from this object's creation and across resumes.
        eval_reward: Stop when an `Evaluator` measures at least this.
        confirmed: If given, it must hold too for a stop at `eval_reward`.
        on_bound: Stop at `EpisodeEvents.BOUND_REWARD_REACHED`.
    """

    def __init__(
        self,
        source: CountsSteps | None = None,
        *,
        steps: int | None = None,
        minutes: float | None = None,
        eval_reward: float | None = None,
        confirmed: Callable[[], bool] = lambda: True,
        on_bound: bool = False,
    ) -> None:
        self._clock = clock(source)
        self._steps = math.inf if steps is None else _checks.count("steps", steps)
        self._limit = math.inf if minutes is None else 60 * _checks.positive("minutes", minutes)
        self._eval_reward, self._confirmed = eval_reward, confirmed
        self._on_bound = on_bound
        self._started = time.monotonic()
        self.reason: str | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def attach(self, engine: Engine) -> None:
        register(engine, EpisodeEvents)
        register(engine, EvaluationEvents)
        for event in (Events.EPOCH_STARTED, Events.ITERATION_COMPLETED):
            engine.add_event_handler(event, self)
        engine.add_event_handler(EvaluationEvents.EVALUATION_COMPLETED, self)
        if self._on_bound:
            engine.add_event_handler(EpisodeEvents.BOUND_REWARD_REACHED, self._stop, "bound")

    def __call__(self, engine: Engine) -> None:
        goal, reward = self._eval_reward, engine.state.metrics.get("eval_reward", -math.inf)
        if goal is not None and reward >= goal and self._confirmed():
            self._stop(engine, "eval_reward")
        elif self._clock(engine) >= self._steps:
            self._stop(engine, "steps")
        elif self.seconds >= self._limit:
            self._stop(engine, "minutes")

    def _stop(self, engine: Engine, reason: str) -> None:
        self.reason = reason
        engine.terminate()

    def state_dict(self) -> State:
        return {"seconds": self.seconds}

    def load_state_dict(self, state: State) -> None:
        self._started = time.monotonic() - state["seconds"]


class NaNGuard:
    """Raises `DivergedError` if the process function's loss is NaN or infinite.

    Reading a loss makes the host wait for a GPU, so there raise `every`.
    """

    def __init__(self, source: CountsSteps | None = None, every: int = 1) -> None:
        self._clock = clock(source)
        self._every = _checks.count("every", every)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        if engine.state.iteration % self._every == 0:
            loss = loss_of(engine.state.output)
            if loss is not None and not math.isfinite(loss):
                raise DivergedError(f"The loss is {loss} at step {self._clock(engine)}.")


class SupportWatch:
    """Warns once if a categorical net's targets keep falling outside its support.

    The projection clips them silently, and the agent can then no longer tell good from better.
    The engine's batches must be `Batch`es. For a critic of (states, actions), give its `actor`.
    `net` is a `Categorical`, which may be inside a `Masked`, a `Recurrent` or both.
    """

    def __init__(self, net: nn.Module, every: int = 100, actor: nn.Module | None = None) -> None:
        heads = [layer for layer in net.modules() if isinstance(layer, Categorical)]
        if not heads:
            raise InputError(f"This {type(net).__name__} has no Categorical, and so no support.")
        self._net, self._categorical, self._actor = net, heads[0], actor
        self._every = _checks.count("every", every)
        self._streak, self._warned = 0, False

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        if self._warned or engine.state.iteration % self._every:
            return
        batch = cast(Batch, engine.state.batch)
        with torch.no_grad(), separate_globals(0):  # So that watching changes no noise.
            net = copy.deepcopy(self._net).eval()
            if isinstance(net, Recurrent):
                batch, net = net.unroll(batch), net.head
            inputs = batch.next_states
            if self._actor is not None:
                inputs = inputs, copy.deepcopy(self._actor).eval()(inputs)
            next_q = net(inputs)
        targets = q_target(batch.rewards, batch.discounts, next_q)
        v_min, v_max = self._categorical.support[[0, -1]].tolist()
        slack = 1e-3 * (v_max - v_min)
        outside = ((targets < v_min - slack) | (targets > v_max + slack)).float().mean().item()
        self._streak = self._streak + 1 if outside > 0.05 else 0
        if self._streak >= 3:
            self._warned = True
            warnings.warn(
                f"{outside:.0%} of the targets fall outside the support and are clipped. Widen "
                "v_min and v_max to cover the discounted returns, or leave them open.",
                stacklevel=1,
            )

    def state_dict(self) -> State:
        return {"streak": self._streak, "warned": self._warned}

    def load_state_dict(self, state: State) -> None:
        self._streak, self._warned = state["streak"], state["warned"]
