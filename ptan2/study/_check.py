"""Trying a script's flags without training, so that a mistake shows before a study has begun.

All trials of one script share one process, since importing torch takes longer than a trial.
"""

import contextlib
import io
import json
import runpy
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ptan2._util._checks import did_you_mean
from ptan2.errors import InputError
from ptan2.study._help import Help
from ptan2.study._process import flags_for, limited_to

_SHOWN_AT_MOST = 5


def check(script: Path | None, settings: dict[str, dict[str, Any]]) -> Help:
    """Raise an `InputError` that names the runs which the script refuses, or return its help.

    `settings` has each run's, by its name. A script that has no --dry-run is held to its --help.
    """
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "answer.json")
        trials = {name: flags_for(own) for name, own in settings.items()}
        question = {"script": script and str(script), "trials": trials, "answer": str(answer)}
        done = subprocess.run(
            [sys.executable, "-P", "-c", f"from {__name__} import _answer; _answer()"],
            input=json.dumps(question).encode(),
            capture_output=True,
            env=limited_to(1),
        )
        if not answer.exists():
            cause = last_line(done.stderr.decode(errors="replace")) or f"status {done.returncode}"
            raise InputError(f"{script or 'ptan2 train'} stopped while it was checked: {cause}")
        found = json.loads(answer.read_bytes())
    if errors := found["errors"]:
        lines = [f"{name}: {error}" for name, error in errors.items()][:_SHOWN_AT_MOST]
        raise InputError("\n  ".join(["Nothing has been run, because of:", *lines]))
    return Help(found["help"])


def last_line(output: str) -> str:
    """Of a program that has failed, this is the one that names the cause."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return lines[-1].removeprefix("error: ")[:500] if lines else ""


def _answer() -> None:
    question = json.loads(sys.stdin.buffer.read())
    script, answer = question["script"], Path(question["answer"])
    if script:
        sys.path.insert(0, str(Path(script).parent))
    failed, help_text = _try(script, ["--help"])
    known, errors = Help(help_text), {}
    if failed or "--out" not in known.flags:
        cause = last_line(help_text) if failed else "Its --help has no --out."
        errors[script or "ptan2 train"] = cause
    for name, our_words in {} if errors else question["trials"].items():
        words = known.respell(our_words)
        if "--dry-run" in known.flags:
            unused_folder = str(answer.with_name("run"))
            failed, text = _try(script, [*words, "--out", unused_folder, "--dry-run"])
            if failed:
                errors[name] = last_line(text)
        elif error := _unknown_flag(words, sorted(known.flags)):
            errors[name] = error
        if len(errors) == _SHOWN_AT_MOST:
            break
    answer.write_text(json.dumps({"help": help_text, "errors": errors}))


def _try(script: str | None, words: Sequence[str]) -> tuple[bool, str]:
    """Whether it failed, and what it printed."""
    text = io.StringIO()
    try:
        with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
            if script:
                sys.argv = [script, *words]
                runpy.run_path(script, run_name="__main__")
            else:
                sys.argv = ["ptan2", "train", *words]
                runpy.run_module("ptan2", run_name="__main__")
    except SystemExit as stop:
        return bool(stop.code), text.getvalue() + (stop.code if isinstance(stop.code, str) else "")
    except Exception:
        return True, traceback.format_exc()
    return False, text.getvalue()


def _unknown_flag(words: Sequence[str], flags: Sequence[str]) -> str | None:
    for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
        if flag not in flags:
            return f"There is no flag {flag}.{did_you_mean(flag, flags)}"
    return None
