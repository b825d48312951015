"""Which column is which: by the header, by --columns, or by the customary order."""

import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from market import _names
from market._cells import Row, rows
from market._dates import is_clock, is_date
from market._names import COLUMNS_FLAG, MISSING, PRICES, SEPARATOR_FLAG, listing
from market._numbers import is_number
from market.options import FileError

_TOP_ROWS = 100
_BINANCE_WIDTH = 12


@dataclass
class Layout:
    columns: dict[str, int]
    """Where each field is."""
    width: int
    names: list[str] = field(default_factory=list)
    """The header's cells, if there is one."""
    heading: list[int] = field(default_factory=list)
    """The lines that the header takes up."""
    ticker: str | None = None
    """The asset, if the header names it."""
    assumed: bool = False
    """Nothing but custom says that the columns are in this order."""


def find(
    text: str, separator: str, columns: str | None, ticker: str | None, guessed: bool
) -> Layout:
    """`guessed` says that the text's code page was a guess."""
    if not (top := list(islice(rows(text, separator), _TOP_ROWS))):
        raise FileError("It has no rows.")
    if columns is not None:
        return _as_told(columns, top)
    if ticker and (layout := _closes_by_ticker(top[0], ticker)):
        return layout
    if not any(map(header_score, top)):
        return _by_custom(top)
    header = max(top, key=header_score)
    if not (bars := [row for row in top if row.line > header.line and _is_bar(row)]):
        raise FileError(
            f"No row with a date and a price follows the header on line {header.line}. "
            f"{SEPARATOR_FLAG}"
        )
    if separator == " ":
        _check_whole_names(header, bars)
    if guessed:
        _check_legible_names(header, bars)
    return _by_header(header, bars, top, ticker)


def _check_whole_names(header: Row, bars: list[Row]) -> None:
    """Cut at its space, `Adj Close` would move each later name over the wrong column."""
    if header.filled > max(row.filled for row in bars):
        raise FileError(
            f"The header on line {header.line} has more words than the rows have cells. If the "
            f"columns are two or more spaces apart, give --separator spaces. {COLUMNS_FLAG}"
        )


def _check_legible_names(header: Row, bars: list[Row]) -> None:
    """A garbled name may hide a price or the volume, for which something else would stand in."""
    for index, name in enumerate(header.cells):
        known = name.isascii() or _names.field(name)
        if not known and any(is_number(row.cell(index)) for row in bars):
            raise FileError(
                f"The column {name[:40]!r} is unknown, and may be a garbled price. If that name "
                "is right, give --encoding cp1252."
            )


def header_score(row: Row) -> int:
    """How many fields a row names, if the close is one of them."""
    if len(row.cells) < 2 or _is_bar(row):
        return 0
    names = [(_names.split_ticker(cell) or [cell])[0] for cell in row.cells]
    fields = {_names.field(name) for name in (*row.cells, *names)} - {None}
    if not fields & {"close", "adj close"}:
        return 0
    # `Last price,12.5` is a title, and so is `Price of ACME` when it is cut at its spaces.
    titled = len(fields) == 1 and any(name and not _names.field(name) for name in names)
    return 0 if titled else len(fields)


def _is_bar(row: Row) -> bool:
    """It has a date, and a number in another cell."""
    numbers = {index for index, cell in enumerate(row.cells) if is_number(cell)}
    return any(len(numbers) > (i in numbers) and is_date(cell) for i, cell in enumerate(row.cells))


def _as_told(flag: str, top: list[Row]) -> Layout:
    columns: dict[str, int] = {}
    for index, name in enumerate(names := [name.strip() for name in flag.split(",")]):
        if name not in ("", "-"):
            if (meant := _names.field(name)) is None or meant in columns:
                known = ", ".join(_names.FIELDS)
                raise FileError(f"--columns cannot have {name!r} there. It takes {known}, and -.")
            columns[meant] = index
    if "date" not in columns and "time" in columns:
        columns["date"] = columns.pop("time")
    if not {"date", "close"} <= columns.keys():
        raise FileError("--columns needs a date and a close.")
    dated = [row for row in top if is_date(row.cell(columns["date"]))]
    if not (widths := [len(row.cells) for row in dated if is_number(row.cell(columns["close"]))]):
        raise FileError(
            f"No row has a date and a close where --columns puts them. {SEPARATOR_FLAG}"
        )
    return Layout(columns, max(statistics.mode(widths), len(names)))


def _closes_by_ticker(header: Row, ticker: str) -> Layout | None:
    """The layout of `Date,AAPL,MSFT`, if this is such a header and `ticker` is in it."""
    fields = [_names.field(name) if len(name) > 1 else None for name in header.cells]
    places = [index for index, name in enumerate(header.cells) if name.upper() == ticker.upper()]
    if fields[0] != "date" or "close" in fields or len(places) != 1:
        return None
    columns = {"date": 0, "close": places[0]}
    return Layout(columns, len(fields), header.cells, [header.line], header.cells[places[0]])


def _by_custom(top: list[Row]) -> Layout:
    """[ticker, period,] date, [time,] open, high, low, close[, volume], or Binance's twelve."""
    if not (bars := list(filter(_is_bar, top))):
        raise FileError(
            f"It has no header with a close, and no rows with a date and prices. {SEPARATOR_FLAG}"
        )
    width = statistics.mode(len(row.cells) for row in bars)
    bars = [row for row in bars if len(row.cells) == width]
    first, above = bars[0], top[: top.index(bars[0])]
    if above and above[-1].filled >= first.filled:
        names = listing(above[-1].cells)
        raise FileError(
            f"The header {names} has no known name for a close. {COLUMNS_FLAG} {SEPARATOR_FLAG}"
        )
    date = next(index for index, cell in enumerate(first.cells) if is_date(cell))
    fields = [""] * date + ["date"]
    if date and first.cells[0] and not first.cells[0].isdecimal():
        fields[0] = "ticker"
    left = max(row.filled for row in bars) - len(fields)
    packed = left == 6 and all(re.fullmatch(r"\d{6}|0", row.cell(date + 1)) for row in bars)
    if packed or (":" in first.cell(date + 1) and is_clock(first.cell(date + 1))):
        fields.append("time")
        left -= 1
    if left not in (4, 5) and (date, left + 1) != (0, _BINANCE_WIDTH):
        raise FileError(
            f"It has no header, and {len(fields) + left} columns. {COLUMNS_FLAG} {SEPARATOR_FLAG}"
        )
    fields += [*PRICES, "volume"][:left]
    return Layout({name: i for i, name in enumerate(fields) if name}, width, assumed=True)


def _by_header(header: Row, bars: list[Row], top: list[Row], wanted: str | None) -> Layout:
    names = ["", *header.cells] if _has_row_names(header.cells, bars) else header.cells
    names, tickers, heading = _with_tickers(Row(header.line, names), top, top.index(header))
    closes = [t for t, n in zip(tickers, names, strict=True) if "close" in (_names.field(n) or "")]
    ticker = _names.pick_ticker(list(filter(None, closes)), wanted) if any(closes) else None
    own = [name if of in ("", ticker) else "-" for name, of in zip(names, tickers, strict=True)]
    columns = _best_columns(own, bars)
    if "close" not in columns:
        if "adj close" not in columns:
            raise FileError(f"The header on line {header.line} has no close. {COLUMNS_FLAG}")
        columns["close"] = columns.pop("adj close")
    if len(names[columns["close"]]) == 1 and not columns.keys() >= set(PRICES):
        raise FileError(
            f"Its column {names[columns['close']]!r} could be a close or a ticker. If the columns "
            f"are tickers, pick one with --ticker. {COLUMNS_FLAG}"
        )
    width = max(Row(0, names).filled, min(len(names), *(row.filled for row in bars)))
    return Layout(columns, width, names, heading, ticker)


def _best_columns(names: list[str], bars: list[Row]) -> dict[str, int]:
    """For each field, the column with the surest name: `Close` wins over `Last` and `Price`."""
    ranked: dict[str, list[tuple[int, int]]] = {}
    for index, name in enumerate(names):
        if found := _names.meaning(name):
            ranked.setdefault(found[0], []).append((found[1], index))
    named = [index for key in ("date", "time") for _, index in sorted(ranked.pop(key, []))]
    columns = _time_columns(named, names, bars)
    for key, candidates in ranked.items():
        free = sorted(pair for pair in candidates if pair[1] not in columns.values())
        best = [index for rank, index in free if rank == free[0][0]]
        if key in (*PRICES, "adj close") and any(len(set(map(r.cell, best))) > 1 for r in bars):
            places = " and ".join(str(index + 1) for index in best)
            raise FileError(f"Columns {places} could each be the {key}. {COLUMNS_FLAG}")
        if best:
            columns[key] = best[0]
    return columns


def _has_row_names(names: list[str], bars: list[Row]) -> bool:
    """R writes a first column of dates or row numbers with no cell for it in the header."""
    if any(row.filled != len(names) + 1 for row in bars):
        return False
    fields = [_names.field((_names.split_ticker(name) or [name])[0]) for name in names]
    if "date" in fields:
        return not is_date(bars[0].cells[fields.index("date")])
    return fields[0] in PRICES and is_date(bars[0].cells[0])


def _with_tickers(
    header: Row, top: list[Row], place: int
) -> tuple[list[str], list[str], list[int]]:
    """Each column's name and its ticker, or "", and the lines that these are on."""
    names, tickers, heading = list(header.cells), [""] * len(header.cells), [header.line]
    closes = [_names.field(name) for name in names].count("close")
    # pandas writes a header of two levels as two rows, and then the index's name as a third.
    for row in top[max(place - 1, 0) : place + 3]:
        if row.line != header.line and len(row.cells) == len(names) and not _is_bar(row):
            label, *rest = row.cells
            if all(rest) and (_names.field(label) == "ticker" or (closes > 1 and not label)):
                tickers = ["", *rest]
                heading.append(row.line)
            elif _names.field(label) == "date" and not any(rest) and row.line > header.line:
                heading.append(row.line)
    # Over the index, pandas puts the name of the header's level. In yfinance that is `Price`.
    if any(tickers) and names[0].lower() in ("", "price", "attributes"):
        names[0] = "date"
    if "close" not in map(_names.field, names):
        for index, name in enumerate(names):
            if not _names.field(name) and (parts := _names.split_ticker(name)):
                names[index], tickers[index] = parts
    return names, tickers, heading


def _time_columns(named: list[int], names: list[str], bars: list[Row]) -> dict[str, int]:
    """Of several columns with dates, the one that tells the most rows apart, and a clock's."""

    def values(index: int) -> list[str]:
        return [row.cell(index) for row in bars if row.cell(index).lower() not in MISSING]

    def mostly(index: int, test: Callable[[str], bool]) -> bool:
        return 2 * sum(map(test, values(index))) > len(values(index))

    dated = [index for index in named if mostly(index, is_date)]
    if not dated:
        written = (i for i in range(len(names)) if mostly(i, is_date) and not mostly(i, is_number))
        dated = list(islice(written, 1)) or ([0] if not names[0] and mostly(0, is_date) else [])
    if not dated:
        raise FileError(f"None of its columns has dates. {COLUMNS_FLAG}")
    clocks = [i for i in named if i != dated[0] and mostly(i, is_clock)]
    clocks = [i for i in clocks if _names.field(names[i]) == "time" or ":" in values(i)[0]]
    # Row numbers tell all rows apart, and from 10,000 on they look like a spreadsheet's dates.
    rivals = [i for i in dated[1:] if i not in clocks and mostly(i, lambda cell: len(cell) > 8)]
    date = max([dated[0], *rivals], key=lambda i: len(set(values(i))))
    return {"date": date, "time": clocks[0]} if clocks else {"date": date}
