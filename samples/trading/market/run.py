"""A DQN run that learns, chooses its best policy and reports it on three separate spans of time."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import gymnasium as gym
import torch
from ignite.engine import Engine
from torch import nn

from market import backtest, report
from market.config import TradingConfig
from market.history import History, Part
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy, watch
from ptan2.run import DQNRun
from ptan2.run._folder import Folder, read_config
from ptan2.run._judge import Judge

__all__ = ["TradingRun"]

Config = TypeVar("Config", bound=TradingConfig)

# The library makes envs from ids alone, so a run puts its own bars behind this one.
_TEST_ENV = "trading/TestDates-v0"


class TradingRun(DQNRun[Config]):
    """Its envs hold the training dates. It ends with a backtest, beside buy-and-hold."""

    def __init__(self, config: Config, script: str = "python") -> None:
        config.check()
        if config.play and config.seed != read_config(Path(config.play))["settings"].get("seed"):
            raise InputError("--play trades the run's own test dates, so --seed cannot change.")
        self.history = history = History(config)
        if config.digest not in (None, digest := history.bars.digest()):
            raise InputError(
                f"The prices of {history.name} have changed since this run began, so its test "
                "dates would too. Put the old ones back, or start a new run."
            )
        config.digest = digest
        first = history.stretches("test")[0]
        gym.registry.pop(_TEST_ENV, None)
        gym.register(_TEST_ENV, lambda **options: history.env(first, **options))
        super().__init__(config, script)
        self._judge = _DatedJudge(config, history, self.device)

    @property
    def make_envs(self) -> Callable[..., Any]:
        return lambda: [self.history.training_env() for _ in range(self.config.n_envs)]

    def train(
        self, engine: Engine, batches: Iterable[Any], source: Any, net: nn.Module, **parts: Any
    ) -> dict[str, Any]:
        """As `Run.train`, and then write backtest.json and equity.png. --play writes neither."""
        config = self.config
        label = config.name or Path(self._script).stem
        for note in self.history.notes:
            print(f"note: {note}", file=sys.stderr)
        if config.play:
            policy = load_policy(config.play, self.device, net)
            if config.video:
                print(f"Video: {watch(policy, config.video).video}")
            result = report.measure(self.history, policy.agent, label)
            print(report.describe(result))
            return result
        result = super().train(engine, batches, source, net, **parts)
        best = load_policy(self._path, self.device, net)
        measured = report.measure(self.history, best.agent, label)
        print(report.describe(measured))
        print(f"Equity: {report.save(measured, self._path)}")
        return result

    def _open_folder(self, label: str | None) -> Folder:
        folder = super()._open_folder(label)
        self._path = folder.path
        report.discard(folder.path)  # A resumed run may stop before it has a new one.
        return folder

    def _env_options(self) -> dict[str, Any]:
        return {"env_id": _TEST_ENV}


class _DatedJudge(Judge):
    """The validation dates pick the best policy. Only the final score comes from the test dates."""

    def __init__(self, config: TradingConfig, history: History, device: torch.device) -> None:
        super().__init__(config, {"env_id": _TEST_ENV}, gym.make(_TEST_ENV), device)
        self._history = history
        self._units = {part: self._unit(part) for part in ("validation", "test")}

    def scores(self, policy: Policy, purpose: str) -> list[float]:
        """Profits, or where there is an oracle, shares of its mean profit."""
        part: Part = "test" if purpose == "final" else "validation"
        ledgers = backtest.play(self._history, part, policy.agent)
        return [ledger.profit / self._units[part] for ledger in ledgers]

    def _unit(self, part: Part) -> float:
        if self._history.oracle is None:
            return 1.0
        best = backtest.summary(backtest.follow(self._history, part, self._history.oracle))
        if best["profit"] <= 0:
            raise InputError(f"Even the oracle loses on the {part} dates. Lower --commission.")
        return float(best["profit"])
