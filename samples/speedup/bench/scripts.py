"""Timing a sample or a recipe itself, with its logs, in the middle of a long run."""

import importlib
import sys
import tempfile
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from ignite.engine import Engine, Events

from bench.harness import check, clock, quiet
from ptan2 import checkpoint
from ptan2.run import Run

# Whoever compiles does so in these first updates, before the clock starts.
UNTIMED = 20
BUDGET = 100_000


def sample(path: str) -> ModuleType:
    """It is imported and not run by its path, since torch.compile needs a real module."""
    script = Path(__file__).parents[2] / path
    sys.path.append(str(script.parent))
    return importlib.import_module(script.stem)


def per_update(
    script: ModuleType, updates: int, device: str, weights: int, **settings: Any
) -> float:
    """Microseconds for an update and the env steps that go with it. Nothing is evaluated.

    The run has a budget of `BUDGET` steps, by which it decides whether to compile, and is cut
    short. Its optimizers must hold so many `weights`.
    """
    times: list[float] = []

    def note_time(engine: Engine) -> None:
        times.append(clock(device))
        if len(times) == 2:
            engine.terminate()

    class TimedRun(Run[Any]):
        def attach(self, engine: Engine, *args: Any, **parts: Any) -> Any:
            ends = Events.ITERATION_COMPLETED(once=[UNTIMED, UNTIMED + updates])
            engine.add_event_handler(ends, note_time)
            return super().attach(engine, *args, **parts)

    with tempfile.TemporaryDirectory() as folder, quiet(), warnings.catch_warnings():
        warnings.filterwarnings("error", "The update runs uncompiled")  # It would be hidden.
        with TimedRun.from_settings(
            script.Config, steps=BUDGET, stop_early=False, eval_episodes=0, checkpoint_seconds=3600,
            device=device, out=folder, progress=False, **settings,
        ) as run:  # fmt: skip
            script.main(run)
        parts = checkpoint.read(Path(folder, "checkpoint.ptan2"))["parts"]
    optimizers = [part for name, part in parts.items() if name.endswith("optimizer")]
    states = [state for optimizer in optimizers for state in optimizer["state"].values()]
    check("ptan2", "the weight count", sum(state["exp_avg"].numel() for state in states), weights)
    check("ptan2", "the update count", min(state["step"] for state in states), UNTIMED + updates)
    return (times[1] - times[0]) / updates * 1e6
