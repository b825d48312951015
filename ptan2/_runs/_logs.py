"""The CSV logs of a run: writing rows, reading them, and cutting them back for a resume."""

import csv
import io
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ptan2._data import _migrations
from ptan2._util._files import read_text, replacing
from ptan2.errors import InputError

EPISODES = "episodes.csv"
EVALUATIONS = "evaluations.csv"
# A log's first column only ever grows, so it tells one row from another.
COLUMNS = {
    EPISODES: ("episode", "step", "reward", "length", "seconds"),
    EVALUATIONS: ("step", "reward", "seconds"),
}
_FRACTIONAL = ("reward", "seconds")


class Row(NamedTuple):
    numbers: list[float]
    notes: list[str]
    """The cells of any columns that a person has added."""


def line_of(numbers: Iterable[float]) -> str:
    return ",".join(f"{number:.12g}" for number in numbers) + "\n"


class Table:
    """A log as it is on disk, where an editor or a spreadsheet may have saved it again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.columns = COLUMNS[path.name]
        self._lines = io.StringIO(read_text(path), newline=None).readlines()
        self._start = next((i for i, line in enumerate(self._lines) if "reward" in line.lower()), 0)
        header = "".join(self._lines[self._start : self._start + 1])
        try:
            self._separator = csv.Sniffer().sniff(header[:1000], ",;\t|").delimiter
            self._header = next(csv.reader([header], delimiter=self._separator))
        except csv.Error:
            self._header = []
        names = [name.strip().lower() for name in self._header]
        if missing := [name for name in self.columns if name not in names]:
            raise InputError(
                f"{path} has no {missing[0]!r} column. Its header must be {','.join(self.columns)}."
            )
        self._ours = [names.index(name) for name in self.columns]
        self._others = [i for i in range(len(names)) if i not in self._ours]

    @property
    def added_columns(self) -> list[str]:
        return [self._header[i] for i in self._others]

    def rows(self) -> Iterator[Row]:
        """A last line that is still being written is left out."""
        reader = csv.reader(self._lines[self._start + 1 :], delimiter=self._separator)
        marks: set[str] = set()
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield self._row(cells, marks)
        except (ValueError, IndexError, csv.Error):
            line = self._start + 1 + reader.line_num
            if self._lines[line - 1].endswith("\n"):
                raise InputError(
                    f"Line {line} of {self.path} is not {len(self.columns)} plain numbers: "
                    f"{self._lines[line - 1].strip()[:80]!r}."
                ) from None

    def _row(self, cells: list[str], marks: set[str]) -> Row:
        """`marks` collects the file's decimal marks. With two, one may be for thousands."""
        if len(cells) > len(self._header):
            raise ValueError("too many cells")
        numbers = []
        for name, i in zip(self.columns, self._ours, strict=True):
            marks.update(mark for mark in ".," if mark in cells[i])
            numbers.append(float(cells[i].replace(",", ".") if name in _FRACTIONAL else cells[i]))
        if len(marks) > 1:
            raise ValueError("two decimal marks")
        return Row(numbers, [cells[i] if i < len(cells) else "" for i in self._others])

    def rows_up_to(self, last: float) -> list[Row]:
        """In order, those whose first number is at most `last`."""
        rows: list[Row] = []
        try:
            rows.extend(self.rows())
        except InputError:
            # A power cut may leave any bytes after the rows that a checkpoint made safe.
            if last != -math.inf and not any(row.numbers[0] == last for row in rows):
                raise
        return sorted(row for row in rows if row.numbers[0] <= last)

    def last_within(self, size: int, step: int) -> float:
        """The first number of the last row that the log had at `step`, when it had `size` bytes."""
        sized = ((row.numbers, len(line_of(row.numbers))) for row in self.rows())
        header = len(",".join(self.columns)) + 1
        return _migrations.last_row_within(size - header, step, sized, self.columns.index("step"))


def rewrite(path: Path, rows: Iterable[Row], added_columns: list[str]) -> None:
    """Make these the log's only rows, in the form that later rows will be appended in."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*COLUMNS[path.name], *added_columns])
    writer.writerows([*line_of(row.numbers).strip().split(","), *row.notes] for row in rows)
    data = text.getvalue().encode()
    if path.exists() and path.read_bytes().startswith(data):
        os.truncate(path, len(data))  # This needs no room on the disk.
    else:
        with replacing(path) as file:
            file.write(data)
