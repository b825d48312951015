"""From a file, plain or packed, to its text."""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

import chardet
from xopen import xopen

from market._names import listing
from market.options import FileError, FileOptions

_LARGEST = 500_000_000
_NOT_A_TABLE = re.compile(r"(?i)/$|(^|/)(\.[^/.]|readme|licen[sc]e)|\.(checksum|pdf|md|html|json)$")
# A few words above columns of digits are too little to tell one code page from another.
_CODE_PAGE = "cp1252"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _CODE_PAGE)
_NOT_TEXT = (
    "It is not a text file or a whole archive, or else it needs --encoding. A workbook must be "
    "saved as CSV"
)


class Contents(NamedTuple):
    text: str
    member: str | None
    """The name of its file in the archive, if --ticker picked it from several."""
    guessed: bool
    """It is not Unicode and no --encoding was given, so its letters may be the wrong ones."""


def read_text(path: Path, options: FileOptions) -> Contents:
    try:
        with path.open("rb") as file:
            data, member = _unpack(_read(file), options.ticker)
    except FileError:
        raise
    except Exception as error:  # Each way of packing has errors of its own.
        cause = (
            getattr(error, "strerror", None)
            or f"It is truncated or damaged, or cannot be unpacked ({error})"
        )
        raise FileError(f"{cause}.") from error
    encoding = options.encoding or _detect(data)
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise FileError(
            f"It cannot be read as {encoding} ({error}). Give --encoding with the right one."
        ) from error
    if "\0" in text:
        raise FileError(f"{_NOT_TEXT}.")
    guessed = not options.encoding and encoding == _CODE_PAGE
    return Contents(text.replace("\ufeff", "").rstrip("\x1a"), member, guessed)


def _detect(data: bytes) -> str:
    found = chardet.detect(
        data, include_encodings=_ENCODINGS, max_bytes=_LARGEST, compat_names=False
    )
    if found["encoding"] is None:
        raise FileError(f"{_NOT_TEXT}. It looks like {found['mime_type']}.")
    return found["encoding"]


def _read(file: IO[bytes]) -> bytes:
    with xopen(file, "rb", threads=0) as unpacked:
        data: bytes = unpacked.read(_LARGEST + 1)
    if len(data) > _LARGEST:
        raise FileError(f"It holds over {_LARGEST // 10**6} MB. Export fewer bars.")
    return data


def _unpack(data: bytes, ticker: str | None) -> tuple[bytes, str | None]:
    open_member: Callable[[str], IO[bytes] | None]
    if tarfile.is_tarfile(io.BytesIO(data)):
        tar = tarfile.TarFile(fileobj=io.BytesIO(data))
        names, open_member = [entry.name for entry in tar if entry.isfile()], tar.extractfile
    elif zipfile.is_zipfile(io.BytesIO(data)):
        zipped = zipfile.ZipFile(io.BytesIO(data))
        names, open_member = zipped.namelist(), zipped.open
    else:
        return data, None
    if {"[Content_Types].xml", "content.xml"} & set(names):
        raise FileError("It is a spreadsheet's own format. Save it as CSV.")
    tables = [name for name in names if not _NOT_A_TABLE.search(name)]
    member = _pick(tables, ticker) if len(tables) > 1 else None
    if not tables or (file := open_member(member or tables[0])) is None:
        raise FileError("The archive has no table in it.")
    return _read(file), member


def _pick(names: list[str], ticker: str | None) -> str:
    """`aapl` finds data/aapl.us.txt, and `yndx_16` finds YNDX_160101_161231.csv."""
    for ending in (r"(\.\w+)?$", r"[._ -]", r"\d"):
        start = re.compile(rf"(?i)(^|/){re.escape(ticker or '')}{ending}")
        if ticker and len(found := list(filter(start.search, names))) == 1:
            return found[0]
    shown = listing([name.rpartition("/")[2] for name in names] if len(names) > 8 else names)
    raise FileError(f"The archive holds {shown}. Give --ticker with the start of one file's name.")
