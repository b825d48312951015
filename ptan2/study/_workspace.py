"""A study's folder: which of its runs have finished, and how to go on with each of the others."""

import contextlib
import json
import shutil
import signal
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ptan2._runs._folder import CHECKPOINT, EVALUATIONS, LOCK, RESULT, read_config
from ptan2._runs._sources import changed_file, digest_of_file, sources_in
from ptan2._util._files import reading_json, write_json
from ptan2.errors import InputError
from ptan2.evaluate import POLICY_FILE
from ptan2.study._check import check, last_line
from ptan2.study._help import Help
from ptan2.study._plan import LOGS, Job
from ptan2.study._process import Command, flags_for

FORMAT_VERSION = 1
# A run that is under way may be given other values for these.
_FREE = ("device", "threads", "progress", "checkpoint_seconds", "track")
_TAIL_BYTES = 4096


class Workspace:
    """Each job has a folder here. In logs/, it has its output, and a record of what was asked."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"--out {path} is a file, not a folder.")
        if (path / "config.json").exists():
            raise InputError(f"{path} is one run's folder. Give a study a folder of its own.")
        self.path = path.resolve()
        self._help: dict[Path | None, Help] = {}

    def folder(self, job: Job) -> Path:
        return self.path / job.name

    def log(self, job: Job) -> Path:
        return self.path / LOGS / f"{job.name}.log"

    def is_finished(self, job: Job) -> bool:
        """It is an `InputError` if the job's folder holds a run that had other settings."""
        folder, asked = self.folder(job), self._read_record(job)
        has_result = (folder / RESULT).exists()
        is_saved = has_result or (folder / CHECKPOINT).exists()
        if not (is_saved or (asked and asked["finished"] and folder.exists())):
            return False  # It has saved nothing, so it starts again with any settings.
        if edited := self._edited_file(job, asked):
            raise InputError(
                f"{edited} has changed since {folder} was run. Choose another --out, or delete "
                "that folder."
            )
        if asked is None:
            return has_result
        old, new = asked["settings"], self._comparable(job)
        changed = {key for key in {*old, *new} - {*_FREE} if old.get(key) != new.get(key)}
        if "steps" in changed and _is_larger(new.get("steps"), old.get("steps")):
            changed.remove("steps")
        if changed:
            key = min(changed)
            raise InputError(
                f"{folder} was run with {key} = {old.get(key)!r}, and the study now has "
                f"{new.get(key)!r}. Choose another --out, or delete that folder."
            )
        lost_its_result = (folder / EVALUATIONS).exists() and not has_result
        return asked["finished"] and not lost_its_result and old.get("steps") == new.get("steps")

    def _edited_file(self, job: Job, asked: dict[str, Any] | None) -> Path | None:
        """The script, a file of settings, or any code or data that the run itself has noted."""
        for name, path in _files_of(job).items():
            if asked and asked["digests"].get(name) not in (None, digest_of_file(path)):
                return path
        with contextlib.suppress(InputError):  # Any script may be swept, and it may have no config.
            return changed_file(sources_in(read_config(self.folder(job))), self.folder(job))
        return None

    def check(self, jobs: Sequence[Job]) -> None:
        """Try each combination once, and each seed once. Call it before `begin`."""
        trials: dict[Path | None, dict[str, dict[str, Any]]] = defaultdict(dict)
        tried: set[str] = set()
        for job in jobs:
            settings = self._settings(job)
            combination = repr((job.script, settings | {"seed": None}))
            if {combination, repr(settings.get("seed"))} - tried:
                tried |= {combination, repr(settings.get("seed"))}
                trials[job.script][job.name] = settings
        for script, settings in trials.items():
            self._help[script] = check(script, settings)

    def begin(self, job: Job, stopping: threading.Event) -> Command:
        """The command that starts the job, or resumes it if it has a checkpoint."""
        folder, known = self.folder(job), self._help[job.script]
        _wait_until_free(folder, stopping)
        settings = self._settings(job)
        if known.of_ptan2:
            ours: dict[str, Any] = {"progress": False, "stop_early": False, "name": job.variant}
            ours = {k: v for k, v in ours.items() if v is not None and _flag(k, v) in known.flags}
            settings = ours | settings
        saved = any((folder / name).exists() for name in (CHECKPOINT, RESULT))
        if saved and known.of_ptan2 and "--resume" in known.flags:
            # Without --minutes again, --steps would lift that budget.
            again = (*_FREE, "steps", "minutes")
            flags = flags_for({"resume": folder} | {k: settings[k] for k in again if k in settings})
        else:
            if known.of_ptan2 and folder.exists():
                _make_way(folder, self._read_record(job), saved)
            flags = flags_for({**settings, "out": folder})
        self._write_record(job, finished=False)
        threads = settings.get("threads", 1)
        any_gpu = settings.get("device", "auto") in ("auto", "cuda")
        words = known.respell(flags)
        return Command(job.script, words, self.log(job), threads, Path.cwd(), any_gpu)

    def end(self, job: Job, status: int) -> str | None:
        """Note how the job's command ended, and return the cause if it failed."""
        if status == 0:
            self._write_record(job, finished=True)
            return None
        if 128 < status < 128 + signal.NSIG:
            return f"It was stopped by signal {status - 128}."
        with self.log(job).open("rb") as log:
            log.seek(max(self.log(job).stat().st_size - _TAIL_BYTES, 0))
            return last_line(log.read().decode(errors="replace")) or f"It gave status {status}."

    def _settings(self, job: Job) -> dict[str, Any]:
        return {
            key: value.replace("{out}", str(self.path)) if isinstance(value, str) else value
            for key, value in job.settings.items()
        }

    def _comparable(self, job: Job) -> dict[str, Any]:
        """As JSON gives them back. The script goes by its name, since a checkout may move."""
        settings = job.settings | {"script": job.script and job.script.name}
        return dict(json.loads(json.dumps(settings, default=str)))

    def _write_record(self, job: Job, finished: bool) -> None:
        """The digests are those from when the job began."""
        earlier = self._read_record(job) if finished else None
        digests = {name: digest_of_file(path) for name, path in _files_of(job).items()}
        record = {
            "settings": self._comparable(job),
            "digests": digests if earlier is None else earlier["digests"],
            "finished": finished,
        }
        write_json(self.log(job).with_suffix(".json"), FORMAT_VERSION, record)

    def _read_record(self, job: Job) -> dict[str, Any] | None:
        path = self.log(job).with_suffix(".json")
        if not path.exists():
            return None
        with reading_json(path, FORMAT_VERSION, "Delete it to go on.") as record:
            return {
                "settings": dict(record["settings"]),
                "digests": dict(record.get("digests", {})),
                "finished": bool(record["finished"]),
            }


def _files_of(job: Job) -> dict[str, Path]:
    files = {"script": job.script, "config": job.settings.get("config")}
    return {name: Path(file) for name, file in files.items() if isinstance(file, str | Path)}


def _flag(name: str, value: Any) -> str:
    return flags_for({name: value})[0].partition("=")[0]


def _is_larger(new: Any, old: Any) -> bool:
    return isinstance(new, int | float) and isinstance(old, int | float) and new > old


def _wait_until_free(folder: Path, stopping: threading.Event) -> None:
    """A run of a sweep that was killed a moment ago may still be saving."""
    while (folder / LOCK).exists():
        with contextlib.suppress(Timeout), FileLock(folder / LOCK, timeout=1):
            return
        if stopping.is_set():
            raise InputError(f"Another process is still running in {folder}.")


def _make_way(folder: Path, record: dict[str, Any] | None, saved: bool) -> None:
    """For a run that starts again, as one must that was killed before its first checkpoint."""
    if record is None:
        if any(entry.name != LOCK for entry in folder.iterdir()):
            raise InputError(f"{folder} holds files that are not this study's. Move them away.")
    elif saved or record["finished"] or (folder / POLICY_FILE).exists():
        aside = folder.with_name(f".{folder.name}-without-checkpoint")
        shutil.rmtree(aside, ignore_errors=True)
        folder.rename(aside)
    else:
        shutil.rmtree(folder)
