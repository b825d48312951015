"""`TaskRun`: the life of a training run, for a task that need not be a Gymnasium env."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from ignite.engine import Engine
from torch import nn

from ptan2._random import seed_globals, separate_globals
from ptan2.evaluate import Policy, load_policy
from ptan2.run._config import TaskConfig, seed_for
from ptan2.run._script import Script
from ptan2.run._training import Training

Config = TypeVar("Config", bound=TaskConfig)


class TaskRun(Script[Config], ABC):
    """Subclass it with how to `score` and `show` a net. Making one seeds the global generators.

    Attributes:
        env_seed: For whatever the training data comes from.
        pass_mark: The mean score that counts as solved, if there is one.
        stops_early: Whether passing that by the margin ends the run.
        figures: Further results by name, which the final `score` may add for result.json.
        path: The run's folder, once `train` has been called.
    """

    path: Path

    def __init__(self, config: Config, script: str = "python") -> None:
        self._started = time.monotonic()
        super().__init__(config, script)
        self.pass_mark, self.stops_early = config.pass_mark, True
        self.figures: dict[str, float] = {}
        self.env_seed = seed_for(config, "training")
        seed_globals(seed_for(config, "globals"))

    @abstractmethod
    def score(self, net: Any, seed: int, final: bool) -> Sequence[float]:
        """The scores of `config.eval_episodes` episodes. Only `final` ones go in result.json.

        `net` is a copy, in eval mode and without noise. The global generators are set aside.
        """

    @abstractmethod
    def show(self, net: Any) -> dict[str, Any]:
        """What --play does with the best net. `train` returns the result."""

    def train(
        self, engine: Engine, batches: Iterable[Any], source: Any, net: nn.Module, **parts: Any
    ) -> dict[str, Any]:
        """Run `engine` to the pass mark or the budget, and return what result.json says.

        It attaches handlers for episodes, evaluation, stopping, logs and checkpoints. `source` has
        `env_steps`, `pop_rewards_steps` and a state. `parts` are the other things to save: the
        optimizer, a target net, handlers of your own. With --play, it shows the folder's policy.
        """
        config = self.config
        with contextlib.ExitStack() as stack:
            stack.callback(self._close, source)
            if config.play:
                self.path = Path(config.play)
                return self.show(load_policy(self.path, self.device, net).net)
            folder = stack.enter_context(contextlib.closing(self._open_folder(config.name)))
            self.path = folder.path
            # Adam's averages for idle weights decay into denormals, which CPUs are very slow at.
            torch.set_flush_denormal(True)
            stack.callback(torch.set_flush_denormal, False)
            training = Training(self, folder, source, net)
            training.attach(engine, batches, parts)
            self._write_config(folder)
            return training.run(engine, batches)

    @property
    def _eval_from(self) -> float | None:
        return self.config.eval_from

    def _policy(self, net: nn.Module) -> Policy:
        return Policy(net, None, self.device)

    def _scores(self, policy: Policy, purpose: str) -> Sequence[float]:
        """Each `purpose` has its own seeds."""
        seed = seed_for(self.config, purpose)
        with separate_globals(seed), torch.no_grad():
            return self.score(policy.net, seed, purpose == "final")

    def _close(self, source: Any) -> None:
        for thing in (*getattr(source, "pool", ()), source):
            if hasattr(thing, "close"):
                thing.close()
