"""The steps from a file to its bars. Each table here is indexed by the lines of the file."""

import re
from itertools import islice
from pathlib import Path

import pandas as pd

from market import _checks, _columns, _dates, _file, _names, _numbers, _rows
from market._cells import SEPARATORS, find_separator, note, rows
from market._columns import Layout
from market._names import PRICES
from market.bars import Bars, Prices
from market.options import FileError, FileOptions

_GUESSED = (
    "The file is not Unicode, so it was read as Western European text. If it is another kind, "
    "give --encoding, such as cp1251 or gb18030."
)
_QUOTED_NUMBER = re.compile(r'"[^"\n]{0,4}\d[.,]\d{3}[^"\n\d,]{0,5}"')


def read(path: Path, options: FileOptions) -> Prices:
    contents = _file.read_text(path, options)
    try:
        return _prices(path, contents, options)
    except FileError as error:
        if contents.guessed:
            raise FileError(f"{error} {_GUESSED}") from error
        raise


def _prices(path: Path, contents: _file.Contents, options: FileOptions) -> Prices:
    notes: list[str] = []
    text, member, guessed = contents
    wanted = None if member else options.ticker
    separator = SEPARATORS[options.separator] if options.separator else find_separator(text)
    layout = _columns.find(text, separator, options.columns, wanted, guessed)
    table, ticker = _of_ticker(_rows.bar_table(text, separator, layout, notes), wanted)
    ticker = ticker or layout.ticker
    if wanted and not ticker and f" {_names.plain(wanted)} " not in f" {_names.plain(path.name)} ":
        raise FileError(
            f"It names no ticker, so --ticker {wanted} cannot pick one. If it has one asset, leave "
            "that out. If a column holds the tickers, name it with --columns."
        )

    mark = {"point": ".", "comma": ","}.get(options.decimal or "")
    values = _values(table, mark or _decimal_mark(table, text, separator, layout))
    values["time"] = _dates.read_times(table, options.date_order, notes).astype("datetime64[ms]")
    values = _in_order(_filled_in(values, layout, notes), options.keep, notes)

    bars = Bars(*(values[field].to_numpy(copy=True) for field in ("time", *PRICES, "volume")))
    factors = values["adj close"] / values["close"]
    adjusted, cells = values[list(PRICES)].mul(factors, axis="index"), table["cells"][values.index]
    _checks.check_ranges(adjusted, cells < cells.max(), layout.assumed, notes)
    _checks.check_moves(adjusted, layout.assumed, notes)
    names = dict(enumerate(layout.names))
    places = sorted(layout.columns.items(), key=lambda item: item[1])
    columns = {field: names.get(index) or f"column {index + 1}" for field, index in places}
    name = ticker or Path(member or path).name
    if guessed and ticker and not ticker.isascii():
        notes.append(f"Its ticker may be garbled. {_GUESSED}")
    return Prices(name, bars, bars.scaled(factors.to_numpy()), columns, notes)


def _of_ticker(table: pd.DataFrame, wanted: str | None) -> tuple[pd.DataFrame, str | None]:
    """A blank cell means the ticker above it, as under a spreadsheet's merged cells."""
    if "ticker" not in table or (table["ticker"] == "").all():
        return table, None
    tickers = table["ticker"].mask(table["ticker"] == "").ffill().fillna("(blank)")
    ticker = _names.pick_ticker(tickers.tolist(), wanted)
    return table[tickers.str.upper() == ticker.upper()], ticker


def _decimal_mark(table: pd.DataFrame, text: str, separator: str, layout: Layout) -> str:
    top = islice(rows(text, separator), 1000)
    hints = {row.line: cell.rstrip("% ") for row in top for cell in row.cells if cell.endswith("%")}
    volumes = [table["volume"].head(1000)] if "volume" in table else []
    # Between commas, only quotes would let a locale with decimal commas write its numbers.
    bare = separator == "," and not _QUOTED_NUMBER.search(text)
    machine = any(name.startswith("<") for name in layout.names)  # As in <CLOSE>.
    return _numbers.decimal_mark(
        table.filter([*PRICES, "adj close"]),
        pd.concat([*volumes, pd.Series(hints, dtype=object)]),
        bare or machine,
    )


def _values(table: pd.DataFrame, mark: str) -> pd.DataFrame:
    """The numbers of each column that has any. Exports mark a missing price by null or by 0."""
    prices = table.filter([*PRICES, "adj close"])
    values = pd.DataFrame({field: _numbers.read_prices(prices[field], mark) for field in prices})
    values = values.where(values > 0)
    if "volume" in table and (volumes := _numbers.read_volumes(table["volume"], mark)).any():
        values["volume"] = volumes
    if values["close"].isna().all():
        raise FileError("No row has a close.")
    return values.dropna(axis="columns", how="all")


def _filled_in(values: pd.DataFrame, layout: Layout, notes: list[str]) -> pd.DataFrame:
    """The close stands in for a missing open, so that an order is filled late and never early."""
    note(notes, "Skipped {} with no close", values.index[values["close"].isna()])
    values = values.dropna(subset="close")
    values = values.assign(**{"adj close": values.get("adj close", values["close"])})
    if (unadjusted := values["adj close"].isna()).any():
        raise FileError(f"Line {unadjusted.idxmax()} has a close, but no adjusted close.")
    values = values.reindex(columns=["time", *PRICES, "adj close", "volume"])
    ends = values[["open", "close"]]
    stand_ins = {
        "open": (values["close"], "the close"),
        "high": (ends.max(axis="columns"), "the higher of open and close"),
        "low": (ends.min(axis="columns"), "the lower of open and close"),
        "volume": (pd.Series(0.0, values.index), "0"),
    }
    for field, (stand_in, name) in stand_ins.items():
        if (missing := values[field].isna()).all():
            notes.append(f"It has no {field}. Took {name} for it.{_offer(field, layout)}")
        else:
            note(notes, f"Took {name} for the {field} in {{}}", values.index[missing])
        values[field] = values[field].fillna(stand_in)
    return values


def _offer(field: str, layout: Layout) -> str:
    """The flag that would take an unused column, such as VolumeFrom, for a missing field."""
    used = {index: name for name, index in layout.columns.items() if name != field}
    for index, name in enumerate(layout.names):
        if index not in layout.columns.values() and field[:3] in _names.plain(name):
            flag = ",".join({**used, index: field}.get(i, "-") for i in range(len(layout.names)))
            return f' To take {name!r}, give --columns "{flag}".'
    return ""


def _in_order(values: pd.DataFrame, keep: str | None, notes: list[str]) -> pd.DataFrame:
    """The rows from oldest to newest, with one for each time."""
    if not (values["time"].is_monotonic_increasing or values["time"].is_monotonic_decreasing):
        notes.append("The rows were out of order. Sorted them.")
    repeated = values.duplicated("time", keep="last" if keep == "last" else "first")
    if keep is None and repeated.any() and (differs := repeated & ~values.duplicated()).any():
        time = values["time"][differs].iloc[0]
        raise FileError(
            f"Lines {(values['time'] == time).idxmax()} and {differs.idxmax()} give different bars "
            f"for {time}. If a column of tickers or times tells them apart, name it with "
            "--columns. Else give --keep first or --keep last."
        )
    note(notes, "Skipped {} whose time is repeated", values.index[repeated])
    return values[~repeated].sort_values("time")
