"""A CSV table with a row for each step, as controllers and spreadsheets write them."""

import contextlib
import csv
import fnmatch
import io
import re
import string
import warnings
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ptan2._util import _checks
from ptan2._util._files import read_text
from ptan2.errors import InputError

Columns = Mapping[str, str | Sequence[str]]
"""For each role, the names of its columns. A name may be a pattern, such as `sensor_*`."""

ROLES = (
    "observation", "action", "reward", "terminated", "truncated", "episode", "next_observation"
)  # fmt: skip

_SOME_END = "(done|terminal|termination|timeout|truncation)s?"
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


class Table:
    """The cells of a file, and which columns play which role.

    Attributes:
        size: The number of rows, without the heading and any that are blank.
    """

    def __init__(self, path: Path, columns: Columns) -> None:
        pandas = _checks.import_extra("pandas", "A CSV dataset", "offline")
        text = read_text(path).lstrip("\ufeff")
        self._text = text.lstrip("\r\n")
        self._lines_before = text.count("\n", 0, len(text) - len(self._text))
        heading = next(re.finditer(r"[^\r\n]*", self._text))[0]
        self._separator = max(",;\t", key=heading.count)
        with warnings.catch_warnings(action="error", category=pandas.errors.ParserWarning):
            try:
                frame = pandas.read_csv(
                    io.BytesIO(self._text.encode()),  # A StringIO takes four bytes a letter.
                    sep=self._separator,
                    index_col=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                    dtype_backend="numpy_nullable",  # So a blank row leaves integers as they are.
                )
            except pandas.errors.ParserWarning:
                line = self._lines_before + 2
                raise InputError(f"line {line} has more cells than the heading.") from None
        self._frame = frame.rename(columns=str.strip).dropna(how="all")
        self.size = len(self._frame)
        self._names = self._roles(columns)
        written = [name.strip() for name in next(csv.reader([heading], delimiter=self._separator))]
        for name in chain(*self._names.values()):
            if written.count(name) > 1:
                raise InputError(f"more than one column is called {name}.")

    def names(self, role: str) -> list[str]:
        """The columns of a role, or of a part such as `observation.price`. There may be none."""
        return self._names.get(role, [])

    def parts(self, role: str) -> list[str]:
        """The parts of a role that were given columns of their own."""
        return [name for name in self._names if name.startswith(f"{role}.")]

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """[rows, names]. They are integers if every cell is written as one."""
        return np.stack([self._column(name) for name in names], axis=1)

    def episodes(self) -> np.ndarray:
        """A number for each row's episode. They count in the order of their first rows."""
        names = self.names("episode")
        if not names:
            return np.zeros(self.size, int)
        for name in names:
            self._refuse_any(name, self._frame[name].isna().to_numpy())
        texts = (self._frame[name].astype(str).str.normalize("NFKC") for name in names)
        labels = [text.str.strip().str.casefold() for text in texts]
        numbers: np.ndarray = self._frame.groupby(labels, sort=False).ngroup().to_numpy()
        return numbers

    def line_of(self, row: int) -> int:
        """Counted from 1, as an editor does. A cell in quotes may take several lines."""
        reader = csv.reader(io.StringIO(self._text, newline=""), delimiter=self._separator)
        with contextlib.suppress(csv.Error):
            list(islice(reader, int(self._frame.index[row]) + 1))
        return self._lines_before + reader.line_num + 1

    def _column(self, name: str) -> np.ndarray:
        cells = self._frame[name]
        if cells.dtype.kind not in "biuf":
            to_numeric = _checks.import_extra("pandas", "A CSV dataset", "offline").to_numeric
            words = cells.astype(str).str.strip().str.lower()
            cells = to_numeric(words.replace(_TRUTH), errors="coerce")
        self._refuse_any(name, ~np.isfinite(cells.to_numpy(float, na_value=np.nan)))
        values: np.ndarray = cells.to_numpy(float if cells.dtype.kind == "f" else int)
        return values

    def _refuse_any(self, name: str, bad: np.ndarray) -> None:
        if bad.any():
            row = int(bad.argmax())
            cell = self._frame[name].iloc[row]
            fault = f"has {str(cell)!r:.40} as {name}, which is not a finite number"
            if self._frame[name].isna().iloc[row]:
                fault = f"has no value for {name}"
            raise InputError(f"line {self.line_of(row)} {fault}.")

    def _roles(self, columns: Columns) -> dict[str, list[str]]:
        """A role that is not given takes the columns that are called after it."""
        present = list(self._frame.columns)
        found = {}
        for role, given in columns.items():
            if role.partition(".")[0] not in ROLES:
                choices = ", ".join(ROLES)
                raise InputError(f"{role!r} is no role of a column. Choose from {choices}.")
            patterns = [given] if isinstance(given, str) else given
            found[role] = [name for pattern in patterns for name in _matches(pattern, present)]
        given_roles = {role.partition(".")[0] for role in found}
        for role in set(ROLES) - given_roles:
            suffix = r"([._ ]?\d+|\..+)?" if "observation" in role or role == "action" else ""
            found[role] = [name for name in present if re.fullmatch(role + suffix, name, re.I)]
            found[role] = _by_number(found[role])
        ends = [name for name in present if re.fullmatch(_SOME_END, name, re.I)]
        if ends and not (found["terminated"] or found["truncated"]):
            raise InputError(
                f"say what {ends[0]} means: --columns terminated={ends[0]} if the task ended "
                f"there, or truncated={ends[0]} if only the time did."
            )
        for role in ("observation", "action"):
            if role not in given_roles and not found[role]:
                raise InputError(
                    f"say which columns hold the {role}, as in --columns {role}=a,b. "
                    f"It has {', '.join(present):.300}."
                )
        return found


def _matches(pattern: str, present: list[str]) -> list[str]:
    """Case matters only where a column has exactly this name. Commas may join several patterns."""
    if pattern in present:
        return [pattern]
    if "," in pattern:
        return [name for one in pattern.split(",") for name in _matches(one.strip(), present)]
    names = [name for name in present if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
    if not names:
        hint = _checks.did_you_mean(pattern, present) or f" It has {', '.join(present):.300}."
        raise InputError(f"there is no column {pattern!r}.{hint}")
    return _by_number(names)


def _by_number(names: list[str]) -> list[str]:
    """x_2 comes before x_10, however the file was sorted. Other names keep their order."""
    stems = [name.rstrip(string.digits) for name in names]
    places = {
        name: (stems.index(stem), int(name.removeprefix(stem) or 0))
        for name, stem in zip(names, stems, strict=True)
    }
    return sorted(names, key=places.__getitem__)
