"""Learning, choosing the best policy and reporting it, on three separate spans of time."""

import functools
import sys
from pathlib import Path

import torch
from torch import nn

from market import backtest, report
from market.config import TradingConfig
from market.env import TradingEnv
from market.history import History, Part
from ptan2 import agent, evaluate
from ptan2.errors import InputError
from ptan2.run import GymTask, read_config

__all__ = ["TradingTask"]


class TradingTask(GymTask[TradingConfig]):
    """Its envs hold the training dates. It ends with a backtest, beside buy-and-hold."""

    def __init__(self, config: TradingConfig, device: torch.device) -> None:
        if config.play and config.seed != read_config(Path(config.play))["settings"].get("seed"):
            raise InputError("--play trades the run's own test dates, so --seed cannot change.")
        self.history = history = History(config)
        if config.digest not in (None, digest := history.bars.digest()):
            raise InputError(
                f"The prices of {history.name} have changed since this run began, so its test "
                "dates would too. Put the old ones back, or start a new run."
            )
        config.digest = digest
        self._units = {part: self._unit(part) for part in ("validation", "test")}
        super().__init__(config, device)  # It looks at an env, so the history comes first.
        for note in history.notes:
            print(f"note: {note}", file=sys.stderr)

    def make_env(self, render_mode: str | None = None) -> TradingEnv:
        return self.history.training_env(render_mode)

    def score(self, net: nn.Module, seed: int, final: bool) -> list[float]:
        """Profits, or shares of an oracle's. The validation dates pick the best policy."""
        part: Part = "test" if final else "validation"
        ledgers = backtest.play(self.history, part, agent.GreedyAgent(net))
        return [ledger.profit / self._units[part] for ledger in ledgers]

    def show(self, net: nn.Module) -> report.Report:
        """Print the backtest, and write no report. --video films the first test episode."""
        config, history = self.config, self.history
        if config.video:
            test_env = functools.partial(history.env, history.stretches("test")[0], None)
            playback = evaluate.watch(
                self.policy(net),
                config.video,
                seed=config.seed,
                make_env=test_env,
                max_steps=config.eval_max_steps,
            )
            print(playback)
        return self._backtest(net)

    def begin(self) -> None:
        """A resumed run may stop before it has a new report, and must not keep the old one."""
        report.discard(self.path)

    def end(self, net: nn.Module) -> None:
        print(f"Equity: {report.save(self._backtest(net), self.path)}")

    def _backtest(self, net: nn.Module) -> report.Report:
        label = self.config.name or Path(read_config(self.path)["script"]).stem
        measured = report.measure(self.history, agent.GreedyAgent(net), label)
        print(report.describe(measured))
        return measured

    def _unit(self, part: Part) -> float:
        if self.history.oracle is None:
            return 1.0
        best = backtest.summary(backtest.follow(self.history, part, self.history.oracle))
        if best["profit"] <= 0:
            raise InputError(f"Even the oracle loses on the {part} dates. Lower --commission.")
        return float(best["profit"])
