"""A column of dates. One order of day, month and year must fit all of it, and only one."""

import re
from datetime import date, timedelta

import numpy as np

from market._stamps import Stamp, take_apart, unformatted
from market._text import Column
from market.options import FileError

_ORDERS = ("ymd", "dmy", "mdy")
_COUNT = re.compile(r"(\d{9,19})(\.\d+)?", re.ASCII)
_SERIAL = re.compile(r"\d{5}([.,]\d+)?", re.ASCII)
_PACKED = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d)([0-5]\d)?([0-5]\d)?")
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+?\d+")
_DAY = 86_400_000
_EPOCH = date(1970, 1, 1).toordinal()
_MILLISECOND = timedelta(milliseconds=1)


def is_date(cell: str) -> bool:
    """By its looks alone."""
    cell = _digits(cell)
    return bool(take_apart(cell) or any(f.fullmatch(cell) for f in (_COUNT, _SERIAL, _ROUNDED)))


def _digits(cell: str) -> str:
    """With one separator, as in 45.306, it is more likely a price."""
    return unformatted(cell) if len(cell) > 7 else cell


def read_times(
    dates: Column, clocks: Column | None, order: str | None, notes: list[str]
) -> np.ndarray:
    """As datetime64[ms]. Bars of a day or longer keep just the date that the file gives."""
    cells = [_digits(cell) for cell in dates.cells]
    dates = dates._replace(cells=cells)
    if all(packed := [_PACKED.fullmatch(cell) for cell in cells]):
        cells = [f"{m[1]} {m[2]}:{m[3] or '00'}:{m[4] or '00'}" for m in packed if m]
    elif all(map(_COUNT.fullmatch, cells)):
        return _from_epoch(dates).astype("datetime64[ms]")
    elif all(map(_SERIAL.fullmatch, cells)) and order is None:
        notes.append("Read the dates as a spreadsheet's day numbers, in which 36526 is 2000-01-01.")
        cells = _from_serials(dates)
    elif all(re.fullmatch(r"\d{3,6}", cell) for cell in cells) and max(map(len, cells)) > 4:
        cells = [cell.zfill(6) for cell in cells]  # A spreadsheet drops the 0 of 050104.
    if clocks is not None:
        days = [re.sub(r"[ T]0?0:00(:00)?$", "", cell) for cell in cells]
        cells = [f"{day} {clock}".strip() for day, clock in zip(days, _clocks(clocks), strict=True)]
        dates = dates._replace(cells=cells)
    stamps = []
    for index, cell in enumerate(cells):
        if (stamp := take_apart(cell)) is None:
            why = ", as a spreadsheet has rounded it" if _ROUNDED.fullmatch(cell) else ""
            raise FileError(f"{dates.quote(index)} is not a date like the others{why}.")
        stamps.append(stamp)
    return _with_clocks(_days(dates, stamps, order), stamps, dates, notes).astype("datetime64[ms]")


def _from_epoch(dates: Column) -> np.ndarray:
    """The unit goes by each row's size: Binance changed from ms to µs at the start of 2025."""
    times = []
    for index, cell in enumerate(dates.cells):
        whole, _, part = cell.partition(".")
        unit = (len(whole) - 8) // 3
        times.append(int(whole + part.ljust(3, "0")[:3]) // 1000**unit)
        if times[-1] > _latest() * _DAY:
            raise FileError(f"{dates.quote(index)} is not a time since 1970, in s, ms, µs or ns.")
    return np.array(times)


def _from_serials(dates: Column) -> list[str]:
    days = np.array([float(cell.replace(",", ".")) for cell in dates.cells]) - 25569
    doubt = "for a spreadsheet's day number. If it has lost a leading 0, give --date-order."
    if days.max() > _latest():
        raise FileError(f"{dates.quote(int(days.argmax()))} is too large {doubt}")
    # From 40131 to 40201 is a gap of 70 days, or else 31 January to 1 February 2004.
    padded = [_day((cell.zfill(6),), None, "ymd", date.today().year) for cell in dates.cells]
    gaps = np.abs(np.diff(days))
    if (
        len(gaps)
        and None not in padded
        and gaps.max() > 5 * np.abs(np.diff(np.array(padded))).max()
    ):
        raise FileError(f"{dates.quote(int(gaps.argmax()) + 1)} comes after too long a gap {doubt}")
    return list(np.datetime_as_string((days * 86_400).round().astype("datetime64[s]")))


def _latest() -> int:
    """The last day that a bare number is believed to be, counted from 1970."""
    return date(date.today().year + 1, 12, 31).toordinal() - _EPOCH


def _clocks(column: Column) -> list[str]:
    """Bare digits are HHMMSS or HHMM, maybe without their leading zeros."""
    cells = [unformatted(cell) for cell in column.cells]
    width = 6 if any(len(cell) > 4 and cell.isdecimal() for cell in cells) else 4
    return [
        ":".join(re.findall("..", cell.zfill(width))) if cell.isdecimal() else cell
        for cell in cells
    ]


def _days(dates: Column, stamps: list[Stamp], flag: str | None) -> np.ndarray:
    this_year = date.today().year
    keys = [(stamp.numbers, stamp.month) for stamp in stamps]
    readings, misfits = {}, {}
    for order in [flag] if flag else _ORDERS:
        known = {key: _day(*key, order, this_year) for key in set(keys)}
        days = [known[key] for key in keys]
        misfits[order] = [index for index, day in enumerate(days) if day is None]
        if not misfits[order]:
            readings[order] = np.array(days)
    if not readings:
        order = min(misfits, key=lambda order: len(misfits[order]))
        why = "as --date-order says" if flag else "like the others"
        raise FileError(f"{dates.quote(misfits[order][0])} is not a date in {order} order, {why}.")
    if "ymd" in readings and len(readings) > 1:
        readings = _place_the_year(readings, all(stamp.month for stamp in stamps))
    first, *others = readings.values()
    if differing := [index for other in others for index in np.flatnonzero(other != first)[:1]]:
        index = int(differing[0])
        meant = dict.fromkeys(str(np.datetime64(int(d[index]), "D")) for d in readings.values())
        cause = "the day or the month" + (" or the year" if "ymd" in readings else "")
        raise FileError(
            f"{dates.quote(index)} is ambiguous: {' or '.join(meant)}. No row tells whether "
            f"{cause} comes first. Give {' or '.join(f'--date-order {o}' for o in readings)}."
        )
    _refuse_swapped(first, dates)
    return first


def _refuse_swapped(days: np.ndarray, dates: Column) -> None:
    """A spreadsheet of another locale swaps day and month where it can, and leaves the rest."""
    if _sorted(days):
        return
    read = [date.fromordinal(day + _EPOCH) for day in days.tolist()]
    back = [day if day.day > 12 else date(day.year, day.day, day.month) for day in read]
    if any(day.day > 12 for day in read) and _sorted(np.array([d.toordinal() for d in back])):
        index = next(i for i, day in enumerate(read) if day != back[i])
        raise FileError(
            f"{dates.quote(index)} is in its place only if it means {back[index]}. A spreadsheet "
            "seems to have swapped day and month in some rows. Export it again, or if the dates "
            "are right, sort the rows by them."
        )


def _sorted(days: np.ndarray) -> bool:
    steps = np.diff(days)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _place_the_year(readings: dict[str, np.ndarray], named: bool) -> dict[str, np.ndarray]:
    """In 24/01/15 either end may be the year. Read from the wrong end, rows are years apart.

    The year seldom comes first, so that reading wins only if the others are out of order too.
    Beside a month's name it hardly ever does, so there it needs evidence even to be considered.
    """
    path = {order: np.abs(np.diff(days)).sum() for order, days in readings.items()}
    year_last = {order: days for order, days in readings.items() if order != "ymd"}
    # Year ends such as 10/12/31 and 11/12/31 are also days in a row, in 1931.
    if not named and _sorted(readings["ymd"]) and all(d.max() < 0 for d in year_last.values()):
        return readings
    if any(10 * path[order] < path["ymd"] for order in year_last):
        return year_last
    if all(10 * path["ymd"] < path[o] and not _sorted(readings[o]) for o in year_last):
        return {"ymd": readings["ymd"]}
    return (
        year_last
        if named and 10 * path["ymd"] >= min(map(path.__getitem__, year_last))
        else readings
    )


def _day(numbers: tuple[str, ...], named: int | None, order: str, this_year: int) -> int | None:
    """Days since 1970. A year of four digits at the front makes it ymd, whatever `order` is."""
    if len(numbers) == 1 and not named:
        (text,) = numbers
        cut = len(text) - 4 if order == "ymd" else 2
        numbers = text[:cut], text[cut : cut + 2], text[cut + 2 :]
    if len(numbers) + bool(named) == 2:
        *rest, year = sorted(numbers, key=len)
        month, day = named or rest[0], "1"
    elif named:
        year_first = len(numbers[0]) == 4 or (order == "ymd" and len(numbers[1]) < 4)
        (year, day), month = numbers if year_first else numbers[::-1], named
    else:
        order = "ymd" if len(numbers[0]) == 4 else order
        year, month, day = (numbers[order.index(part)] for part in "ymd")
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    full = int(year) if len(year) == 4 else this_year + 1 - (this_year + 1 - int(year)) % 100
    try:
        return date(full, int(month), int(day)).toordinal() - _EPOCH if 1700 < full < 2200 else None
    except ValueError:
        return None


def _with_clocks(
    days: np.ndarray, stamps: list[Stamp], dates: Column, notes: list[str]
) -> np.ndarray:
    midnight: np.ndarray = days * _DAY
    local: np.ndarray = midnight + np.array([stamp.clock // _MILLISECOND for stamp in stamps])
    offsets = [stamp.offset for stamp in stamps]
    # In UTC, a day's bar may be stamped on the evening before, so there the time is kept.
    if all(offset == timedelta() for offset in offsets):
        return local
    ahead = [(offset or timedelta()) // _MILLISECOND for offset in offsets]
    exact: np.ndarray = local - np.array(ahead)
    gaps = np.diff(np.unique(exact))
    if len(gaps) + 1 == len(np.unique(days)) and (gaps > _DAY / 2).all():
        return midnight
    if all(offset is None for offset in offsets):
        return local
    if None in offsets:
        raise FileError(f"{dates.quote(offsets.index(None))} has no UTC offset, and others do.")
    notes.append("Converted the times to UTC.")
    return exact
