"""Reading a file of prices, in whatever shape it was exported. The README lists the shapes."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from market import _dates, _layout, _numbers, _rows, _sanity, _text
from market._names import PRICES, plain
from market._table import Layout
from market._text import Column, Row
from market.bars import Bars
from market.options import FileError, FileOptions

__all__ = ["Prices", "read_prices"]


@dataclass(frozen=True)
class Prices:
    name: str
    """The ticker, or else the file's name."""
    bars: Bars
    """As the file has them."""
    adjusted: Bars
    """Scaled by Adj Close / Close, which takes out splits and dividends, if the file has both."""
    columns: dict[str, str]
    """Where each field came from."""
    notes: list[str]
    """All that was skipped, filled in or assumed."""


def read_prices(path: str | os.PathLike[str], options: FileOptions | None = None) -> Prices:
    """Raises `FileError` for a file that is damaged, or that could mean two things."""
    try:
        return _read(Path(path), options or FileOptions())
    except FileError as error:
        raise FileError(f"{path}: {error}") from error


def _read(path: Path, options: FileOptions) -> Prices:
    notes: list[str] = []
    data, member = _text.unpack(path, options.ticker)
    wanted = None if member else options.ticker
    text, layout = _layout.find(data, options.columns, options.encoding, wanted)
    rows, ticker = _rows.bar_rows(text, layout, notes), layout.ticker
    if "ticker" in layout.columns:
        rows, ticker = _rows.of_ticker(rows, layout.columns["ticker"], wanted)
    if wanted and not ticker and f" {plain(wanted)} " not in f" {plain(path.name)} ":
        raise FileError(
            f"It names no ticker, so --ticker {wanted} cannot pick one. If it has one asset, leave "
            "that out. If a column holds the tickers, name it with --columns."
        )

    values = _values(rows, layout, options)
    clocks = _column(rows, layout, "time") if "time" in layout.columns else None
    times = _dates.read_times(_column(rows, layout, "date"), clocks, options.date_order, notes)
    priced = _priced(values, rows, notes)
    rows, values = [rows[i] for i in priced], {k: column[priced] for k, column in values.items()}
    times = times[priced]
    _fill_in(values, rows, notes)

    order = _in_order(times, np.array(list(values.values())).T, rows, options.keep, notes)
    bars = Bars(times, *(values[field] for field in (*PRICES, "volume")))[order]
    adjusted = bars.scaled(values["adj close"][order] / bars.close)
    _sanity.check(adjusted, [rows[index] for index in order], layout.assumed, notes)
    names = layout.header or Row(0, [])
    places = sorted(layout.columns.items(), key=lambda item: item[1])
    columns = {field: names.cell(index) or f"column {index + 1}" for field, index in places}
    return Prices(ticker or Path(member or path).name, bars, adjusted, columns, notes)


def _column(rows: list[Row], layout: Layout, field: str) -> Column:
    index = layout.columns[field]
    return Column(field, [row.cell(index) for row in rows], [row.line for row in rows])


def _values(rows: list[Row], layout: Layout, options: FileOptions) -> dict[str, np.ndarray]:
    """The numbers of each column that has any. A missing one is NaN."""
    prices = [_column(rows, layout, f) for f in (*PRICES, "adj close") if f in layout.columns]
    volume = _column(rows, layout, "volume") if "volume" in layout.columns else None
    hints = [cell for row in rows[:1000] for cell in row.cells if cell.endswith("%")]
    # Between commas, only quotes would let a locale with decimal commas write its numbers.
    bare = layout.separator == "," and not layout.quoted
    machine = bool(layout.header and layout.header.cell(layout.columns["close"]).startswith("<"))
    hints += volume.cells[:1000] if volume else []
    mark = _numbers.decimal_mark(prices, hints, options.decimal, bare or machine)
    values = {column.name: _numbers.read_prices(column, mark) for column in prices}
    if volume:
        values["volume"] = _numbers.read_volumes(volume, mark)
    return {k: column for k, column in values.items() if k == "close" or (column > 0).any()}


def _priced(values: dict[str, np.ndarray], rows: list[Row], notes: list[str]) -> np.ndarray:
    """The rows that have a close. Exports mark a day without trades by null, a blank or zeros."""
    priced = values["close"] > 0
    if not priced.any():
        raise FileError("No row has a close.")
    _rows.note(notes, "Skipped {} with no close", [rows[i] for i in np.flatnonzero(~priced)])
    return np.flatnonzero(priced)


def _fill_in(values: dict[str, np.ndarray], rows: list[Row], notes: list[str]) -> None:
    """The close stands in for a missing open, so that an order is filled late and never early."""
    close, nothing = values["close"], np.full(len(rows), np.nan)
    if not (known := values.setdefault("adj close", close) > 0).all():
        raise FileError(f"Line {rows[known.argmin()].line} has a close, but no adjusted close.")
    open = np.where(values.get("open", nothing) > 0, values.get("open", nothing), close)
    stand_ins = {
        "open": (close, "the close"),
        "high": (np.maximum(open, close), "the higher of open and close"),
        "low": (np.minimum(open, close), "the lower of open and close"),
        "volume": (np.zeros(len(rows)), "0"),
    }
    for field, (stand_in, name) in stand_ins.items():
        column = values.get(field, nothing)
        missing = np.isnan(column) if field == "volume" else ~(column > 0)
        if missing.all():
            notes.append(f"It has no {field}. Took {name} for it.")
        else:
            lacking = [rows[index] for index in np.flatnonzero(missing)]
            _rows.note(notes, f"Took {name} for the {field} in {{}}", lacking)
        values[field] = np.where(missing, stand_in, column)


def _in_order(
    times: np.ndarray, table: np.ndarray, rows: list[Row], keep: str | None, notes: list[str]
) -> np.ndarray:
    """The rows from oldest to newest, with one for each time."""
    if (times[1:] < times[:-1]).any() and (times[1:] > times[:-1]).any():
        notes.append("The rows were out of order. Sorted them.")
    order = np.argsort(times, kind="stable")
    repeats = np.flatnonzero(times[order[1:]] == times[order[:-1]])
    for first, second in zip(order[repeats], order[repeats + 1], strict=True):
        if keep is None and (table[first] != table[second]).any():
            raise FileError(
                f"Lines {rows[first].line} and {rows[second].line} give different bars for "
                f"{np.datetime_as_string(times[first], 'auto')}. If a column of tickers or times "
                "tells them apart, name it with --columns. Else give --keep first or --keep last."
            )
    dropped = repeats if keep == "last" else repeats + 1
    _rows.note(
        notes, "Skipped {} whose time is repeated", [rows[i] for i in sorted(order[dropped])]
    )
    return np.delete(order, dropped)
