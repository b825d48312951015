"""From a command line to a config, and from a user's mistake to one line of text."""

import contextlib
import dataclasses
import functools
import io
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_type_hints

import torch
import tyro

from ptan2._util._checks import did_you_mean
from ptan2.envs._modules import import_if_here
from ptan2.errors import DivergedError, InputError, WorkerError
from ptan2.run._built_in import has_built_in
from ptan2.run._config import ScriptConfig, names_in
from ptan2.run._precedence import Config, resolve
from ptan2.run._values import converted

# Flags that decide what the others' defaults are, or which env and agent are meant.
_DECIDING = "env agent resume play init-from config preset protocol minutes steps"


def parse(kind: type[Config], args: Sequence[str], script: str, description: str | None) -> Config:
    if not _has_positional_fields(kind):
        args = with_env_flag(args)
    _refuse_unknown_flags(kind, args)
    unused = names_in(kind, "unused")
    if has_built_in(kind, "masks") and not getattr(kind, "handles_masks", False):
        unused.add("masks")
    if flags := [f"--{name.replace('_', '-')}" for name in sorted(unused)]:
        description = "\n  ".join([f"{description or ''}\nThis script has no use for:", *flags])
    given, args = take_env_flags(kind, args)
    apply_flags = functools.partial(_run_tyro, kind, args, script, description)
    return resolve(kind, script, given, deciding_flags(args), apply_flags)


def with_env_flag(args: Sequence[str]) -> Sequence[str]:
    """A first word that is no flag is the env."""
    return ["--env", *args] if args and not args[0].startswith("-") else args


def deciding_flags(args: Sequence[str]) -> dict[str, Any]:
    """The flags that must be known before the rest can be parsed. Their values are still text."""
    found: dict[str, Any] = {}
    for flag in _DECIDING.split():
        name = flag.replace("-", "_")
        if value := _value_of(f"--{flag}", args) or _value_of(f"--{name}", args):
            found[name] = None if value == "None" and name != "env" else value
    switches = {"--ram": True, "--no-ram": False, "--masks": True, "--no-masks": False}
    for word in args:
        if (switch := switches.get(word.replace("_", "-"))) is not None:
            found[word[2:].replace("_", "-").removeprefix("no-")] = switch
    return found


def take_env_flags(
    kind: type[ScriptConfig], args: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The values of --env-kwargs, and of every --wrapper and --info-keys, and the other words."""
    words: dict[str, list[str]] = {}
    rest: list[str] = []
    current = rest
    for word in args:
        flag, equals, value = word.partition("=")
        name = flag[2:].replace("-", "_") if flag.startswith("--") else None
        if name in ("env_kwargs", "wrapper", "info_keys") and has_built_in(kind, name):
            current = words.setdefault(name, [])
            current += [value] if equals else []
        else:
            current = rest if word.startswith("-") else current
            current.append(word)
    given: dict[str, Any] = {name: tuple(values) for name, values in words.items()}
    if "env_kwargs" in given:
        if len(given["env_kwargs"]) != 1:
            raise InputError("""--env-kwargs takes one JSON object in quotes: '{"size": 8}'.""")
        given["env_kwargs"] = converted("--env-kwargs", given["env_kwargs"][0], dict[str, Any])
    return given, rest


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Exit with one line for an error that is the user's to mend. Bugs keep their traceback.

    It also imports the module of `--env module:Id` if that is in the current folder.
    """
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows has no γ.
    old_format = warnings.formatwarning
    warnings.formatwarning = lambda message, *rest, **more: f"warning: {message}\n"
    try:
        import_if_here(_value_of("--env", sys.argv) or "")
        yield
    except (InputError, DivergedError, WorkerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None
    except (MemoryError, RuntimeError) as error:
        if not isinstance(
            error, MemoryError | torch.OutOfMemoryError
        ) and "allocate memory" not in str(error):
            raise
        print(
            "error: Out of memory. Lower --batch-size, --hidden or --replay-size.", file=sys.stderr
        )
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        warnings.formatwarning = old_format


def quote_path(path: Path) -> str:
    """A path as one word of a command that can be pasted into this system's shell."""
    text = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)
    if sys.platform == "win32":
        return text if re.fullmatch(r"[\w\\/.:-]+", text) else f'"{text}"'
    return shlex.quote(text)


def _has_positional_fields(kind: type[ScriptConfig]) -> bool:
    marker = get_args(tyro.conf.Positional[str])[1]
    hints = get_type_hints(kind, include_extras=True).values()
    return any(marker in getattr(hint, "__metadata__", ()) for hint in hints)


def _value_of(flag: str, args: Sequence[str]) -> str | None:
    found = None
    for word, following in pairwise([*args, "--"]):
        if word.startswith(f"{flag}="):
            found = word.partition("=")[2]
        elif word == flag:
            found = None if following.startswith("--") else following
    return found


def _refuse_unknown_flags(kind: type[ScriptConfig], args: Sequence[str]) -> None:
    flags, hints = ["--help"], get_type_hints(kind)
    for field in dataclasses.fields(kind):
        name = field.name.replace("_", "-")
        flags += [f"--{name}", *([f"--no-{name}"] if hints[field.name] is bool else [])]
    for flag in (arg.partition("=")[0] for arg in args if arg.startswith("--")):
        if flag[2:].replace("-", "_").removeprefix("no_") in names_in(kind, "unused"):
            raise InputError(f"This script has no use for {flag}.")
        if (dashed := flag.replace("_", "-")) not in flags:
            # An abbreviation such as --dev is nearer to --env in its letters than to --device.
            longer = [known for known in flags if known.startswith(dashed)]
            hint = did_you_mean(min(longer, key=len, default=dashed), flags)
            raise InputError(f"There is no flag {flag}.{hint or ' See --help.'}")


def _run_tyro(
    kind: type[Config], args: Sequence[str], script: str, description: str | None, default: Config
) -> Config:
    printed = io.StringIO()
    try:
        with contextlib.redirect_stderr(printed):
            config: Any = tyro.cli(
                kind, default=default, args=args, prog=script, description=description
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        # tyro draws a box around its message. Keep the words.
        text = re.sub(r"\x1b\[[\d;]*m|[\u2500-\u257f]|-{3,}", " ", printed.getvalue())
        words = " ".join(text.partition("For full helptext")[0].split())
        message = re.sub(r"^(.+) \1", r"\1", words)
        if message.startswith("Unrecognized") and "env" not in names_in(kind, "unused"):
            message += ". An env goes first, or after --env."
        raise InputError(message) from None
    return config  # type: ignore[no-any-return]
