"""The types of settings, and turning a flag's words or a value from Python, TOML or JSON into one.

tyro converts words, and pydantic validates values. What is here is the few further ways in which
people may write a setting.
"""

import contextlib
import dataclasses
import enum
import functools
import io
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_origin

import numpy as np
import torch
import tyro
from pydantic import AfterValidator, ConfigDict, JsonValue, TypeAdapter, ValidationError

from ptan2._util import _checks
from ptan2.errors import InputError


def _range(check: Callable[[str, Any], object]) -> AfterValidator:
    """The check that the library's parts make of such an argument. The context is its name."""
    return AfterValidator(lambda value, info: check(info.context, value))


Count = Annotated[int, _range(_checks.count)]
"""A whole number of at least 1."""
Whole = Annotated[int, _range(functools.partial(_checks.count, minimum=0))]
"""A whole number of at least 0."""
Fraction = Annotated[float, _range(_checks.fraction)]
"""A number from 0 to 1."""
Positive = Annotated[float, _range(_checks.positive)]
"""A finite number above 0."""
PositiveFraction = Annotated[Fraction, _range(_checks.positive)]
"""A number above 0, and at most 1."""
NonNegative = Annotated[float, _range(_checks.non_negative)]
"""A finite number of at least 0."""

# config.json holds a setting two levels down, and may have 32 in all.
_LEVELS = 16


class Words(list[str]):
    """What follows a flag on the command line."""


def from_words(flag: str, words: Words, hint: Any) -> object:
    """A flag's words as the type `hint`. A dict is written as JSON."""
    if get_origin(hint) is dict:
        if len(words) != 1:
            raise InputError(f"""{flag} takes one JSON object in quotes: '{{"size": 8}}'.""")
        return converted(flag, words[0], hint)
    holder = dataclasses.make_dataclass("Flag", [("value", hint)])
    args = [f"--value={words[0]}"] if len(words) == 1 else ["--value", *words]
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # tyro's own error takes a screen.
            return tyro.cli(holder, args=args, add_help=False).value
    except SystemExit:
        # "<class 'float'>" becomes "float", and "typing.Literal" becomes "Literal".
        kind = re.sub(r"<\w+ '(\w+)'>|\w+\.(?=\w)", r"\1", str(hint))
        raise InputError(f"{flag} takes {kind}, and not {' '.join(words)!r:.80}.") from None


def converted(label: str, value: object, hint: Any) -> Any:
    """`value` as the type `hint`, just as config.json will give it back to a resumed run."""
    if isinstance(value, str) and get_origin(hint) is dict:
        value = _from_json(label, value)
    if _checks.nested_over(_LEVELS, value):
        raise InputError(f"{label} may have at most {_LEVELS} levels.")
    errors = []
    for reading in _readings(_plain(value)):
        try:
            text = json.dumps(_adapter(JsonValue).validate_python([reading]))
            return _adapter(hint).validate_json(text, strict=True)[0]
        except ValidationError as error:
            errors.append(error)
    raise _refusal(label, value, errors[0])


def _readings(value: object) -> list[object]:
    """What a value may stand for, the likeliest first."""
    if isinstance(value, str) and value == "None":  # TOML has no null, so the word stands for it.
        return [None, value, [value]]
    if isinstance(value, float) and value.is_integer():  # People write 1e5 for a count.
        return [value, int(value), [value], [int(value)]]
    return [value, [value]]


def check_range(label: str, value: object, hint: object) -> None:
    """`hint` is a type such as `Count | None`."""
    try:
        _adapter(hint).validate_python([value], context=label)
    except ValidationError as error:
        raise _refusal(label, value, error) from None


@functools.cache
def _adapter(hint: Any) -> TypeAdapter[list[Any]]:
    """For a list of such values, since pydantic takes no options for a lone dataclass."""
    return TypeAdapter(list[hint], config=ConfigDict(arbitrary_types_allowed=True))


def _refusal(label: str, value: object, error: ValidationError) -> InputError:
    first = error.errors()[0]
    if isinstance(ours := first.get("ctx", {}).get("error"), InputError):
        return ours
    reason = first["msg"]
    return InputError(f"{label} cannot be {value!r:.80}. {reason[0].upper()}{reason[1:]}.")


def _from_json(label: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{label} cannot be {text:.80}. JSON has double quotes, and true, false and null, "
            f"""as in '{{"size": 8}}'. {error}."""
        ) from None


def _plain(value: object) -> object:
    """With Python's own numbers, text and lists in place of those that stand for them."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, torch.device):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value
