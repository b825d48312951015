"""A feedback folder's pairs of clips, and their labels. The chapter's README has the format."""

import contextlib
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from feedback.commands import command
from ptan2 import checkpoint
from ptan2.errors import InputError

__all__ = ["CHOICES", "Clips", "Label", "Labels", "held_out", "learnable", "read_versioned"]

FORMAT_VERSION = 1
_LOCK_SECONDS = 5.0
CHOICES = {"left": 1.0, "right": 0.0, "equal": 0.5, "skip": None}
"""For each answer, the probability that the left clip is the better."""


def held_out(pair: int) -> bool:
    """Every fifth pair tests the reward model, and is not learned from."""
    return pair % 5 == 4


def read_versioned(path: Path, maker: str) -> dict[str, Any]:
    if not path.exists():
        first = command(maker, path.parent)
        raise InputError(f"{path.parent} has no {path.name}. First run: {first}")
    saved = checkpoint.read(path)
    if not isinstance(saved, dict) or saved.pop("feedback_version", None) != FORMAT_VERSION:
        raise InputError(f"{path} is not in version {FORMAT_VERSION} of this chapter's format.")
    return saved


@dataclass
class Clips:
    """`states` and `actions` are [clips, steps, ...]."""

    env: str
    states: Tensor
    actions: Tensor

    @property
    def pairs(self) -> int:
        return len(self.states) // 2

    def save(self, folder: Path) -> None:
        checkpoint.write(folder / "clips.ptan2", {"feedback_version": FORMAT_VERSION, **vars(self)})

    @classmethod
    def load(cls, folder: Path) -> "Clips":
        return cls(**read_versioned(folder / "clips.ptan2", "01_record_clips.py"))


class Label(NamedTuple):
    pair: int
    choice: str
    labeller: str
    """person or scripted."""


def learnable(labels: list[Label]) -> list[Label]:
    return [one for one in labels if one.choice != "skip" and not held_out(one.pair)]


class Labels:
    """Each change is on disk when its method returns. Any thread or process may use it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "labels.sqlite"
        with self._transaction(create=True) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version not in (0, FORMAT_VERSION):
                raise InputError(f"{self._path} is in version {version}. Upgrade ptan2.")
            if not version:
                db.execute("CREATE TABLE IF NOT EXISTS labels (pair UNIQUE, choice, labeller)")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def all(self) -> list[Label]:
        """The oldest first."""
        with self._transaction() as db:
            rows = db.execute("SELECT pair, choice, labeller FROM labels ORDER BY rowid")
            return list(map(Label._make, rows))

    def add(self, *labels: Label) -> bool:
        """False if a pair had a label already, which then stays."""
        with self._transaction() as db:
            added = db.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?)", labels)
            return added.rowcount == len(labels)

    def undo(self, label: Label | None = None) -> bool:
        """Take back a person's latest label. If `label` is given, only if that is the latest.

        False if its pair still has a label then. So to take a label back twice is no fault.
        """
        latest = "rowid = (SELECT max(rowid) FROM labels WHERE labeller = 'person')"
        with self._transaction() as db:
            if label is None:
                db.execute(f"DELETE FROM labels WHERE {latest}")
                return True
            db.execute(f"DELETE FROM labels WHERE {latest} AND pair = ? AND choice = ?", label[:2])
            return not db.execute("SELECT 1 FROM labels WHERE pair = ?", [label.pair]).fetchall()

    @contextlib.contextmanager
    def _transaction(self, create: bool = False) -> Iterator[sqlite3.Connection]:
        if not (create or self._path.exists()):  # SQLite would put an empty file in its place.
            raise InputError(f"{self._path} has been moved or deleted.")
        try:
            with contextlib.closing(sqlite3.connect(self._path, _LOCK_SECONDS)) as db, db:
                db.execute("PRAGMA synchronous = EXTRA")
                yield db
        except sqlite3.Error as error:
            locked = getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"
            advice = " Close the program that has it open, and retry." if locked else ""
            raise InputError(f"Cannot use {self._path}: {error}.{advice}") from error
