"""Finding the finished runs below some folders, and reading their scores."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ptan2._runs._folder import RESULT, read_config, reading_result
from ptan2._util._files import PathLike
from ptan2.errors import InputError

Which = Literal["last", "best"]


class Finished(NamedTuple):
    config: dict[str, Any]
    score: float
    which: Which
    """Whose score it is. Some folders have only the best policy's."""
    steps: float
    protocol: str


def find_runs(folders: Sequence[PathLike]) -> list[Path]:
    """Each run once, even if it lies below several of the folders, or is linked twice."""
    seen: set[str] = set()
    return [run for folder in folders for run in _runs_below(Path(folder), seen)]


def _runs_below(top: Path, seen: set[str]) -> Iterator[Path]:
    if not top.is_dir():
        raise InputError(f"There is no folder {top}.")
    for folder, inner, files in os.walk(top, onerror=_warn_unread, followlinks=True):
        real = os.path.realpath(folder)
        inner[:] = [] if real in seen else sorted(name for name in inner if name[0] != ".")
        if real not in seen and ("config.json" in files or RESULT in files):
            yield Path(folder)
        seen.add(real)


def _warn_unread(error: OSError) -> None:
    warnings.warn(f"Any runs in {error.filename} are left out: {error.strerror}.", stacklevel=1)


def read_finished(folder: Path, which: Which) -> Finished | None:
    """None if the run has not finished. One that is damaged is an `InputError`."""
    config, path = read_config(folder), folder / RESULT
    if not path.is_file():
        return None
    with reading_result(folder) as result:
        if result["eval_mean"] is None:
            raise InputError(f"{folder} has no score, as its --eval-episodes was 0.")
        if result["last_eval_mean"] is None:
            which = "best"
        score = float(result["last_eval_mean" if which == "last" else "eval_mean"])
        steps = float(result["steps"])
        protocol = str(result["protocol"] or config["settings"].get("protocol") or "default")
    if not (math.isfinite(score) and math.isfinite(steps)):
        raise InputError(f"{path} has the score {score} after {steps:g} steps.")
    return Finished(config, score, which, steps, protocol)
