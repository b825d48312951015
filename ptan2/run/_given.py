"""The settings that a user gives, as flags, in a TOML file or as keywords, checked by a config."""

import dataclasses
import re
import tomllib
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_type_hints

from ptan2._util._checks import did_you_mean
from ptan2._util._files import PathLike, read_text
from ptan2._util._named import importable_name
from ptan2.errors import InputError
from ptan2.run._config import ScriptConfig, flag_of, names_in
from ptan2.run._values import Words, converted, from_words

_FILE_BYTES = 2**20
_REPEATABLE = ("wrapper", "eval_wrapper", "info_keys", "handlers", "columns")
_SWITCHES = (bool, bool | None)
_PATHS = ("out", "resume", "play", "video", "init_from", "dataset", "demos", "config")


def read_flags(args: Sequence[str]) -> dict[str, Words]:
    """Each flag's name, with the words that follow it. Words before any flag are the env.

    A parser would fill in the defaults, and these depend on which flags were given.
    """
    flags: dict[str, Words] = {}
    name = "env"
    for word in args:
        if re.match(r"--|-(?!inf$)[a-zA-Z]", word):
            flag, equals, value = word.partition("=")
            name = "help" if word == "-h" else flag.lstrip("-").replace("-", "_")
            earlier = flags.pop(name, Words())
            flags[name] = Words(earlier if name in _REPEATABLE else [])
            flags[name] += [value] if equals else []
        else:
            flags.setdefault(name, Words()).append(word)
    return flags


def read_settings(path: PathLike) -> dict[str, Any]:
    """A TOML file of at most 1 MB, with `_` for each `-` in its top-level keys."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file of settings called {path}.")
    if path.stat().st_size > _FILE_BYTES:
        raise InputError(f"{path} is no file of settings: it has over {_FILE_BYTES >> 20} MB.")
    try:
        table = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        hint = " Put a path in single quotes." if re.search(r"hex value|'\\'", str(error)) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) in settings:
            raise InputError(f"{path} sets {name} twice.")
        settings[name] = value
    return settings


def settings_in(path: str) -> dict[str, Any]:
    """Those of a --config file."""
    settings = read_settings(path)
    if not settings:
        warnings.warn(f"{path} holds no settings.", stacklevel=1)
    if "config" in settings:
        raise InputError(f"{path} cannot name another file of settings. Take config out of it.")
    return settings


def checked(
    kind: type[ScriptConfig], settings: Mapping[str, object], where: str = ""
) -> dict[str, Any]:
    """`settings` with their fields' own types. `where` is for messages, as in " in c.toml"."""
    hints, unused = get_type_hints(kind), names_in(kind, "unused")
    fields = [field.name for field in dataclasses.fields(kind) if field.init]
    found: dict[str, Any] = {}
    for key, value in settings.items():
        label = flag_of(key) if isinstance(value, Words) else f"{key}{where}"
        # As there is a flag --no-progress, there is a key no_progress.
        negated = key not in fields and hints.get(key.removeprefix("no_")) in _SWITCHES
        name = key.removeprefix("no_") if negated else key
        if name in unused:
            raise InputError(f"This script has no use for {label}.")
        if name not in fields:
            known = [field for field in fields if field not in unused]
            switches = [f"no_{field}" for field in known if hints[field] in _SWITCHES]
            raise _unknown(key, value, known + switches, where)
        if isinstance(value, Words):  # Of two flags, the later one holds.
            is_switch = hints[name] is bool or (hints[name] in _SWITCHES and (negated or not value))
            setting = _switch(label, value) if is_switch else from_words(label, value, hints[name])
        elif name in found:
            raise InputError(f"There is both {name} and no_{name}{where}.")
        elif name == "columns" and isinstance(value, Mapping):
            words = [f"{role}={one}" for role, names in value.items() for one in _listed(names)]
            setting = converted(label, words, hints[name])
        else:
            value = (
                _wrapper_names(value) if name in ("wrapper", "eval_wrapper") and value else value
            )
            setting = converted(label, value, hints[name])
        if name in _PATHS and isinstance(setting, str) and re.search(r"[\b\t\n\f\r]", setting):
            raise InputError(
                f"{label} is {setting!r}, in which a backslash has become a control character. In "
                "TOML, put a path in single quotes, or write it with /."
            )
        found[name] = not setting if negated else setting
    return found


def _switch(flag: str, words: Words) -> bool:
    if words:
        raise InputError(
            f"{flag} takes no value, but is followed by {words[0]}. "
            "An env goes first, or after --env."
        )
    return True


def _wrapper_names(value: object) -> list[object]:
    return list(map(_name_of, _listed(value)))


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) else [value]


def _name_of(wrapper: object) -> object:
    """A class as `module:Class`, by which a saved run finds it again."""
    if not isinstance(wrapper, type):
        return wrapper
    if (name := importable_name(wrapper)) is None:
        raise InputError(
            f"The wrapper {wrapper.__qualname__} cannot be imported by its name. Define it at the "
            "top of a module, or apply it in a function that makes the env."
        )
    return name


def _unknown(key: str, value: object, known: list[str], where: str) -> InputError:
    if isinstance(value, Words):
        # An abbreviation such as --dev is nearer to --env in its letters than to --device.
        meant = min((name for name in known if name.startswith(key)), key=len, default=key)
        hint = did_you_mean(flag_of(meant), map(flag_of, known))
        return InputError(f"There is no flag {flag_of(key)}.{hint or ' See --help.'}")
    hint = did_you_mean(key.lower(), known) or " See --help."
    if where and isinstance(value, dict) and "env_kwargs" not in hint:
        hint = " Settings stand at the top of the file, and not under a [heading]."
    return InputError(f"There is no setting {key}{where}.{hint}")
