"""Settings that come as values, from Python, TOML or JSON, checked against a config's fields.

Neither of pydantic's modes has a flag's rules. The strict one refuses 1e5 for a count, and the lax
one takes true or "2" for a number.
"""

import dataclasses
import json
import os
import sys
import tomllib
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import torch

from ptan2._util._checks import did_you_mean
from ptan2._util._files import PathLike, read_text
from ptan2.errors import InputError
from ptan2.run._built_in import has_built_in
from ptan2.run._config import ScriptConfig, names_in

_FILE_BYTES = 2**20
# config.json holds a dict two levels down, and may have 32 in all.
_DICT_LEVELS = 16
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class _WrongType(Exception):
    pass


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
        raise InputError(f"{path} is not valid TOML: {error}") from None
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) in settings:
            raise InputError(f"{path} sets {name} twice.")
        settings[name] = value
    return settings


def checked(
    kind: type[ScriptConfig], settings: Mapping[str, Any], where: str = ""
) -> dict[str, Any]:
    """`settings` with their fields' own types. `where` is for messages, as in " in c.toml"."""
    hints, unused = get_type_hints(kind), names_in(kind, "unused")
    fields = [field.name for field in dataclasses.fields(kind) if field.init]
    found: dict[str, Any] = {}
    for key, value in settings.items():
        # As there is a flag --no-progress, there is a key no_progress.
        negated = key not in fields and hints.get(key.removeprefix("no_")) is bool
        name = key.removeprefix("no_") if negated else key
        if name in unused:
            raise InputError(f"This script has no use for {key}{where}.")
        if name not in fields:
            raise _unknown(key, value, [field for field in fields if field not in unused], where)
        if name in found:
            raise InputError(f"There is both {name} and no_{name}{where}.")
        if name == "wrapper" and has_built_in(kind, name):
            value = list(map(_name_of, value if isinstance(value, list | tuple) else [value]))
        value = converted(f"{key}{where}", value, hints[name])
        found[name] = not value if negated else value
    return found


def converted(label: str, value: Any, hint: Any) -> Any:
    """`value` as the type `hint`. A path may stand for text, and one item for a list of them."""
    try:
        return _convert(value, hint)
    except _WrongType as error:
        raise InputError(f"{label} must be {_describe(hint)}, not {value!r:.80}.{error}") from None


def _convert(value: Any, hint: Any) -> Any:
    origin, options = get_origin(hint) or hint, get_args(hint)
    value = value.item() if isinstance(value, np.generic) else value
    if origin in (UnionType, Union):
        return _convert_to_one_of(value, options)
    if origin in (tuple, list):
        return origin(_convert_items(value, options, fixed=origin is tuple and ... not in options))
    if origin is dict:
        return _convert_to_dict(value)
    if origin is str and isinstance(value, os.PathLike | torch.device):
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if origin in (int, float):
        if isinstance(value, bool) or not isinstance(value, Real):
            raise _WrongType
        if origin is int and not (isinstance(value, Integral) or float(value).is_integer()):
            raise _WrongType
        if origin is float and isinstance(value, int) and abs(value) > sys.float_info.max:
            raise _WrongType
        return origin(value)
    if not (
        origin is Any or (value in options if origin is Literal else isinstance(value, origin))
    ):
        raise _WrongType
    return value


def _convert_to_one_of(value: Any, options: tuple[Any, ...]) -> Any:
    if NoneType in options and (value is None or (isinstance(value, str) and value == "None")):
        return None  # TOML has no null, so the word stands for it, as it does in a flag.
    for option in options:
        try:
            return _convert(value, option)
        except _WrongType:
            continue
    raise _WrongType


def _convert_items(value: Any, options: tuple[Any, ...], fixed: bool) -> list[Any]:
    items = value if isinstance(value, list | tuple) else [value]
    if not options:
        return list(items)
    hints = options if fixed else options[:1] * len(items)
    if len(hints) != len(items):
        raise _WrongType
    return list(map(_convert, items, hints))


def _convert_to_dict(value: Any) -> dict[str, Any]:
    """As config.json will give it back, so that a resumed run has the very same values."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
        if not isinstance(value, Mapping):
            raise _WrongType
        plain: dict[str, Any] = json.loads(json.dumps(_plain(value, _DICT_LEVELS)))
    except json.JSONDecodeError as error:
        raise _WrongType(f" JSON has double quotes, and true, false and null. {error}.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise _WrongType(f" It is saved as JSON: {error}.") from None
    return plain


def _plain(value: Any, levels: int) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, Mapping | list | tuple):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if not levels:
        raise ValueError(f"it may have {_DICT_LEVELS} levels")
    if not isinstance(value, Mapping):
        return [_plain(item, levels - 1) for item in value]
    if not all(isinstance(key, str) for key in value):
        raise TypeError("its keys must be text")
    return {key: _plain(item, levels - 1) for key, item in value.items()}


def _describe(hint: Any) -> str:
    origin, options = get_origin(hint) or hint, get_args(hint)
    if origin in (UnionType, Union):
        return " or ".join(_describe(option) for option in options if option is not NoneType)
    if origin is Literal:
        return f"one of {', '.join(map(str, options))}"
    if origin in (tuple, list):
        return f"a list in which each item is {_describe(options[0])}" if options else "a list"
    if origin is dict:
        return 'names with values, such as {"size": 8}'
    return _WORDS.get(origin, str(hint))


def _name_of(wrapper: Any) -> Any:
    """A class as `module:Class`, by which a saved run finds it again."""
    if not isinstance(wrapper, type):
        return wrapper
    module, name = wrapper.__module__, wrapper.__qualname__
    if getattr(sys.modules.get(module), name, None) is not wrapper:
        raise InputError(
            f"The wrapper {name} cannot be imported by its name. Define it at the "
            "top of a module, or apply it in a function that makes the env."
        )
    return f"{module}:{name}"


def _unknown(key: str, value: Any, known: list[str], where: str) -> InputError:
    hint = did_you_mean(key.lower(), known) or " See --help."
    if where and isinstance(value, dict) and "env_kwargs" not in hint:
        hint = " Settings stand at the top of the file, and not under a [heading]."
    return InputError(f"There is no setting {key}{where}.{hint}")
