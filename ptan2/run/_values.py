"""The types of settings, and turning a flag's words or a value from Python, TOML or JSON into one.

pydantic validates them all. What is here is the few ways in which people may write a setting.
"""

import functools
import json
import os
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
import torch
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


def converted(label: str, value: object, hint: object) -> Any:
    """`value` as the type `hint`, just as config.json will give it back to a resumed run.

    One item may stand for a list of them, a path for text, 1e5 for a whole number, and JSON for a
    dict. TOML has no null, so the word None stands for it, as it does in a flag.
    """
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kinds = {get_origin(option) or option for option in options}
    is_list, is_flag = bool(kinds & {tuple, list}), isinstance(value, Words)
    if isinstance(value, Words):
        if len(value) != 1 and not is_list:
            need = "one JSON object in quotes" if dict in kinds else "one value"
            raise InputError(f"{label} takes {need}, not {len(value)}: {' '.join(value):.80}")
        value = value[0] if len(value) == 1 else value
    if isinstance(value, str) and value == "None" and NoneType in kinds:
        return None
    if isinstance(value, str) and dict in kinds:
        value = _from_json(label, value)
    if _checks.nested_over(_LEVELS, value):
        raise InputError(f"{label} may have at most {_LEVELS} levels.")
    plain = _plain(value)
    if is_list and not isinstance(plain, list | None):
        plain = [plain]
    if isinstance(plain, float) and plain.is_integer() and float not in kinds:
        plain = int(plain)
    try:
        text = json.dumps(_adapter(JsonValue).validate_python(plain))
        return _adapter(hint).validate_json(text, strict=not is_flag)
    except ValidationError as error:
        raise _refusal(label, value, error) from None


def check_range(label: str, value: object, hint: object) -> None:
    """`hint` is a type such as `Count | None`."""
    try:
        _adapter(hint).validate_python(value, context=label)
    except ValidationError as error:
        raise _refusal(label, value, error) from None


@functools.cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True))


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
    if isinstance(value, torch.device):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value
