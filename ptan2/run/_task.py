"""`Task`: what a run is trying to learn, and how a net is scored on it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic

import torch
from torch import nn
from typing_extensions import TypeVar

from ptan2.errors import InputError
from ptan2.evaluate import Policy
from ptan2.run._config import TaskConfig

Config = TypeVar("Config", bound=TaskConfig)

NO_ENV = "This run has no env. Use a RunConfig, or give it a Task that has score and show."


class Task(Generic[Config]):
    """Derive from it, write `score` and `show`, and give the class to `Run.from_flags` as `task`.

    A run with a `GymConfig` has a `GymTask` unless it is given another.

    Attributes:
        pass_mark: The mean score that counts as solved, if there is one.
        stops_early: Whether passing that by the margin ends the run.
        eval_from: Evaluations wait until training episodes average this, unless it is None.
        figures: Further results by name, which the final `score` may add for result.json.
        cut_episodes: How many episodes the latest `score` stopped before their end, if it counts.
        endless_steps: The steps that it spent on those, if no flag had set their limit.
        prefers_latest: Whether the latest policy counts as the best, whatever it scores.
        shortened: Whether a `score` that is not final is to play only `--check-episodes`.
        may_compile: Whether the run may decide by itself to compile its updates.
        sources: Digests of the code of its env, which config.json keeps.
        remarks: Lines that the run prints as its training begins.
        path: The run's folder, once the loop has begun.
    """

    path: Path
    cut_episodes: int | None = None
    endless_steps = 0
    prefers_latest = False
    shortened = False
    may_compile = True

    def __init__(self, config: Config, device: torch.device) -> None:
        self.config, self.device = config, device
        self.pass_mark, self.stops_early = config.pass_mark, True
        self.eval_from = config.eval_from
        self.figures: dict[str, float] = {}
        self.remarks: list[str] = []
        self.sources: dict[str, str] = {}

    def score(self, net: Any, seed: int, final: bool) -> Sequence[float]:
        """The scores of `config.eval_episodes` episodes. Only `final` ones go in result.json.

        `net` is a copy, in eval mode and without noise. The global generators are set aside.
        """
        raise InputError(NO_ENV)

    def show(self, net: Any) -> dict[str, Any]:
        """What --play does with the saved net. The run's `finish` returns what this does."""
        raise InputError(NO_ENV)

    def policy(self, net: nn.Module) -> Policy:
        """A copy of the net, as it is scored and saved."""
        return Policy(net, None, self.device)

    def saved_parts(self, net: nn.Module) -> dict[str, object]:
        """What the task itself needs in a checkpoint. `net` is the one that is being trained."""
        return {}

    def begin(self) -> None:
        """It is called when the folder is ready, and training is about to begin or go on."""

    def end(self, net: Any) -> None:
        """It is called with the best net, once training has ended in order and has its result."""

    def close(self) -> None:
        """Free what the task holds. It may be called more than once."""

    def pop_training_infos(self) -> dict[str, float]:
        """Numbers about the training episodes that have ended since the last call, for the logs."""
        return {}

    def pop_evaluation_infos(self) -> dict[str, float]:
        """The same about the episodes of the latest `score`."""
        return {}
