"""Keeping a run folder from running code that came with it."""

import importlib.machinery
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ptan2.errors import InputError

# An argument such as "module.Class" or "module:Class", which some envs import.
_IMPORTABLE = re.compile(r"\w+(\.\w+)*[.:][\w.]+")


def refuse_code_in(folder: Path, env_id: str, *wrappers: str, env_kwargs: object = None) -> None:
    """Raise an `InputError` if making a saved env could run a file that is inside `folder`.

    A saved `module:Id` or `module:Class` may name your own code, but never code that came with the
    run folder. Some envs import or unpickle what their arguments name, so no string in
    `env_kwargs` may name a module or a file there either.
    """
    folder = folder.resolve()
    refuse_imports(folder, "env", [env_id])
    refuse_imports(folder, "wrapper", wrappers)
    for text in strings_in(env_kwargs):
        if _IMPORTABLE.fullmatch(text):
            _refuse_import(folder, "env's argument", text)
        if os.path.exists(text) and folder in Path(text).resolve().parents:
            raise InputError(
                f"The env's argument {text!r} names a file inside the run folder, which the env "
                "might run. If you trust that file, move it out."
            )


def refuse_imports(folder: Path, kind: str, names: Iterable[str]) -> None:
    """Of the `names`, those with a colon are imported. `kind` says what they stand for."""
    for name in names:
        if ":" in name:
            _refuse_import(folder.resolve(), kind, name)


def _refuse_import(folder: Path, kind: str, name: str) -> None:
    parts = name.partition(":")[0].split(".")
    if "__main__" in parts[1:]:  # That of unittest, for one, runs the tests in the current folder.
        raise InputError(f"The {kind} {name!r} would start a program, so it is refused.")
    search = [*sys.path, os.getcwd()]
    for count, part in enumerate(parts, start=1):
        spec = importlib.machinery.PathFinder.find_spec(part, search)
        if spec is None:
            return
        # A module that the program has imported runs nothing new.
        is_new = ".".join(parts[:count]) not in sys.modules
        if is_new and spec.origin and folder in Path(spec.origin).resolve().parents:
            raise InputError(
                f"The {kind} {name!r} would run {spec.origin}, which is inside the run folder. "
                "If you trust that file, move it out."
            )
        # Not the spec's own list, which for a namespace package looks its parent up again.
        search = [str(Path(root or ".") / part) for root in search]


def strings_in(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, Mapping):
            waiting += value.values()
        elif isinstance(value, list | tuple | set):
            waiting += value


def refuse_code_in_options(folder: Path, options: Mapping[str, Any]) -> None:
    """The same for the keywords of `envs.make`, which gives any that it lacks to the env."""
    others = {key: value for key, value in options.items() if key not in ("env_id", "wrapper")}
    refuse_code_in(
        folder, options.get("env_id", ""), *options.get("wrapper", ()), env_kwargs=others
    )
