"""Our events, and the plumbing that lets each handler work without the others."""

from collections.abc import Callable
from typing import ClassVar, SupportsFloat, cast

from ignite.engine import Engine, EventEnum, Events

from ptan2._data._protocols import CountsSteps
from ptan2.errors import InputError


class EpisodeEvents(EventEnum):
    EPISODE_COMPLETED = "episode_completed"
    BOUND_REWARD_REACHED = "bound_reward_reached"
    BEST_REWARD_REACHED = "best_reward_reached"


class EvaluationEvents(EventEnum):
    # Ignite tells events apart by name alone, so a plain COMPLETED would be its own event.
    EVALUATION_COMPLETED = "evaluation_completed"
    BEST_EVALUATION_REACHED = "best_evaluation_reached"


class PeriodEvents(EventEnum):
    ITERS_10_COMPLETED = "iterations_10_completed"
    ITERS_100_COMPLETED = "iterations_100_completed"
    ITERS_1000_COMPLETED = "iterations_1000_completed"
    ITERS_10000_COMPLETED = "iterations_10000_completed"
    ITERS_100000_COMPLETED = "iterations_100000_completed"


class PeriodicEvents:
    """Fires `PeriodEvents` at every 10th, 100th, ... iteration."""

    INTERVAL_TO_EVENT: ClassVar[dict[int, PeriodEvents]] = {
        10**power: event for power, event in enumerate(PeriodEvents, start=1)
    }

    def attach(self, engine: Engine) -> None:
        register(engine, PeriodEvents)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        for period, event in self.INTERVAL_TO_EVENT.items():
            if engine.state.iteration % period == 0:
                engine.fire_event(event)


# The attribute of `engine.state` that an event's `every=` filter, and Ignite's loggers, count by.
_COUNTERS = {EpisodeEvents: "episode", EvaluationEvents: "evaluation", PeriodEvents: "iteration"}


def register(engine: Engine, events: type[EventEnum]) -> None:
    engine.register_events(*events, event_to_attr=dict.fromkeys(events, _COUNTERS[events]))


def clock(source: CountsSteps | None) -> Callable[[Engine], int]:
    if source is None:
        return lambda engine: engine.state.iteration
    if not hasattr(source, "env_steps"):
        raise InputError(f"Cannot count steps with a {type(source).__name__}: it has no env_steps.")
    return lambda engine: source.env_steps


def loss_of(output: object) -> SupportsFloat | None:
    """The loss, if the process function returned it alone or as the "loss" of a dict."""
    loss = output.get("loss") if isinstance(output, dict) else output
    single = isinstance(loss, float) or getattr(loss, "shape", None) == ()
    return cast(SupportsFloat, loss) if single else None


def on_end(engine: Engine, handler: Callable[[], None]) -> None:
    """Call `handler` when a run ends in order, even by `terminate(skip_completed=True)`."""

    def unless_it_completes() -> None:
        if engine.should_terminate == "skip_completed":
            handler()

    engine.add_event_handler(Events.COMPLETED, handler)
    engine.add_event_handler(Events.TERMINATE, unless_it_completes)


def on_exit(engine: Engine, cleanup: Callable[[], None]) -> None:
    """Call `cleanup` when the engine's run ends, by an exception too."""
    on_end(engine, cleanup)
    on_error(engine, cleanup)


def on_error(engine: Engine, cleanup: Callable[[], None]) -> None:
    """Call `cleanup` at an exception, whether or not a handler of the user's then swallows it."""
    if not engine.has_event_handler(_on_exception, Events.EXCEPTION_RAISED):
        engine.add_event_handler(Events.EXCEPTION_RAISED, _on_exception)
    vars(engine).setdefault("_ptan2_cleanups", []).append(cleanup)


def clean_up(engine: Engine) -> None:
    """Call all that was given to `on_exit` and `on_error`."""
    for cleanup in vars(engine).get("_ptan2_cleanups", ()):
        cleanup()


def _on_exception(engine: Engine, error: BaseException) -> None:
    clean_up(engine)
    # Any handler of this event makes Ignite swallow the error. Leave that to the user's own.
    if len(engine._event_handlers[Events.EXCEPTION_RAISED]) == 1:
        raise error
