"""Whether what was read can be prices. A column out of place seldom passes for them."""

import numpy as np

from market._rows import note
from market._table import COLUMNS_FLAG
from market._text import Row
from market.bars import Bars
from market.options import FileError

_ROUNDING = 1.001
_FAR = 1.5
_JUMP = 1.8
_ABSURD = 90


def check(bars: Bars, rows: list[Row], assumed: bool, notes: list[str]) -> None:
    """Real feeds have the odd close just outside its bar's range, so that is only noted."""
    top = np.maximum.reduce([bars.open, bars.close, bars.low])
    bottom = np.minimum.reduce([bars.open, bars.close, bars.high])
    excess = np.maximum(top / bars.high, bars.low / bottom)
    outside = excess > _ROUNDING
    swapped = (bars.high < bars.low).mean() > 0.5
    if swapped or outside.mean() > 0.5 or (assumed and (excess > 1).mean() > 0.2):
        raise FileError(
            f"From line {rows[(excess > 1).argmax()].line} on, the low and high often do not "
            f"enclose the open and close. Are the columns what they seem? {COLUMNS_FLAG}"
        )
    if excess.max() > _FAR:
        bar = int(excess.argmax())
        raise FileError(
            f"Line {rows[bar].line} cannot be a bar: open {bars.open[bar]:g}, high "
            f"{bars.high[bar]:g}, low {bars.low[bar]:g}, close {bars.close[bar]:g}."
        )
    if assumed and len(bars) > 2:
        gaps = np.abs(np.log(bars.open[1:] / bars.close[:-1])).sum()
        if gaps > 1.5 * np.abs(np.log(bars.close[1:] / bars.open[:-1])).sum():
            raise FileError(f"It has no header, and its close seems to come first. {COLUMNS_FLAG}")
    odd = [rows[index] for index in np.flatnonzero(outside)]
    width = max(len(row.cells) for row in rows)
    if short := [row for row in odd if len(row.cells) < width]:
        raise FileError(f"Line {short[0].line} lacks a cell, and its prices do not fit together.")
    note(notes, "Kept {} whose open or close is outside the low and high", odd)

    moves = np.exp(np.abs(np.diff(np.log(bars.close))))
    if (moves > _ABSURD).sum() > 1:
        bar = int((moves > _ABSURD).argmax())
        raise FileError(
            f"From line {rows[bar].line} to line {rows[bar + 1].line} the close goes from "
            f"{bars.close[bar]:g} to {bars.close[bar + 1]:g}, and it leaps so again. Mend the "
            "rows that have another unit or decimal mark."
        )
    jumps = [rows[index + 1] for index in np.flatnonzero(moves > _JUMP)]
    note(
        notes, "A split or a wrong price? The close nearly halves or doubles, or more, in {}", jumps
    )
