"""A run's folder: its lock, settings, logs and result. docs/formats.md describes them."""

import contextlib
import functools
import importlib.metadata
import math
import os
import platform
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import AcquireReturnProxy, FileLock, Timeout

from ptan2._data import _migrations
from ptan2._runs._logs import COLUMNS, EPISODES, EVALUATIONS, Row, Table, line_of, rewrite
from ptan2._util._files import Appender, PathLike, reading_json, waiting_for_room, write_json
from ptan2._util._version import __version__
from ptan2.errors import InputError

FORMAT_VERSION = 2
CHECKPOINT = "checkpoint.ptan2"
RESULT = "result.json"

_EVENTS = "events.out.tfevents.*"
LOCK = ".lock"
UNSAVED = ".unsaved"
"""A run's folder has this file until there is a checkpoint to go on from."""
_PACKAGES = ("torch", "numpy", "gymnasium", "ale-py", "pytorch-ignite")


def new_path(label: str, env: str) -> Path:
    """Make a folder under runs/ that no other run has, even one started in the same second."""
    stem = re.sub(r"[^\w+-]+", "_", f"{time.strftime('%Y%m%d-%H%M%S')}-{env}-{label}")[:100]
    path, tries = Path("runs", stem), 1
    while True:
        try:
            path.mkdir(parents=True)
            return path
        except FileExistsError:
            tries += 1
            path = Path("runs", f"{stem}-{tries}")


def refuse_if_used(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file, not a folder.")
    if is_unsaved(path):
        return
    if path.exists() and {entry.name for entry in path.iterdir()} - {LOCK, "config.json.partial"}:
        raise InputError(f"{path} is not empty. Choose another --out, or go on with --resume.")


def is_unsaved(path: Path) -> bool:
    """Whether its run stopped so early that nothing is lost by starting again."""
    return (path / UNSAVED).exists() and not (path / CHECKPOINT).exists()


def versions() -> dict[str, str]:
    """Those of Python, of ptan2, and of the packages that it learns with."""
    found = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return found | {"ptan2": __version__, "python": platform.python_version()}


def hold(path: Path) -> "AcquireReturnProxy[FileLock]":  # Not generic in filelock 3.
    """Make the folder, and keep other processes out of it. In a `with`, until the block ends."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is still running in {path}.") from None


class Folder:
    """Held by one process at a time. The system frees the lock however that process ends.

    As a checkpoint's part, it remembers where the logs ended. `rewind` cuts them back to
    that, since a resumed run will write the later rows again.
    """

    def __init__(self, path: Path, new: bool) -> None:
        self.path = path
        self._lock = hold(path).lock
        if new:
            refuse_if_used(path)  # Again, now that no other run can be starting here.
        self._logs = {name: Appender(path / name) for name in (EPISODES, EVALUATIONS)}
        self._last = dict.fromkeys(self._logs, -math.inf)  # The first number of each last row.
        self._saved: dict[str, Any] = {"rows": {}}

    def close(self) -> None:
        try:
            for log in self._logs.values():
                log.close()
        finally:
            self._lock.release()

    def write_config(self, script: str, settings: dict[str, Any], **more: Any) -> None:
        self.write_json(
            "config.json", {"script": script, "settings": settings, "versions": versions(), **more}
        )

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.path / name, FORMAT_VERSION, content)

    def log(self, name: str, *numbers: float) -> None:
        self._last[name] = float(numbers[0])
        self._logs[name].append(line_of(numbers).encode())

    def rewind(self, step: int) -> None:
        """`step` is the checkpoint's."""
        # Both are read before anything is changed, so that a refusal loses nothing.
        kept = {name: self._rows_to_keep(name, step) for name in self._logs}
        (self.path / RESULT).unlink(missing_ok=True)
        for events in self.path.glob(_EVENTS):
            if events.name not in self._saved:
                events.unlink()
            elif events.stat().st_size > self._saved[events.name]:
                os.truncate(events, self._saved[events.name])
        for name, (rows, added_columns) in kept.items():
            waiting_for_room(functools.partial(rewrite, self.path / name, rows, added_columns))
            self._last[name] = rows[-1].numbers[0] if rows else -math.inf

    def _rows_to_keep(self, name: str, step: int) -> tuple[list[Row], list[str]]:
        """Those that the checkpoint had seen, and the names of any columns that were added."""
        path, ending = self.path / name, self._saved["rows"].get(name)
        rows: list[Row] = []
        added_columns: list[str] = []
        if name in self._saved and path.exists() and path.stat().st_size:
            table = Table(path)
            last = ending["last"] if ending else table.last_within(self._saved[name], step)
            rows = table.rows_up_to(-math.inf if last is None else last)
            added_columns = table.added_columns
        for line in ending["unwritten"].splitlines() if ending else ():
            numbers = [float(cell) for cell in line.split(",")]
            if not rows or numbers[0] > rows[-1].numbers[0]:
                rows.append(Row(numbers, []))
        return rows, added_columns

    def state_dict(self) -> dict[str, Any]:
        """Each log's size, and under "rows" each CSV log's last row and those it still lacks."""
        rows = {}
        for name, log in self._logs.items():
            log.flush()
            last = self._last[name] if math.isfinite(self._last[name]) else None
            rows[name] = {"last": last, "unwritten": log.unwritten.decode()}
        paths = [path for pattern in (*self._logs, _EVENTS) for path in self.path.glob(pattern)]
        for path in paths:  # After a power cut they must be as long as we say.
            # On Windows, a spreadsheet locks the file that it shows.
            with contextlib.suppress(PermissionError), path.open("ab") as file:
                os.fsync(file.fileno())
        return {"rows": rows, **{path.name: path.stat().st_size for path in paths}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._saved = _migrations.folder_part(state)


def read_config(folder: PathLike) -> dict[str, Any]:
    """A run's config.json: its `script`, `settings` and `versions`."""
    path = Path(folder, "config.json")
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no config.json.")
    with reading_json(path, FORMAT_VERSION) as config:
        settings = config.get("settings")
    if not (
        isinstance(settings, dict) and isinstance(settings.get("env"), str) and "script" in config
    ):
        raise InputError(f"{path} is damaged: it lacks its script or settings.")
    return _migrations.run_config(config)


@contextlib.contextmanager
def reading_result(folder: Path) -> Iterator[dict[str, Any]]:
    """A run's result.json. Inside the block, a key that is missing or unfit counts as damage."""
    with reading_json(folder / RESULT, FORMAT_VERSION) as result:
        yield _migrations.run_result(result)


def read_episodes(folder: PathLike) -> dict[str, np.ndarray]:
    """The columns of a run's episodes.csv. The run may still be going."""
    return read_log(folder, EPISODES)


def read_log(folder: PathLike, log: str) -> dict[str, np.ndarray]:
    path = Path(folder, log)
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {log}.")
    names = COLUMNS[log]
    rows = [row.numbers for row in Table(path).rows()]
    return dict(zip(names, np.array(rows).reshape(-1, len(names)).T, strict=True))
