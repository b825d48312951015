"""A comparison as a picture: for each env, the final scores and the learning curves."""

import textwrap
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ptan2._runs._folder import EVALUATIONS
from ptan2._runs._plots import align, read_curve
from ptan2.errors import InputError
from ptan2.study._compare import Comparison, Row, tables_of, words_in
from ptan2.study._notes import printable
from ptan2.study._statistics import iqm_interval, pooled_iqm

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TABLES = 60
_MOST_GROUPS = 10  # There are as many colours.
_MOST_POINTS = 40
_LABEL_WIDTH = 40
_LABEL_LINES = 4
_INCHES_PER_LINE = 0.17


def draw(comparison: Comparison) -> "Figure":
    from matplotlib.figure import Figure

    tables = tables_of(comparison)
    if len(tables) > _MOST_TABLES:
        raise InputError(f"A picture holds {_MOST_TABLES} envs. Compare fewer folders at a time.")
    labels = [[_label(row) for row in table[:_MOST_GROUPS]] for table in tables]
    lines = [len(own) * max(label.count("\n") + 1 for label in own) for own in labels]
    heights = [max(3, 1 + _INCHES_PER_LINE * count) for count in lines]
    figure = Figure(figsize=(11, 0.5 + sum(heights)), dpi=110, layout="constrained")
    panels = figure.subplots(
        len(tables), 2, squeeze=False, width_ratios=(2, 3), height_ratios=heights
    )
    for (left, right), table, colors in zip(panels, tables, _colors(tables), strict=True):
        shown, envs = table[:_MOST_GROUPS], len(table[0]["scores"])
        title = printable(table[0]["env"]) if envs == 1 else f"{envs} envs together"
        if len(shown) < len(table):
            title += f", the best {len(shown)} of {len(table)} groups"
        title += f"\n{words_in(table, 'policy')} policy, "
        title += f"{printable(words_in(table, 'protocol'))} protocol"
        left.set_title(title, parse_math=False, fontsize="medium")
        _draw_scores(left, shown, colors)
        if envs == 1:
            _draw_curves(right, shown, colors)
        else:
            right.set_axis_off()
    return figure


def _colors(tables: list[list[Row]]) -> list[list[str]]:
    """A group has the same colour in every panel, if there are enough colours for that."""
    shown = [[row["group"] for row in table[:_MOST_GROUPS]] for table in tables]
    everywhere = list(dict.fromkeys(group for groups in shown for group in groups))
    if len(everywhere) > _MOST_GROUPS:
        return [[f"C{place}" for place in range(len(groups))] for groups in shown]
    return [[f"C{everywhere.index(group)}" for group in groups] for groups in shown]


def _label(row: Row) -> str:
    return textwrap.fill(printable(row["group"]), _LABEL_WIDTH, max_lines=_LABEL_LINES)


def _draw_scores(axes: Any, table: list[Row], colors: list[str]) -> None:
    for place, (row, color) in enumerate(zip(table, colors, strict=True)):
        scores = np.concatenate(list(row["scores"].values()))
        if row["low"] is not None:
            axes.barh(place, row["high"] - row["low"], 0.6, row["low"], color=color, alpha=0.3)
        axes.vlines(row["iqm"], place - 0.3, place + 0.3, color=color, lw=2)
        axes.scatter(scores, np.full(len(scores), place), color=color, s=8)
    axes.set_yticks(range(len(table)), list(map(_label, table)), parse_math=False, fontsize="small")
    axes.set_xlabel(f"IQM, 95% interval and each run ({table[0]['unit']})")
    axes.use_sticky_edges = False
    axes.invert_yaxis()


def _draw_curves(axes: Any, table: list[Row], colors: list[str]) -> None:
    for row, color in zip(table, colors, strict=True):
        try:
            steps, scores = _shared_evaluations(row["folders"])
        except InputError as error:
            warning = f'On {row["env"]}, "{row["group"]}" has no curve. {error}'
            warnings.warn(printable(warning), stacklevel=1)
            continue
        axes.plot(steps, pooled_iqm([scores]), color=color, marker="o", markersize=3)
        if len(row["folders"]) > 1:
            band = [iqm_interval([runs]) or (np.nan, np.nan) for runs in scores]
            axes.fill_between(steps, *zip(*band, strict=True), color=color, alpha=0.2, lw=0)
    axes.set(xlabel="Steps", ylabel="Evaluations: IQM and 95% interval", xlim=(0, None))
    axes.grid(alpha=0.3)


def _shared_evaluations(folders: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Only steps where every run has a score, or the curve would jump when one of them ends."""
    curves = [read_curve(Path(folder), EVALUATIONS) for folder in folders]
    for folder, (steps, _) in zip(folders, curves, strict=True):
        if not len(steps):
            raise InputError(f"{folder} was never evaluated during its training.")
    steps, scores = align(curves)
    whole = np.flatnonzero(~np.isnan(scores).any(axis=1))
    if not len(whole):
        raise InputError("There is no step at which all of its runs were evaluated.")
    if len(whole) > _MOST_POINTS:
        whole = whole[np.linspace(0, len(whole) - 1, _MOST_POINTS).round().astype(int)]
    return steps[whole], scores[whole]
