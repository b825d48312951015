"""Finding the table in a file: by its header, by --columns, or by the customary order."""

import contextlib
import re
from collections import Counter
from itertools import islice

from market import _header, _names, _text
from market._dates import is_date
from market._names import PRICES
from market._numbers import is_number
from market._stamps import is_clock
from market._table import COLUMNS_FLAG, Layout, could_be_a_bar
from market._text import Row, listing
from market.options import FileError

_TOP_ROWS = 100
_TOP_LETTERS = 2_000_000
_BINANCE_WIDTH = 12


def find(
    data: bytes, columns: str | None, encoding: str | None, ticker: str | None
) -> tuple[str, Layout]:
    """The text and layout in which a header is best understood, or failing that, a row of bars."""
    tops = []
    for text in _text.decodings(data, encoding):
        start = text[:_TOP_LETTERS]
        tops += [(text, mark, top) for mark in _text.SEPARATORS if (top := _top(start, mark))]
    if not tops:
        raise FileError("It has no rows.")
    text, layout = _found(tops, ticker) if columns is None else _as_told(tops, columns)
    layout.quoted = bool(re.search(r'"[^"\n]{0,4}\d[.,]\d{3}[^"\n\d,]{0,5}"', text))
    return text, layout


def _found(tops: list[tuple[str, str, list[Row]]], ticker: str | None) -> tuple[str, Layout]:
    for text, separator, top in tops:
        if ticker and (layout := _header.closes_by_ticker(separator, top[0], ticker)):
            return text, layout
    headers = [(_header.score(row), *found, row) for found in tops for row in found[2]]
    score, text, separator, top, header = max(headers, key=lambda found: found[0])
    if score:
        return text, _header.layout(separator, header, top, ticker)
    text, separator, top = max(tops, key=lambda found: sum(map(could_be_a_bar, found[2])))
    if not any(map(could_be_a_bar, top)):
        raise FileError("It has no header with a close, and no rows with a date and prices.")
    return text, _by_custom(separator, top)


def _top(text: str, separator: str) -> list[Row]:
    top: list[Row] = []
    # Under the wrong separator an error means nothing. Under the right one it will come again.
    with contextlib.suppress(FileError):
        top.extend(islice(_text.rows(text, separator), _TOP_ROWS))
    return top


def _as_told(tops: list[tuple[str, str, list[Row]]], flag: str) -> tuple[str, Layout]:
    names = [name.strip() for name in flag.split(",")]
    columns: dict[str, int] = {}
    for index, name in enumerate(names):
        if name not in ("", "-"):
            field = _names.field(name)
            if field is None or field in columns:
                known = ", ".join(_names.FIELDS)
                raise FileError(f"--columns cannot have {name!r} there. It takes {known}, and -.")
            columns[field] = index
    if "date" not in columns and "time" in columns:
        columns["date"] = columns.pop("time")
    if not {"date", "close"} <= columns.keys():
        raise FileError("--columns needs a date and a close.")

    def bars(top: list[Row]) -> list[Row]:
        dated = [row for row in top if is_date(row.cell(columns["date"]))]
        return [row for row in dated if is_number(row.cell(columns["close"]))]

    text, separator, top = max(tops, key=lambda found: len(bars(found[2])))
    if not bars(top):
        raise FileError("No row has a date and a close where --columns puts them.")
    return text, Layout(separator, columns, max(_usual_width(bars(top)), len(names)))


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _by_custom(separator: str, top: list[Row]) -> Layout:
    """[ticker, period,] date, [time,] open, high, low, close[, volume], or Binance's twelve."""
    bars = [row for row in top if could_be_a_bar(row)]
    width = _usual_width(bars)
    bars = [row for row in bars if len(row.cells) == width]
    cells, above = bars[0].cells, [row for row in top if row.line < bars[0].line]
    if above and above[-1].filled >= bars[0].filled:
        shown = listing(above[-1].cells)
        garbled = "" if shown.isascii() else " If it is garbled, give --encoding."
        raise FileError(
            f"The header {shown} has no known name for a close. {COLUMNS_FLAG}{garbled}"
        )
    date = next(index for index, cell in enumerate(cells) if is_date(cell))
    fields = [""] * date + ["date"]
    if date and cells[0] and not cells[0].isdecimal():
        fields[0] = "ticker"
    left = max(row.filled for row in bars) - date - 1
    packed = left == 6 and all(re.fullmatch(r"\d{6}|0", row.cells[date + 1]) for row in bars)
    if packed or (":" in cells[date + 1] and is_clock(cells[date + 1])):
        fields.append("time")
        left -= 1
    if left not in (4, 5) and (date, left + 1) != (0, _BINANCE_WIDTH):
        raise FileError(f"It has no header, and {len(fields) + left} columns. {COLUMNS_FLAG}")
    fields += [*PRICES, "volume"][:left]
    columns = {field: index for index, field in enumerate(fields) if field}
    return Layout(separator, columns, width, assumed=True)
