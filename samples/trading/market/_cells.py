"""From text to rows of cells. Each row keeps its line's number, so that errors can name it.

`pandas.read_csv` would pad a short row with blanks, which hides a file that was cut short.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import clevercsv
import pandas as pd

from market.options import FileError

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " ", "spaces": "  "}
_SAMPLE_LETTERS = 20_000
_ROW_INSIDE = re.compile(r"\n(.*?\d[,;\t|]){2}|\n\d[-/.\d]{5,9}[,;\t|]")
# Full-width forms and invisible marks. NFKC would also turn a footnote's ¹ into a digit.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= dict.fromkeys((0x200B, 0x200E, 0x200F), ord(" "))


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

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def find_separator(text: str) -> str:
    """`csv.Sniffer` would give up at a title, and would cut numbers at their decimal commas."""
    dialect = clevercsv.Detector().detect(text[:_SAMPLE_LETTERS], delimiters=list(",;\t| "))
    return dialect.delimiter if dialect and dialect.delimiter else ","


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
    return cell.removeprefix("=").strip("'\" ") if cell.startswith(('="', "'")) else cell


def refuse(bad: pd.Series, cells: pd.Series, why: str) -> None:
    """Quote the first of a column's cells that is bad, if any is. Both are indexed by line."""
    if bad.any():
        line = bad.index[bad][0]
        raise FileError(f"Line {line}: the {cells.name} {cells[line][:40]!r} {why}")


def note(notes: list[str], what: str, lines: Sequence[int] | pd.Index) -> None:
    """Say what was done to some lines, if there are any. `what` has {} for their count."""
    if len(lines):
        count = f"{len(lines)} row{'s' if len(lines) > 1 else ''}"
        first = ", ".join(map(str, lines[:3])) + (", ..." if len(lines) > 3 else "")
        notes.append(f"{what.format(count)} (line {first}).")
