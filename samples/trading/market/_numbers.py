"""Numbers as people write them. One decimal mark must fit all the prices of a file."""

import math
import re
from collections.abc import Sequence

import numpy as np

from market._text import Column
from market.options import FileError

MISSING = frozenset(
    ["", "-", "--", "–", "—", ".", "null", "nan", "na", "n/a", "#n/a", "<na>", "none", "n/d", "\\n"]
)

_CURRENCY = r"[A-Z]{0,2}[$€£¥₽₹₩₺₿₴₪฿￥]|[A-Z]{3}T?|Rs\.?|Rp|Fr\.|kr\.?|zł|Kč|руб\.?|р\.|円|元"
_CELL = re.compile(
    rf"(?P<sign>[-−+(]?)\s*(?P<before>{_CURRENCY})?\s*(?P<sign2>[-−(]?)"
    rf"(?P<digits>[.,]?\d[\d.,'’\s]*?)(?:[eE](?P<power>[-+]?\d{{1,3}}))?"
    r"\s*(?P<after>[^\d\s.,()'’/:+-][^\d\s()/:+-]{0,4})?\)?"
)
_POWERS = {
    **dict.fromkeys(["k", "tsd", "тыс", "к"], 3),
    **dict.fromkeys(["m", "mm", "mn", "mio", "mln", "млн", "м"], 6),
    **dict.fromkeys(["b", "bn", "mrd", "mld", "млрд"], 9),
    **{"t": 12, "万": 4, "亿": 8, "億": 8},
}
_MARKS = {"point": ".", "comma": ","}


def _digits(decimal: str, other: str) -> re.Pattern[str]:
    """Groups are of three digits, or as in India of two before the last three."""
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}'’\s])(?:\d{{3}}(?P=gap))*\d{{3}}"
    lakhs = rf"[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped}|{lakhs})(?:[{decimal}](?P<part>\d*))?")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}
_PLAIN = re.compile(r"\d+(\.\d+)?", re.ASCII)


def is_number(cell: str) -> bool:
    return _number(cell, ".", True) is not None or _number(cell, ",", True) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def decimal_mark(
    prices: Sequence[Column], hints: Sequence[str], flag: str | None, ungrouped: bool
) -> str:
    """The mark that all `prices` fit. If both do, as for 1.234, other cells may settle it.

    Args:
        hints: The file's volumes and percentages.
        ungrouped: The file is of a kind that never has thousands separators.
    """
    if flag:
        return _MARKS[flag]
    cells = {cell for column in prices for cell in column.cells if not is_missing(cell)}
    misfits = {m: sum(_number(cell, m, False) is None for cell in cells) for m in _DIGITS}
    if any(misfits.values()):
        return min(misfits, key=lambda mark: misfits[mark])
    marked = ((c, i) for c in prices for i, cell in enumerate(c.cells) if _differs(cell))
    column, index = next(marked, (None, 0))
    if column is not None and ungrouped:
        return "," if "," in column.cells[index] else "."
    fits = {m: sum(_number(h.rstrip("% "), m, True) is not None for h in hints) for m in _DIGITS}
    # Whole prices need no mark, but a volume such as 331.005 still does.
    doubtful = next((h for h in hints if not ungrouped and _two_ways(h)), None)
    cell = doubtful if column is None else column.cells[index]
    if cell is None or fits["."] != fits[","]:
        return max(fits, key=lambda mark: fits[mark])
    point, comma = (_number(cell, mark, False) for mark in _DIGITS)
    what = f"The volume {cell!r}" if column is None else column.quote(index)
    raise FileError(
        f"{what} is ambiguous: {point:g} or {comma:g}. No other number tells which "
        "is the decimal mark. Give --decimal point or --decimal comma."
    )


def read_prices(column: Column, mark: str) -> np.ndarray:
    """A missing value is NaN."""
    values = _read(column, mark, False)
    signs: dict[str, int] = {}
    for index, cell in enumerate(column.cells):
        if not _PLAIN.fullmatch(cell) and (found := _CELL.fullmatch(cell)):
            signs.setdefault(found["before"] or found["after"] or "", index)
    signs.pop("", None)
    if len(signs) > 1:
        first, second, *_ = signs
        raise FileError(f"{column.quote(signs[second])} is not in {first}, as earlier ones are.")
    return values


def read_volumes(column: Column, mark: str) -> np.ndarray:
    """They may end in K, M or B. Some exports write them with the other mark, in every row."""
    try:
        return _read(column, mark, True)
    except FileError as error:
        try:
            return _read(column, "." if mark == "," else ",", True)
        except FileError:
            raise error from None


def _read(column: Column, mark: str, scaled: bool) -> np.ndarray:
    values = np.full(len(column.cells), np.nan)
    for index, cell in enumerate(column.cells):
        if (value := _number(cell, mark, scaled)) is not None:
            if value < 0:
                raise FileError(f"{column.quote(index)} is below 0.")
            values[index] = value
        elif not is_missing(cell):
            other = _number(cell, "." if mark == "," else ",", scaled) is not None
            why = f", if the decimal mark is {mark!r} as in the rest or by --decimal" * other
            raise FileError(f"{column.quote(index)} is not a number{why}.")
    return values


def _two_ways(cell: str) -> bool:
    return _differs(cell) and all(_number(cell, mark, False) is not None for mark in _DIGITS)


def _differs(cell: str) -> bool:
    return _number(cell, ".", False) != _number(cell, ",", False)


def _number(cell: str, mark: str, scaled: bool) -> float | None:
    if len(cell) > 60:
        return None
    if plain := _PLAIN.fullmatch(cell):
        if mark == "." or not plain[1]:
            return float(cell)
        if len(plain[1]) != 4:
            return None
    if not (found := _CELL.fullmatch(cell)):
        return None
    power = int(found["power"] or 0)
    if after := found["after"]:
        if (suffix := after.lower().rstrip(".")) in _POWERS:
            if not scaled:
                return None
            power += _POWERS[suffix]
        elif not re.fullmatch(_CURRENCY, after):
            return None
    if not (digits := _DIGITS[mark].fullmatch(found["digits"])):
        return None
    sign = "-" if (found["sign"] + found["sign2"]).strip("+") else ""
    whole = re.sub(r"\D", "", digits["whole"])
    value = float(f"{sign}0{whole}.{digits['part'] or 0}e{power}")
    return value if math.isfinite(value) else None
