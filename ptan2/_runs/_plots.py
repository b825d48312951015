"""Learning curves of several runs in one picture."""

import io
import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal, NamedTuple

import numpy as np

from ptan2._runs._board import read_logged
from ptan2._runs._folder import EPISODES, EVALUATIONS, read_config, read_log
from ptan2._runs._groups import group_runs
from ptan2._util import _checks
from ptan2._util._files import PathLike
from ptan2.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Curve = tuple[np.ndarray, np.ndarray]

# A score beyond this is drawn, but the axis is not stretched for it: that would flatten the rest.
_LARGEST_SHOWN = 1e12
_DASHES: Final = ("-", "--", ":", "-.")


class _Line(NamedTuple):
    """A logged number, with a curve for each seed of one group."""

    group: str
    name: str
    curves: list[_Curve]


def plot(
    folders: Sequence[PathLike],
    out: PathLike | None = None,
    x: Literal["steps", "time"] = "steps",
    smooth: int = 10,
    evaluations: bool = False,
) -> "Figure":
    """Training scores, each the mean of the last `smooth` episodes, by env steps or by time.

    With `evaluations`, the scores are the evaluations' instead, and are not smoothed.

    Runs that differ only in their seed make one line: their median, in a band from the lowest
    to the highest. Nothing is interpolated: each point is of one new score from every run that is
    under way. A cross marks where a run ends, and the line goes on with the others.

    Each env has a panel of its own. The figure shows itself in a notebook.
    """
    if x not in ("steps", "time"):
        raise InputError(f"x must be steps or time, not {x!r}.")
    groups = _group([folders] if isinstance(folders, str | Path) else folders)
    log, smooth = (EVALUATIONS, 1) if evaluations else (EPISODES, _checks.count("smooth", smooth))
    what = "evaluation" if evaluations else f"mean of {smooth} training episodes"
    panels: dict[str, dict[str, list[_Curve]]] = {}
    for label, runs in groups.items():
        if curves := [curve for run in runs if len((curve := read_curve(run, log, x, smooth))[0])]:
            panels.setdefault(_env_of(runs), {})[_with_seeds(label, curves)] = curves
    if not panels:
        raise InputError(
            f"No {'evaluation' if evaluations else 'episode'} has finished in these runs yet."
            + " For a run that plays no training episodes, give --evaluations." * (not evaluations)
        )
    figure = _new_figure(len(panels))
    for axes, (env, lines) in zip(figure.axes, panels.items(), strict=True):
        for label, curves in lines.items():
            _draw(axes, curves, label, evaluations)
        _fit_ordinary_scores(axes, [ys for curves in lines.values() for _, ys in curves])
        _label(axes, env, "Steps" if x == "steps" else "Minutes", f"Score ({what})", list(lines))
    if out is not None:
        save_figure(figure, Path(out))
    return figure


def plot_logged(
    folders: Sequence[PathLike],
    names: Sequence[str | Sequence[str]],
    out: PathLike | None = None,
    smooth: int = 10,
) -> "Figure":
    """What the runs gave to `run.log`, such as `mean_q` or `kl`, by env steps.

    Each name has a panel for each env, with a line for each group of seeds that logged it, as in
    `plot`. Up to four names in a list of their own share a panel, and differ in their dashes.
    A point is the mean of the last `smooth`. Positive values that differ by over a hundred
    times get a logarithmic axis, and values that are not finite are left out.
    """
    groups = _group([folders] if isinstance(folders, str | Path) else folders)
    names, smooth = [names] if isinstance(names, str) else names, _checks.count("smooth", smooth)
    by_panel = [(one,) if isinstance(one, str) else tuple(one) for one in names]
    if not (by_panel and all(by_panel)):
        raise InputError("Name at least one logged number to plot, such as loss.")
    if (most := max(map(len, by_panel))) > len(_DASHES):
        raise InputError(f"At most {len(_DASHES)} numbers can share a panel, not {most}.")
    logs = {run: read_logged(run) for runs in groups.values() for run in runs}
    panels: dict[tuple[tuple[str, ...], str], list[_Line]] = {}
    for shared in dict.fromkeys(by_panel):
        for (label, runs), name in product(groups.items(), shared):
            curves = [_logged_curve(logs[run].get(name, []), smooth) for run in runs]
            if curves := [curve for curve in curves if len(curve[0])]:
                panels.setdefault((shared, _env_of(runs)), []).append(_Line(label, name, curves))
    every_line = [line for lines in panels.values() for line in lines]
    drawn = {line.name for line in every_line}
    if missing := [name for shared in by_panel for name in shared if name not in drawn]:
        others = sorted({name for log in logs.values() for name in log} - set(missing))
        raise InputError(
            f"These runs have logged no finite {missing[0]!r}. "
            f"They have {', '.join(others) or 'nothing else yet'}."
        )
    figure = _new_figure(len(panels))
    labels = list(dict.fromkeys(line.group for line in every_line))
    for axes, ((shared, env), lines) in zip(figure.axes, panels.items(), strict=True):
        _draw_logged(axes, lines, shared, labels, env)
    if out is not None:
        save_figure(figure, Path(out))
    return figure


def _draw_logged(
    axes: "Axes", lines: list[_Line], names: tuple[str, ...], groups: list[str], env: str
) -> None:
    from matplotlib.colors import to_hex

    # A group keeps its colour in a panel that lacks some of the others.
    axes.set_prop_cycle(color=[to_hex(f"C{groups.index(line.group)}") for line in lines])
    legend = []
    for group, name, curves in lines:
        label = _with_seeds(group if len(names) == 1 else f"{name} of {group}", curves)
        _draw(axes, curves, label, every_point=False)
        if len(names) > 1:
            axes.lines[-1].set_linestyle(_DASHES[names.index(name)])
        legend.append(label)
    values = np.concatenate([ys for line in lines for _, ys in line.curves])
    if 0 < values.min() < values.max() / 100:
        axes.set_yscale("log")
    _label(axes, env, "Steps", ", ".join(names), legend)


def _logged_curve(points: list[tuple[int, float]], smooth: int) -> _Curve:
    steps, values = np.array(points, dtype=float).reshape(-1, 2).T
    finite = np.isfinite(values)
    return steps[finite], _trailing_means(values[finite], smooth)


def _env_of(runs: list[Path]) -> str:
    return str(read_config(runs[0])["settings"]["env"])


def _with_seeds(label: str, curves: list[_Curve]) -> str:
    return f"{label} ({len(curves)} seeds)" if len(curves) > 1 else label


def _label(axes: "Axes", title: str, x: str, y: str, lines: list[str]) -> None:
    """The names of runs, envs and logged numbers are text, whatever signs are in them."""
    axes.set(xlabel=x, xlim=(0, None))
    axes.set_ylabel(y, parse_math=False)
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    for text in axes.legend(axes.lines, lines, fontsize="small").get_texts():
        text.set_parse_math(False)


def save_figure(figure: "Figure", out: Path) -> None:
    if out.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"A plot's name must end in .png, .svg or .pdf, not {out.name!r}.")
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out)


def _new_figure(panels: int) -> "Figure":
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        def _repr_png_(self) -> bytes:
            picture = io.BytesIO()
            self.savefig(picture, format="png")
            return picture.getvalue()

    figure = NotebookFigure(figsize=(8, 1.5 + 3 * panels), dpi=110, layout="constrained")
    figure.subplots(panels)
    return figure


def _group(folders: Sequence[PathLike]) -> dict[str, list[Path]]:
    """Label each run by its name or script, and by whatever sets it apart from its namesakes."""
    distinct = {Path(folder).resolve(): Path(folder) for folder in folders}.values()
    configs = {folder: read_config(folder) for folder in distinct}
    groups = group_runs(configs, ignored=("steps", "minutes"))
    env_counts = Counter(name for name, _ in {(group.name, group.env) for group in groups})
    for group in groups:
        if env_counts[group.name] > 1:
            group.details.insert(0, f"env={group.env}")
    return {group.label: group.folders for group in groups}


def read_curve(folder: Path, log: str, x: str = "steps", smooth: int = 1) -> _Curve:
    rows = read_log(folder, log)
    xs, scores = rows["step"] if x == "steps" else rows["seconds"] / 60, rows["reward"]
    if len(odd := np.flatnonzero(~(np.abs(scores) <= _LARGEST_SHOWN))):
        warnings.warn(
            f"{folder / log} has {len(odd)} of its rewards off the chart. The first is "
            f"{scores[odd[0]]:g}, at step {rows['step'][odd[0]]:.0f}.",
            stacklevel=1,
        )
    order = np.lexsort((rows.get("episode", rows["step"]), xs))  # A spreadsheet may have sorted it.
    order = order[np.isfinite(scores[order]) & np.isfinite(xs[order])]
    return xs[order], _trailing_means(scores[order], smooth)


def _trailing_means(values: np.ndarray, window: int) -> np.ndarray:
    """Each is the end of one block plus the start of the next, so no sum holds an older value."""
    count = len(values)
    window = max(1, min(window, count))
    blocks = np.pad(values, (0, -count % window)).reshape(-1, window)
    sums = blocks.cumsum(axis=1)
    sums[1:, :-1] += blocks[:-1, :0:-1].cumsum(axis=1)[:, ::-1]
    means: np.ndarray = sums.ravel()[:count] / np.minimum(np.arange(1, count + 1), window)
    return means


def align(curves: list[_Curve]) -> _Curve:
    """Places along x, and for each a score of every run, or NaN for one that is not under way.

    Runs measure at slightly different steps. A place is where every run has a new score, since a
    median of some new scores and some old ones would show peaks that no evaluation had.
    """
    if len(curves) == 1:
        return curves[0][0], curves[0][1][:, None]
    runs = [(xs.tolist(), ys.tolist()) for xs, ys in curves]
    used = [0] * len(runs)
    places, rows = [], []
    while going := [i for i, (xs, _) in enumerate(runs) if used[i] < len(xs)]:
        ahead = {i: runs[i][0][used[i]] for i in going}
        # A run that has yet to begin is not waited for, if another will measure twice before it.
        twice = min(_after(runs[i][0], ahead[i]) for i in going)
        place = max(ahead[i] for i in going if used[i] or ahead[i] < twice)
        row = [np.nan] * len(runs)
        for i in going:
            if ahead[i] <= place:
                used[i] = bisect_right(runs[i][0], place)
                row[i] = runs[i][1][used[i] - 1]
        places.append(place)
        rows.append(row)
    return np.array(places), np.array(rows)


def _after(xs: list[float], x: float) -> float:
    i = bisect_right(xs, x)
    return xs[i] if i < len(xs) else np.inf


def _draw(axes: "Axes", curves: list[_Curve], label: str, every_point: bool) -> None:
    places, scores = align(curves)
    style = ("-", "--", ":")[len(axes.lines) // 10 % 3]  # The ten colours then repeat.
    (line,) = axes.plot(places, np.nanmedian(scores, axis=1), style, gid=label)
    if every_point or places[0] == places[-1]:
        line.set(marker="o", markersize=4)
    if len(curves) > 1:
        color = line.get_color()
        lowest, highest = np.nanmin(scores, axis=1), np.nanmax(scores, axis=1)
        axes.fill_between(places, lowest, highest, color=color, alpha=0.15, lw=0)
        for xs, ys in curves:
            axes.scatter(xs[-1], ys[-1], color=color, marker="x", s=25, lw=1)
            if every_point:
                axes.scatter(xs, ys, color=color, s=6, alpha=0.5, lw=0)


def _fit_ordinary_scores(axes: "Axes", curves: list[np.ndarray]) -> None:
    scores = np.concatenate(curves)
    ordinary = scores[np.abs(scores) <= _LARGEST_SHOWN]
    if 0 < len(ordinary) < len(scores):
        margin = 0.05 * np.ptp(ordinary) or 1
        axes.set_ylim(ordinary.min() - margin, ordinary.max() + margin)
