"""Telling the rows that are bars from titles, totals and damage."""

import re

from market import _header, _names, _text
from market._dates import is_date
from market._names import PRICES
from market._numbers import is_number
from market._table import Layout, pick_ticker
from market._text import Row
from market.options import FileError

_COMMENT = re.compile(r"#[\s\d]")  # Not a spreadsheet's ##### or #N/A, nor a broker's #AAPL.
_TOTAL = re.compile(r"Totals?:?|Summe|Итого")
_EVENT = re.compile(r"(?i)dividend|split|capital gain")
_SUMMARY = re.compile(
    r"\b((sub)?totals?|totale?|totaal|sum|summe|gesamt\w*|average|avg|mean|durchschnitt|moyenne"
    r"|promedio|media|min|max|minimum|maximum|highest|lowest|count|итого|всего|среднее|合计)\b"
)


def bar_rows(text: str, layout: Layout, notes: list[str]) -> list[Row]:
    """The rows with a date. One that has prices and no date is an error, unless it is a total."""
    columns, header = layout.columns, layout.header
    bars, skipped, undated, events = [], [], [], []
    for row in _text.rows(text, layout.separator):
        if row.line in layout.heading:
            continue
        if is_date(row.cell(columns["date"])) and not _COMMENT.match(row.cells[0]):
            if not is_number(row.cell(columns["close"])) and any(map(_EVENT.search, row.cells)):
                events.append(row)
            elif len(row.cells) < layout.width and not any(map(is_number, row.cells[1:])):
                skipped.append(row)  # A title or a footer, such as `2024-03-01,Exported`.
            elif header and row.line < header.line and row.filled < layout.width:
                skipped.append(row)
            else:
                bars.append(row)
        elif header and bars and _header.score(row) > 2 and not _same_names(row, header):
            raise FileError(f"Line {row.line} starts another table. Keep one in a file.")
        else:
            skipped.append(row)
            undated += [row] * _has_prices(row, layout)
    if not bars:
        raise FileError("No row has a date and a price.")
    if (
        len(bars) > 1
        and _TOTAL.fullmatch(bars[-1].cells[0])
        and not _TOTAL.match(bars[-2].cells[0])
    ):
        skipped.append(bars.pop())  # It has summed the dates too.
    for row in undated:
        if not (_is_summary(row) or _COMMENT.match(row.cells[0])):
            raise FileError(
                f"Line {row.line} has prices, but {row.cell(columns['date'])[:40]!r} where the "
                "date should be. Mend or delete it."
            )
    note(notes, "Skipped {} of text", skipped)
    note(notes, "Skipped {} of dividends and splits", events)
    _check_widths(bars, layout, text)
    return bars


def of_ticker(rows: list[Row], column: int, wanted: str | None) -> tuple[list[Row], str | None]:
    """A blank cell means the ticker above it, as under a spreadsheet's merged cells."""
    tickers = [""]
    for row in rows:
        tickers.append(row.cell(column) or tickers[-1])
    if not any(tickers):
        return rows, None
    ticker = pick_ticker([name or "(blank)" for name in tickers[1:]], wanted)
    pairs = zip(rows, tickers[1:], strict=True)
    return [row for row, name in pairs if (name or "(blank)").upper() == ticker.upper()], ticker


def note(notes: list[str], what: str, rows: list[Row]) -> None:
    if rows:
        count = f"{len(rows)} row{'s' * (len(rows) > 1)}"
        lines = ", ".join(str(row.line) for row in rows[:3]) + ", ..." * (len(rows) > 3)
        notes.append(f"{what.format(count)} (line {lines}).")


def _same_names(row: Row, header: Row) -> bool:
    pairs = zip(reversed(row.cells), reversed(header.cells), strict=False)
    return all(_names.field(a) in (None, _names.field(b)) for a, b in list(pairs)[:-1])


def _has_prices(row: Row, layout: Layout) -> bool:
    """Also if they are in the wrong cells, or all in one because the separator has changed."""
    places = [layout.columns[field] for field in PRICES if field in layout.columns]
    if sum(is_number(row.cell(place)) for place in places) >= min(len(places), 3):
        titled = layout.header is not None and row.line < layout.header.line
        return not titled or (len(places) > 1 and row.filled >= layout.width)
    pieces = re.split(r"[,;\t|]", ",".join(row.cells))
    return sum(map(is_number, pieces)) > max(len(places), 3) and any(map(is_date, pieces[:3]))


def _is_summary(row: Row) -> bool:
    return any(_SUMMARY.search(_names.plain(cell)) for cell in row.cells[:3])


def _check_widths(rows: list[Row], layout: Layout, text: str) -> None:
    """A cell too many or too few moves the rest into the wrong columns."""
    last_price = max(i for field, i in layout.columns.items() if field != "volume")
    widest = min(max(len(row.cells) for row in rows), layout.width)
    for row in rows:
        count = len(row.cells)
        if row.filled > layout.width:
            raise FileError(
                f"Line {row.line} has {row.filled} cells, not {layout.width}. A number or text "
                f"with {layout.separator!r} in it must be in quotes."
            )
        if count < widest:
            cut = row is rows[-1] and not text.endswith(("\n", "\r"))
            if cut or count <= last_price:
                why = "Was the file cut short?" if row is rows[-1] else "Mend or delete it."
                raise FileError(f"Line {row.line} has {count} cells, not {widest}. {why}")
