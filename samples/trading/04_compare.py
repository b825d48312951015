"""Set finished runs beside buy-and-hold, in a table and in a plot of their equity.

A cell is the median over the runs of one script, or of one --name, and then their range.
"""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

import tyro
from market import report
from matplotlib.figure import Figure

from ptan2.errors import InputError
from ptan2.run import command_line

Runs = list[report.Report]


@dataclass
class Config:
    folders: tyro.conf.Positional[tuple[Path, ...]]
    """Run folders, or folders that have runs in them."""
    out: Path | None = None
    """The plot's file, a .png, .svg or .pdf."""


def spread(values: list[float], form: str = ".1f") -> str:
    low, middle, high = (format(f(values), form) for f in (min, median, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def row(runs: Runs) -> str:
    agents = [run["traders"]["agent"] for run in runs]
    against = ""
    if "oracle" in runs[0]["traders"]:
        shares = [r["traders"]["agent"]["profit"] / r["traders"]["oracle"]["profit"] for r in runs]
        against = f"{spread(shares, '.0%')} of the oracle's"
    elif all(agent["standard_error"] is not None for agent in agents):
        against = f"{spread(list(map(report.significance, agents)))} standard errors from 0"
    cells = [
        *(name.replace("|", "\\|") for name in (runs[0]["name"], runs[0]["label"])),
        str(len(runs)),
        spread([agent["profit"] for agent in agents]),
        against,
        spread([run["traders"]["buy-and-hold"]["profit"] for run in runs]),
        spread([agent["trades"] for agent in agents], ",.0f"),
    ]
    return f"| {' | '.join(cells)} |"


def plot(runs: Runs, out: Path) -> None:
    """A panel for each asset. Where runs differ in their prices, it shows those of the first."""
    panels: dict[str, Runs] = {}
    for run in runs:
        panel = panels.setdefault(run["name"], [run])
        if run is not panel[0] and all(run[key] == panel[0][key] for key in ("digest", "dates")):
            panel.append(run)
    figure = Figure(figsize=(8, 0.5 + 2.8 * len(panels)), dpi=110, layout="constrained")
    figure.subplots(len(panels))
    for axes, panel in zip(figure.axes, panels.values(), strict=True):
        report.draw(axes, panel)
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out)


def main(cfg: Config) -> None:
    if cfg.out and cfg.out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A plot's name must end in .png, .svg or .pdf, not {cfg.out.name!r}.")
    if not (runs := [report.load(run) for top in cfg.folders for run in report.runs_in(top)]):
        raise InputError("Give at least one folder.")
    groups: dict[tuple[str, str], Runs] = {}
    for run in runs:
        groups.setdefault((run["name"], run["label"]), []).append(run)
    print("| Prices | Agent | Runs | Its profit | That is | Buy-and-hold's | Trades |")
    print("|---|---|--:|--:|---|--:|--:|")
    print("\n".join(map(row, groups.values())))
    if cfg.out:
        plot(runs, cfg.out)


if __name__ == "__main__":
    with command_line():
        main(tyro.cli(Config, description=__doc__))
