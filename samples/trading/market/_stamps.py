"""One date as it is written, taken apart. What its numbers mean is for the whole column to say."""

import functools
import re
from datetime import timedelta
from typing import NamedTuple

from market._names import plain

_MONTHS = (
    "jan janv january januar janner janvier ene enero gen gennaio janeiro januari янв января "
    "январь",
    "feb february februar fev fevr fevrier febrero febbraio fevereiro februari фев февр февраля "
    "февраль",
    "mar march marz mrz maerz mars marzo marco mrt maart мар март марта",
    "apr april avr avril abr abril aprile апр апреля апрель",
    "may mai mayo mag maggio maio mei май мая",
    "jun june juni juin junio giu giugno junho июн июня июнь",
    "jul july juli juil juillet julio lug luglio julho июл июля июль",
    "aug august aout ago agosto augustus авг августа август",
    "sep sept september septembre septiembre set settembre setembro сен сент сентября сентябрь",
    "oct october okt oktober octobre octubre ott ottobre out outubro окт октября октябрь",
    "nov november novembre noviembre novembro ноя нояб ноября ноябрь",
    "dec december dez dezember decembre dic diciembre dicembre dezembro дек декабря декабрь",
)
_MONTH = {plain(name): i for i, names in enumerate(_MONTHS, 1) for name in names.split()}
_FILLER = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|er|of|de|at|г"
    r"|mo|di|mi|do|fr|sa|so|(mon|diens|donners|frei|sams|sonn)tag|mittwoch"
    r"|(lun|mar|mercre|jeu|vendre|same)di|dimanche"
)
_CLOCK = re.compile(
    r"(?:(?<![\d:])(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<part>\d+))?)?"
    r"|(?<=\d[T ])(?P<packed>\d{6}|(?<=\d{8}[T ])\d{4})(?=$|Z|[-+]\d{4}))"
    r"\s*(?:(?P<half>[AaPp])\.?[Mm]\.?)?"
    r"\s*(?P<zone>Z|UTC|GMT|MSK|[A-Z]{1,3}T|[A-Z][a-z]+/\w+)?"
    r"\s*(?:(?P<sign>[-+−])(?P<oh>[01]?\d)(?::?(?P<om>[0-5]\d))?)?"
    r"(?:\s*(?:UTC|[A-Z]{1,3}T|\(.*\)|\[.*\]))?$"
)
_ISO_DAY = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_FORMATTED = re.compile(r"(\d+)[.,]0{1,2}|([1-9]\d{0,2}(?:[,.'\s]\d{3})+)")
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_DATE_MARKS = re.compile(r"[\w\s./,'’‑–-]+")


class Stamp(NamedTuple):
    numbers: tuple[str, ...]
    """The date's numbers, in the file's order."""
    month: int | None
    """The month, if it is there by name."""
    clock: timedelta
    offset: timedelta | None
    """How far the clock is ahead of UTC, if that is said."""


@functools.lru_cache(maxsize=10_000)
def take_apart(text: str) -> Stamp | None:
    """None, unless it has the looks of a date. It may still be the 45th of a month."""
    if iso := _ISO_DAY.fullmatch(text):
        return Stamp(iso.groups(), None, timedelta(), None)
    if len(text) > 80:
        return None
    clock, offset = timedelta(), None
    if found := _CLOCK.search(text):
        if (time := _time_of_day(found)) is None:
            return None
        text, clock, offset = text[: found.start()].removesuffix("T"), time, _offset(found)
    if not _DATE_MARKS.fullmatch(text := re.sub("[年月日년월일]", " ", text)):
        return None
    numbers, months = [], []
    for token in _TOKEN.findall(text):
        if token.isdecimal():
            numbers.append(token)
        elif (word := plain(token)) in _MONTH:
            months.append(_MONTH[word])
        elif not _FILLER.fullmatch(word):
            return None
    sizes = sorted(map(len, numbers))
    if months:
        fits = len(months) == 1 and sizes in ([4], [1, 2], [2, 2], [1, 4], [2, 4])
    elif len(sizes) == 2:  # A month and its year. With a point or a comma it is a price.
        fits = sizes[0] <= 2 and sizes[1] == 4 and not re.search("[.,]", text)
    else:
        fits = sizes in ([6], [8]) or (len(sizes) == 3 and sizes[1] <= 2 and sizes[2] in (2, 4))
    return Stamp(tuple(numbers), months[0] if months else None, clock, offset) if fits else None


def unformatted(text: str) -> str:
    """A date or time that was taken for a number, as 20240115.0 or 20,240,115, in plain digits."""
    found = _FORMATTED.fullmatch(text)
    return re.sub(r"\D", "", found[1] or found[2]) if found else text


def is_clock(text: str) -> bool:
    return bool(re.fullmatch(r"\d{1,6}", unformatted(text)) or _CLOCK.match(text))


def _time_of_day(found: re.Match[str]) -> timedelta | None:
    parts = re.findall("..", found["packed"] or "") or [found["h"], found["m"], found["s"] or "0"]
    hours, minutes, seconds = (int(part) for part in [*parts, "0"][:3])
    if half := found["half"]:
        if hours > 12:
            return None
        hours = hours % 12 + 12 * (half in "Pp")
    if max(minutes, seconds) > 59 or (hours, minutes, seconds) > (24, 0, 0):
        return None
    return timedelta(
        seconds=3600 * hours + 60 * minutes + seconds + float(f".{found['part'] or 0}")
    )


def _offset(found: re.Match[str]) -> timedelta | None:
    """Other zones' names are left alone, as CST and IST each stand for several."""
    if found["sign"]:
        size = timedelta(hours=int(found["oh"]), minutes=int(found["om"] or 0))
        return size if found["sign"] == "+" else -size
    return timedelta() if found["zone"] in ("Z", "UTC", "GMT") else None
