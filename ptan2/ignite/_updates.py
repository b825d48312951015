"""Handlers that change a part as training goes on. They keep no state of their own."""

from ignite.engine import Engine, Events

from ptan2._data._protocols import CountsSteps
from ptan2._util import _checks
from ptan2.agent import TargetNet
from ptan2.errors import InputError
from ptan2.ignite._events import clock
from ptan2.schedules import Schedule


class TargetSync:
    """Every `every` iterations copies the net to its target, or with `alpha` blends it in.

    `alpha` is the weight of the old target, as in `TargetNet.alpha_sync`.
    """

    def __init__(self, target: TargetNet, every: int = 1, alpha: float | None = None) -> None:
        self._target = target
        self._every = _checks.count("every", every)
        self._alpha = None if alpha is None else _checks.fraction("alpha", alpha)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        if engine.state.iteration % self._every:
            return
        if self._alpha is None:
            self._target.sync()
        else:
            self._target.alpha_sync(self._alpha)


class Scheduler:
    """Keeps an attribute on a schedule, and shows it as a metric of the same name.

    `Scheduler(selector, "epsilon", Linear(1, 0.02, 10_000), source)`. The value for step 0
    holds until the first iteration, and so through a warm-up. `owner` may be a dict, or an
    optimizer. Do not pass one of its parameter groups, which a resume replaces.
    """

    def __init__(
        self, owner: object, name: str, schedule: Schedule, source: CountsSteps | None = None
    ) -> None:
        if not all(
            name in one if isinstance(one, dict) else hasattr(one, name) for one in _holders(owner)
        ):
            raise InputError(f"This {type(owner).__name__} has no {name!r} to schedule.")
        self._owner, self._name, self._schedule = owner, name, schedule
        self._clock = clock(source)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED | Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        value = self._schedule(self._clock(engine) if engine.state.iteration else 0)
        engine.state.metrics[self._name] = value
        for holder in _holders(self._owner):
            if isinstance(holder, dict):
                holder[self._name] = value
            else:
                setattr(holder, self._name, value)


def _holders(owner: object) -> list[object]:
    return list(getattr(owner, "param_groups", [owner]))
