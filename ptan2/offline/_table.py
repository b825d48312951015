"""A CSV table with a row for each step, as controllers and spreadsheets write them."""

import contextlib
import csv
import fnmatch
import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ptan2._util import _checks
from ptan2._util._files import read_text
from ptan2.errors import InputError

Columns = Mapping[str, str | Sequence[str]]
"""For each role, the names of its columns. A name may be a pattern, such as `sensor_*`."""

ROLES = (
    "observation", "action", "reward", "terminated", "truncated", "episode", "next_observation"
)  # fmt: skip

_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


class Table:
    """The cells of a file, and which columns play which role.

    Attributes:
        size: The number of rows, without the heading and any that are blank.
    """

    def __init__(self, path: Path, columns: Columns) -> None:
        pandas = _checks.import_extra("pandas", "A CSV dataset", "offline")
        self._text = read_text(path).lstrip("\ufeff")
        heading = self._text.partition("\n")[0]
        self._separator = max(",;\t", key=heading.count)
        with warnings.catch_warnings(action="error", category=pandas.errors.ParserWarning):
            try:
                frame = pandas.read_csv(
                    io.StringIO(self._text),
                    sep=self._separator,
                    index_col=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                )
            except pandas.errors.ParserWarning:
                raise InputError("line 2 has more cells than the heading has names.") from None
        self._frame = frame.rename(columns=str.strip).dropna(how="all")
        self.size = len(self._frame)
        self._names = self._roles(columns)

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
        reader = csv.reader(io.StringIO(self._text), delimiter=self._separator)
        with contextlib.suppress(csv.Error):
            list(islice(reader, int(self._frame.index[row]) + 1))
        return reader.line_num + 1

    def _column(self, name: str) -> np.ndarray:
        cells = self._frame[name]
        if cells.dtype.kind not in "biuf":
            to_numeric = _checks.import_extra("pandas", "A CSV dataset", "offline").to_numeric
            words = cells.astype(str).str.strip().str.lower()
            cells = to_numeric(words.replace(_TRUTH), errors="coerce")
        values: np.ndarray = cells.to_numpy()
        self._refuse_any(name, ~np.isfinite(values))
        return values.astype(int) if values.dtype == bool else values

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
        for role in ("observation", "action"):
            if role not in given_roles and not found[role]:
                raise InputError(
                    f"say which columns hold the {role}, as in --columns {role}=a,b. "
                    f"It has {', '.join(present):.300}."
                )
        return found


def _matches(pattern: str, present: list[Any]) -> Iterator[str]:
    """Case matters only where a column has exactly this name."""
    alike = [name for name in present if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
    names = [pattern] if pattern in present else alike
    if not names:
        hint = _checks.did_you_mean(pattern, present) or f" It has {', '.join(present):.300}."
        raise InputError(f"there is no column {pattern!r}.{hint}")
    yield from names
