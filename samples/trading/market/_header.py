"""From a header, of one row or of several, to the column of each field."""

from collections.abc import Callable

from market import _names
from market._dates import is_date
from market._names import PRICES
from market._numbers import is_missing, is_number
from market._stamps import is_clock, take_apart
from market._table import COLUMNS_FLAG, Layout, could_be_a_bar, pick_ticker
from market._text import Row, listing
from market.options import FileError


def score(row: Row) -> int:
    """How many fields a row names, if the close is one of them."""
    if not any(map(str.isalpha, "".join(row.cells))):
        return 0
    names = [(_names.split_ticker(cell) or [cell])[0] for cell in row.cells]
    fields = {_names.field(name) for name in (*row.cells, *names)} - {None}
    if len(row.cells) < 2 or not fields & {"close", "adj close"} or could_be_a_bar(row):
        return 0
    # `Last price,12.5` is a title, and so is `Price of ACME` when it is cut at its spaces.
    titled = len(fields) == 1 and any(name and not _names.field(name) for name in names)
    return 0 if titled else len(fields)


def layout(separator: str, header: Row, top: list[Row], wanted: str | None) -> Layout:
    names, place = list(header.cells), top.index(header)
    bars = [row for row in top[place + 1 :] if could_be_a_bar(row)]
    if not bars:
        first = "".join(f" The next is {listing(row.cells)}." for row in top[place + 1 :][:1])
        raise FileError(
            f"No row with a date and a price follows the header on line {header.line}.{first}"
        )
    if _has_row_names(names, bars):
        names.insert(0, "")
    heading, tickers = [header.line], [""] * len(names)
    several = [_names.field(name) for name in names].count("close") > 1
    # pandas writes a header of two levels as two rows, and then the index's name as a third.
    for row in top[max(place - 1, 0) : place + 3]:
        label = _names.field(row.cells[0])
        if row is not header and len(row.cells) == len(names) and not could_be_a_bar(row):
            if (label == "ticker" or (several and not row.cells[0])) and all(row.cells[1:]):
                tickers = ["", *row.cells[1:]]
                heading.append(row.line)
            elif label == "date" and not any(row.cells[1:]) and row.line > header.line:
                heading.append(row.line)
    if len(heading) > 1 and any(tickers) and _is_level(names[0]):
        names[0] = "date"
    if not any(_names.field(name) == "close" for name in names):
        for index, parts in enumerate(map(_names.split_ticker, names)):
            if parts and not _names.meaning(names[index]):
                names[index], tickers[index] = parts
    meanings = [_names.meaning(name) for name in names]
    closes = [t for t, m in zip(tickers, meanings, strict=True) if t and m and "close" in m[0]]
    ticker = pick_ticker(closes, wanted) if closes else None
    candidates: dict[str, list[tuple[int, int]]] = {}
    for index, found in enumerate(meanings):
        if found and tickers[index] in ("", ticker):
            candidates.setdefault(found[0], []).append((found[1], index))
    columns = _time_columns(candidates, names, bars)
    for field, ranked in candidates.items():
        if field not in ("date", "time") and (column := _one_of(field, ranked, columns, bars)):
            columns[field] = column[0]
    if "close" not in columns:
        if "adj close" not in columns:
            raise FileError(f"The header on line {header.line} has no close. {COLUMNS_FLAG}")
        columns["close"] = columns.pop("adj close")
    if len(names[columns["close"]]) == 1 and not columns.keys() >= set(PRICES):
        raise FileError(
            f"Its column {names[columns['close']]!r} could be a close or a ticker. If the columns "
            f"are tickers, pick one with --ticker. {COLUMNS_FLAG}"
        )
    width = max(index for index, name in enumerate(names) if name) + 1
    width = max(width, min(len(names), min(row.filled for row in bars)))
    return Layout(separator, columns, width, Row(header.line, names), tuple(heading), ticker)


def closes_by_ticker(separator: str, row: Row, ticker: str) -> Layout | None:
    """The layout of `Date,AAPL,MSFT`, if the row is such a header and `ticker` is in it."""
    fields = [_names.field(name) if len(name) > 1 else None for name in row.cells]
    places = [index for index, name in enumerate(row.cells) if name.upper() == ticker.upper()]
    if fields[0] != "date" or "close" in fields or len(places) != 1:
        return None
    columns = {"date": 0, "close": places[0]}
    return Layout(separator, columns, len(row.cells), row, (row.line,), row.cells[places[0]])


def _is_level(name: str) -> bool:
    """Over the index, pandas puts the name of the header's level. In yfinance that is `Price`."""
    return name.lower() in ("", "price", "attributes")


def _has_row_names(names: list[str], bars: list[Row]) -> bool:
    """R writes a first column of dates or row numbers with no cell for it in the header."""
    if any(row.filled != len(names) + 1 for row in bars):
        return False
    named = [i for i, name in enumerate(names) if _names.field(name) == "date"]
    cells = bars[0].cells
    if named:
        return not is_date(cells[named[0]]) and is_date(cells[named[0] + 1])
    first = (_names.split_ticker(names[0]) or names)[0]
    return bool(take_apart(cells[0])) and _names.field(first) in PRICES


def _one_of(
    field: str, ranked: list[tuple[int, int]], taken: dict[str, int], bars: list[Row]
) -> list[int]:
    """The columns with the surest name for a field. Two that differ are one too many."""
    ranked = [(rank, index) for rank, index in ranked if index not in taken.values()]
    best = [index for rank, index in ranked if rank == min(ranked)[0]]
    if field in (*PRICES, "adj close") and any(len({r.cell(i) for i in best}) > 1 for r in bars):
        places = " and ".join(str(index + 1) for index in best)
        raise FileError(f"Columns {places} could each be the {field}. {COLUMNS_FLAG}")
    return best


def _time_columns(
    candidates: dict[str, list[tuple[int, int]]], names: list[str], bars: list[Row]
) -> dict[str, int]:
    """Of several columns with dates, the one that tells the most rows apart."""

    def values(index: int) -> list[str]:
        return [row.cell(index) for row in bars if not is_missing(row.cell(index))]

    def mostly(index: int, test: Callable[[str], bool]) -> bool:
        return 2 * sum(map(test, values(index))) > len(values(index))

    named = [index for field in ("date", "time") for _, index in sorted(candidates.get(field, []))]
    dated = [index for index in named if mostly(index, is_date)]
    if not dated:
        first = [0] if not names[0] and mostly(0, is_date) else []
        dated = [i for i in range(len(names)) if mostly(i, _is_written_date)][:1] or first
    if not dated:
        raise FileError(f"None of its columns has dates. {COLUMNS_FLAG}")
    clocks = [i for i in named if i != dated[0] and mostly(i, is_clock)]
    timed = {index for _, index in candidates.get("time", [])}
    clocks = [i for i in clocks if i in timed or ":" in values(i)[0]]
    # Row numbers tell all rows apart, and from 10,000 on they look like a spreadsheet's dates.
    rivals = [i for i in dated[1:] if i not in clocks and mostly(i, lambda cell: len(cell) > 8)]
    date = max([dated[0], *rivals], key=lambda i: len(set(values(i))))
    if clocks and not any(map(_has_time, values(date))):
        return {"date": date, "time": clocks[0]}
    return {"date": date}


def _has_time(cell: str) -> bool:
    return bool((stamp := take_apart(cell)) and stamp.clock)


def _is_written_date(cell: str) -> bool:
    return bool(take_apart(cell)) and not is_number(cell)
