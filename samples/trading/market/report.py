"""A policy's result on the test dates, beside buy-and-hold: as text, a file and a plot."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from market import backtest
from market.env import INVESTED
from market.history import History
from ptan2.agent import BaseAgent
from ptan2.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "Report",
    "describe",
    "discard",
    "draw",
    "load",
    "measure",
    "runs_in",
    "save",
    "significance",
]

Report = dict[str, Any]

_FORMAT_VERSION = 1
_FILE, _PICTURE = "backtest.json", "equity.png"
_KEYS = {"label", "name", "digest", "dates", "times", "traders"}
_POINTS = 1000
_YARDSTICKS = {"buy-and-hold": "black", "oracle": "tab:green"}


def measure(history: History, agent: BaseAgent, label: str) -> Report:
    bars, rows = history.bars, history.rows["test"]
    books = {
        "agent": backtest.play(history, "test", agent),
        "buy-and-hold": backtest.follow(history, "test", np.full(len(bars), INVESTED)),
    }
    if history.oracle is not None:
        books["oracle"] = backtest.follow(history, "test", history.oracle)
    traders = {name: backtest.summary(ledgers) for name, ledgers in books.items()}
    points = np.unique(np.linspace(0, len(rows), _POINTS).round().astype(int))
    for trader in traders.values():
        trader["equity"] = [trader["equity"][point] for point in points]
    return {
        "format_version": _FORMAT_VERSION,
        "label": label,
        "name": history.name,
        "digest": bars.digest(),
        "dates": {part: [bars.when(r[0]), bars.when(r[-1])] for part, r in history.rows.items()},
        "times": np.datetime_as_string(bars.time[rows.start - 1 + points], "s").tolist(),
        "traders": traders,
    }


def significance(trader: dict[str, Any]) -> float:
    """The mean profit of several episodes, in standard errors. Luck seldom gives more than 2."""
    return float(trader["profit"] / trader["standard_error"]) if trader["standard_error"] else 0.0


def describe(report: Report) -> str:
    lines = [report["name"]]
    lines += [f"{part:<12} {first} to {last}" for part, (first, last) in report["dates"].items()]
    lines += [f"{'Test dates':<12}{'Profit':>16}{'1 became':>10}  Worst fall  Invested  Trades"]
    for name, trader in report["traders"].items():
        error = "" if trader["standard_error"] is None else f" +/- {trader['standard_error']:.1f}"
        profit = f"{trader['profit']:+.1f}{error}"
        lines.append(
            f"{name:<12}{profit:>16}{trader['growth']:>10.3g}{trader['drawdown']:>12.0%}"
            f"{trader['invested']:>10.0%}{trader['trades']:>8}"
        )
    return "\n".join(lines)


def draw(axes: "Axes", runs: Sequence[Report]) -> None:
    """The equity of runs that share their test dates, beside buy-and-hold and any oracle."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    report = runs[0]
    times, traders = np.array(report["times"], "datetime64[s]"), report["traders"]
    labels = list(dict.fromkeys(run["label"] for run in runs))
    lines = {}
    for run in runs:
        label, equity = run["label"], run["traders"]["agent"]["equity"]
        (lines[label],) = axes.plot(times, equity, color=f"C{labels.index(label)}", lw=1)
    for name in (name for name in _YARDSTICKS if name in traders):
        (lines[name],) = axes.plot(times, traders[name]["equity"], color=_YARDSTICKS[name], lw=1.4)
    low, high = axes.dataLim.intervaly
    if high > 10 * low:
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.set_ylabel("Equity on the test dates")
    axes.set_title(report["name"], parse_math=False)
    axes.grid(alpha=0.3)
    for text in axes.legend(list(lines.values()), list(lines), fontsize="small").get_texts():
        text.set_parse_math(False)


def save(report: Report, folder: Path) -> Path:
    """Write the figures and the plot into a run's folder, and return the plot's path."""
    from matplotlib.figure import Figure

    (folder / _FILE).write_text(json.dumps(report) + "\n", "utf-8")
    figure = Figure(figsize=(8, 4), dpi=110, layout="constrained")
    draw(figure.subplots(), [report])
    figure.savefig(folder / _PICTURE)
    return folder / _PICTURE


def discard(folder: Path) -> None:
    for name in (_FILE, _PICTURE):
        (folder / name).unlink(missing_ok=True)


def runs_in(folder: Path) -> list[Path]:
    """The finished runs directly inside a folder, or else the folder itself."""
    return sorted(path.parent for path in folder.glob(f"*/{_FILE}")) or [folder]


def load(folder: Path) -> Report:
    path = folder / _FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a finished trading run: it has no {_FILE}.")
    try:
        report: Report = json.loads(path.read_bytes())
        version = report["format_version"]
        if version == _FORMAT_VERSION and not report.keys() >= _KEYS:
            raise LookupError(_KEYS - report.keys())
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged. --resume writes it again.") from error
    if version != _FORMAT_VERSION:
        raise InputError(f"{path} has format version {version!r}, not {_FORMAT_VERSION}.")
    return report
