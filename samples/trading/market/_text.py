"""From a file, plain or packed, to the texts and tables that it may be."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from market.options import FileError

SEPARATORS = (",", ";", "\t", "|", "  ", " ")

_ROW_INSIDE = re.compile(r"\n(.*?\d[,;\t|]){2}|\n\d[-/.\d]{5,9}[,;\t|]")
# Full-width forms and invisible marks. NFKC would also turn a footnote's ¹ into a digit.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= dict.fromkeys((0x200B, 0x200E, 0x200F), ord(" "))
_LARGEST = 500_000_000
_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_WORKBOOK = "It is a spreadsheet's own format. Save it as CSV."
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODE_PAGES = ("cp1252", "cp1251", "cp1250", "cp1254", "gb18030", "cp932", "cp949", "latin-1")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """Its width, without the blank cells at its end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    def cell(self, column: int | None) -> str:
        return "" if column is None or column >= len(self.cells) else self.cells[column]


class Column(NamedTuple):
    """The cells under one name, and the lines that they are on."""

    name: str
    cells: list[str]
    lines: list[int]

    def quote(self, index: int) -> str:
        return f"Line {self.lines[index]}: the {self.name} {self.cells[index][:40]!r}"


def unpack(path: Path, ticker: str | None) -> tuple[bytes, str | None]:
    """The file's content, and its name in the archive if `ticker` picked it from several."""
    try:
        with path.open("rb") as file:
            data, member = _read(file), None
        if data.startswith(b"PK") and data[2:4] in (b"\x03\x04", b"\x05\x06"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                names = _tables_in(archive)
                member = _pick(names, ticker) if len(names) > 1 else None
                with archive.open(member or names[0]) as file:
                    data = _read(file)
        for magic, packer in _PACKERS.items():
            if data.startswith(magic):
                data = _read(packer.open(io.BytesIO(data)))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise FileError(f"{error.strerror}.") from error
    except RuntimeError as error:
        raise FileError(f"It cannot be unpacked: {error}.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise FileError(f"It is truncated or damaged ({error}).") from error
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise FileError(_WORKBOOK)
    if data[257:262] == b"ustar":
        raise FileError("It is a tar archive. Unpack it first.")
    return data, member


def decodings(data: bytes, encoding: str | None) -> Iterator[str]:
    """Each text that the bytes may be. There is only one, unless they are in an old code page.

    A header of six words over columns of digits is too little for a statistical detector. The
    caller knows more: the right code page is the one in which the header can be understood.
    """
    name = encoding or next((name for bom, name in _BOMS.items() if data.startswith(bom)), None)
    if name is None and data[:200].count(0) > len(data[:200]) / 4:
        name = "utf-16-le" if data[1:200:2].count(0) > data[:200:2].count(0) else "utf-16-be"
    try:
        texts = iter([data.decode(name or "utf-8")])
    except (LookupError, UnicodeError) as error:
        if name:
            raise FileError(f"It cannot be read as {name} ({error}). Give --encoding.") from error
        # Where the header is English, whole words of high bytes are Russian and not accents.
        first = ["cp1251"] if re.search(rb"[\xc0-\xff]{3}", data) else []
        texts = (data.decode(page, "replace") for page in dict.fromkeys([*first, *_CODE_PAGES]))
    for text in texts:
        if "\0" in text:
            raise FileError("It is not a text file.")
        yield text.replace("\ufeff", "").rstrip("\x1a")


def rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that have anything in them. Two spaces stand for columns that are lined up."""
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == "  ":
        lines, separator = (re.sub("  +", "\t", line.lstrip(" ")) for line in lines), "\t"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and any(map(_ROW_INSIDE.search, cells)):
                raise FileError(f"Line {line} opens a quote that swallows the rows after it.")
            if separator == "," and cells and cells[0].count(",") > 3 and not any(cells[1:]):
                cells = next(csv.reader(cells[:1]))  # A spreadsheet kept the line in one cell.
            if any(cells := [_bare(cell) for cell in cells]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise FileError(f"Line {line} is not CSV, or leaves a quote open ({error}).") from error


def _bare(cell: str) -> str:
    """Without padding, or the marks that make a spreadsheet keep it as text."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_TO_ASCII)
    cell = cell.strip()
    if cell.startswith(('="', "'")):
        return cell.removeprefix("=").strip("'\" ")
    return cell


def _read(file: IO[bytes]) -> bytes:
    data = bytearray()
    while block := file.read(1 << 20):
        data += block
        if len(data) > _LARGEST:
            raise FileError(f"It holds over {_LARGEST // 10**6} MB. Export fewer bars.")
    return bytes(data)


def _tables_in(archive: zipfile.ZipFile) -> list[str]:
    names = archive.namelist()
    if {"[Content_Types].xml", "content.xml"} & set(names):
        raise FileError(_WORKBOOK)
    litter = r"(?i)/$|(^|/)(\.[^/.]|readme|licen[sc]e)|\.(checksum|pdf|md|html|json)$"
    if not (names := [name for name in names if not re.search(litter, name)]):
        raise FileError("The archive has no table in it.")
    return names


def _pick(names: list[str], ticker: str | None) -> str:
    """`aapl` finds data/aapl.us.txt, and so does any longer part of that name."""
    wanted = re.escape(ticker or "")
    for ending in (r"(\.\w+)?$", r"[._ -]"):
        found = [name for name in names if re.search(rf"(?i)(^|/){wanted}{ending}", name)]
        if ticker and len(found) == 1:
            return found[0]
    shown = listing([PurePosixPath(name).name for name in names] if len(names) > 8 else names)
    raise FileError(f"The archive holds {shown}. Name one with --ticker.")


def listing(names: list[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(repr(name[:40]) for name in names[:8]) + more
