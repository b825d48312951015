"""A study file, and the runs that it stands for."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from ptan2._util._checks import did_you_mean
from ptan2._util._files import PathLike
from ptan2.errors import InputError
from ptan2.run import read_settings

MOST_RUNS = 100_000
LOGS = "logs"
_LONGEST_NAME = 60
_SET_BY_THE_SWEEP = ("out", "resume", "play", "dry_run")


@dataclass(frozen=True)
class Job:
    """One run of a study.

    Attributes:
        name: The name of its folder.
        script: What it runs, or None for `ptan2 train`.
        settings: Its flags, by the names that they have in Python.
        variant: The variant that it belongs to, if the study has any.
    """

    name: str
    script: Path | None
    settings: dict[str, Any]
    variant: str | None = None


@dataclass
class Study:
    """Settings for every run, and the ways in which runs differ.

    Attributes:
        settings: Named as flags are. `script` is the path of a script to run, if not `ptan2 train`.
        grid: A list of values for each setting to vary. Every combination is run.
        variants: Further settings under a name, for those that must change together. Each variant
            is run on the whole grid.
        notes: Anything. A sweep ignores it.
        folder: Where a script's path starts from. If it is not there, the current folder is tried.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    folder: Path = field(default_factory=Path)

    def jobs(self) -> list[Job]:
        """All of one seed come before any of the next, so that an early look is a fair one."""
        grid = _checked_grid(self.grid)
        variants = {name: _flat(f"variants.{name}", own) for name, own in self.variants.items()}
        count = max(len(variants), 1) * math.prod(map(len, grid.values()))
        if count > MOST_RUNS:
            raise InputError(f"This study has {count:,} runs. A sweep takes at most {MOST_RUNS:,}.")
        for name, own in variants.items():
            if both := sorted(own.keys() & grid.keys()):
                raise InputError(f"Both [grid] and the variant {name!r} set {both[0]}.")

        shared, jobs = _flat("the top level", self.settings), []
        names: list[str | None] = [*variants] if variants else [None]
        keys = sorted(grid, key=lambda key: (key != "seed", key))
        for values in product(*(grid[key] for key in keys)):
            point = dict(zip(keys, values, strict=True))
            for variant in names:
                settings = shared | point | ({} if variant is None else variants[variant])
                script = self._find_script(settings.pop("script", None))
                jobs.append(Job(_folder_name(variant, point), script, settings, variant))
        folders = Counter(job.name.casefold() for job in jobs)
        if LOGS in folders:
            raise InputError(f"No run can be called {LOGS}, which is the folder for their output.")
        ((name, times),) = folders.most_common(1)
        if times > 1:
            raise InputError(f"Two runs would share the folder {name}. Is a value listed twice?")
        return jobs

    def _find_script(self, script: Any) -> Path | None:
        if script is None:
            return None
        if not isinstance(script, str | Path):
            raise InputError(f"script must be a path in quotes, not {script!r}.")
        for path in (self.folder / script, Path(script)):
            if path.is_file():
                return path.resolve()
        raise InputError(f"There is no script {script}, in {self.folder} or the current folder.")


def read_study(path: PathLike) -> Study:
    """A TOML file with settings at the top, and the tables [grid], [variants.NAME] and [notes]."""
    settings = read_settings(path)
    tables = {name: settings.pop(name, {}) for name in ("grid", "variants", "notes")}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"In {path}, {name} must be a table, which starts with [{name}].")
    for name, value in settings.items():
        if isinstance(value, dict) and (hint := did_you_mean(name, tables, "[{}]")):
            raise InputError(f"{path} has a table [{name}].{hint}")
    return Study(settings, **tables, folder=Path(path).parent)


def _flat(where: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{where} must be a table of settings, not {table!r}.")
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    if len(settings) < len(table):
        raise InputError(f"In {where}, a setting is given twice, with _ and with -.")
    for key in settings:
        if key in _SET_BY_THE_SWEEP:
            raise InputError(f"Leave {key} out of {where}. A sweep looks after each run's folder.")
        if not key.isidentifier():
            raise InputError(f"In {where}, {key!r} is not the name of a setting.")
    return settings


def _checked_grid(table: Any) -> dict[str, list[Any]]:
    grid = _flat("[grid]", table)
    for key, values in grid.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"In [grid], {key} must be a list of values, not {values!r}.")
    return grid


def _folder_name(variant: str | None, point: dict[str, Any]) -> str:
    """Such as "CartPole-v1-dqn-lr=0.001-0". It depends on no other run, so a grid can grow."""
    words = [] if variant is None else [variant]
    plain = [key for key in ("env", "script", "agent") if key in point]
    words += [str(point[key]) for key in plain]
    for key in sorted(point.keys() - {*plain, "seed"}):
        value = point[key]
        words.append(f"{key}={value if isinstance(value, str) else json.dumps(value, default=str)}")
    name = "-".join(words)
    safe = re.sub(r"[^\w+=., -]+", "_", name).strip(". ").lstrip("-")[:_LONGEST_NAME]
    if safe != name:  # Two names may have become one.
        safe += "_" + hashlib.sha256(name.encode()).hexdigest()[:6]
    seed = [re.sub(r"\W", "_", str(point["seed"]))] if "seed" in point else []
    return "-".join([safe or "run", *seed])
