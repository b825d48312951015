"""Telling the rows that are bars from titles, totals and damage."""

import re

import pandas as pd

from market import _names
from market._cells import Row, note, rows
from market._columns import Layout, header_score
from market._dates import is_date
from market._numbers import is_number
from market.options import FileError

_COMMENT = re.compile(r"#[\s\d]")  # Not a spreadsheet's ##### or #N/A, nor a broker's #AAPL.


def bar_table(text: str, separator: str, layout: Layout, notes: list[str]) -> pd.DataFrame:
    """The bars' cells by line and field, and in the column `cells` how many each line has."""
    bars: list[Row] = []
    skipped, events = [], []
    for row in rows(text, separator):
        if row.line in layout.heading:
            continue
        if _COMMENT.match(row.cells[0]):
            skipped.append(row.line)
        elif not is_date(row.cell(layout.columns["date"])):
            _check_text(row, layout, bool(bars))
            skipped.append(row.line)
        elif _is_event(row, layout):
            events.append(row.line)
        elif _is_title(row, layout):
            skipped.append(row.line)
        elif row.filled > layout.width:
            raise FileError(
                f"Line {row.line} has {row.filled} cells, not {layout.width}. A number or text "
                f"with {separator!r} in it must be in quotes. {_names.SEPARATOR_FLAG}"
            )
        else:
            bars.append(row)
    if not bars:
        raise FileError("No row has a date and a price.")
    if [bool(_names.TOTAL.fullmatch(row.cells[0])) for row in bars[-2:]] == [False, True]:
        skipped.append(bars.pop().line)  # It has summed the dates too.
    note(notes, "Skipped {} of text", skipped)
    note(notes, "Skipped {} of dividends and splits", events)
    _check_short_rows(bars, layout, text.endswith(("\n", "\r")))
    cells = {field: [row.cell(index) for row in bars] for field, index in layout.columns.items()}
    table = pd.DataFrame(cells, [row.line for row in bars], dtype=object)
    return table.assign(cells=[len(row.cells) for row in bars])


def _is_event(row: Row, layout: Layout) -> bool:
    priced = is_number(row.cell(layout.columns["close"]))
    return not priced and any(map(_names.EVENT.search, row.cells))


def _is_title(row: Row, layout: Layout) -> bool:
    """It has a date but is no bar, as in `2024-03-01,Exported`."""
    if row.line < min(layout.heading, default=0):
        return row.filled < layout.width
    others = [row.cell(layout.columns["close"]), *row.cells[1:]]
    return len(row.cells) < layout.width and not any(map(is_number, others))


def _check_text(row: Row, layout: Layout, after_bars: bool) -> None:
    """A row without a date may be a title, a total or the same header again, but no lost bar."""
    if after_bars and layout.names and header_score(row) > 2:
        pairs = list(zip(reversed(row.cells), reversed(layout.names), strict=False))[:-1]
        if any(_names.field(new) not in (None, _names.field(old)) for new, old in pairs):
            raise FileError(f"Line {row.line} starts another table. Keep one in a file.")
    places = [layout.columns[field] for field in _names.PRICES if field in layout.columns]
    if sum(is_number(row.cell(place)) for place in places) >= min(len(places), 3):
        above = row.line < min(layout.heading, default=0)
        priced = not above or (len(places) > 1 and row.filled >= layout.width)
    else:  # The prices may be in the wrong cells, or all in one if the separator has changed.
        pieces = re.split(r"[,;\t|]", ",".join(row.cells))
        priced = sum(map(is_number, pieces)) > max(len(places), 3) and any(map(is_date, pieces[:3]))
    if priced and not any(_names.SUMMARY.search(_names.plain(cell)) for cell in row.cells[:3]):
        raise FileError(
            f"Line {row.line} has prices, but {row.cell(layout.columns['date'])[:40]!r} where the "
            "date should be. Mend or delete it."
        )


def _check_short_rows(bars: list[Row], layout: Layout, ended: bool) -> None:
    """A cell too few moves the rest into the wrong columns."""
    needed = max(index for field, index in layout.columns.items() if field != "volume") + 1
    usual = min(max(len(row.cells) for row in bars), layout.width)
    for row in bars:
        last = row is bars[-1]
        if len(row.cells) < (usual if last and not ended else min(usual, needed)):
            why = "Was the file cut short?" if last else "Mend or delete it."
            raise FileError(f"Line {row.line} has {len(row.cells)} cells, not {usual}. {why}")
