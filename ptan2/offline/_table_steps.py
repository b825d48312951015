"""From the columns of a table to episodes, with the structure that an env's spaces have."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ptan2._util import _nest
from ptan2._util._gym_types import Space
from ptan2.errors import InputError
from ptan2.offline._arrays import episodes_in
from ptan2.offline._episode import FLAG, BadStep, Episode, fitted
from ptan2.offline._table import Table

_REWARD = spaces.Box(-np.inf, np.inf, (), np.float64)


def read_table(
    table: Table, observations: Space | None, actions: Space | None, time_limit: int | None
) -> Iterator[Episode]:
    """A row has what was seen, what was then done, and the reward that followed."""
    roles = {
        "observations": ("observation", observations),
        "actions": ("action", actions),
        "rewards": ("reward", _REWARD),
        "terminals": ("terminated", FLAG),
        "timeouts": ("truncated", FLAG),
        "next_observations": ("next_observation", observations),
    }
    fields = {
        field: _values(table, role, table.names(role), space)
        for field, (role, space) in roles.items()
        if table.names(role) or table.parts(role)
    }
    for field in ("rewards", "terminals", "timeouts"):
        fields.setdefault(field, np.zeros(table.size))

    # The rows of several machines may be mixed, so each episode's are brought together.
    episodes = table.episodes()
    order = episodes.argsort(kind="stable")
    fields = _nest.map_leaves(lambda column: column[order], fields)
    if table.names("episode"):
        is_last = np.diff(episodes[order], append=-1) != 0
        fields["timeouts"] = np.logical_or(fields["timeouts"], is_last & (fields["terminals"] == 0))
    return episodes_in(fields, table.size, None if fields["timeouts"].any() else time_limit)


def _values(table: Table, role: str, names: list[str], space: Space | None) -> Any:
    """A nest of arrays with a row for each step, which fits `space`."""
    if space is None and (parts := table.parts(role)):
        return {part[len(role) + 1 :]: table.numbers(table.names(part)) for part in parts}
    if isinstance(space, spaces.Dict):
        return {
            key: _values(table, f"{role}.{key}", _names_of_part(table, role, key, names), item)
            for key, item in space.items()
        }
    if isinstance(space, spaces.Tuple):
        items, left = [], names
        for place, item in enumerate(space):
            own = table.names(f"{role}.{place}") or left[: _width(item)]
            left = [name for name in left if name not in own]
            items.append(_values(table, f"{role}.{place}", own, item))
        if left:
            raise InputError(f"the env's {role} has no place for the column {left[-1]}.")
        return tuple(items)
    if space is None:
        return table.numbers(names)
    if len(names) != _width(space):
        raise InputError(
            f"the {role} has {_width(space)} of the env's numbers, but {len(names)} of the "
            f"table's columns: {', '.join(names) or 'none':.200}."
        )
    values = table.numbers(names).reshape(table.size, *space.shape or ())
    try:
        return fitted(role, values, space, table.size, bounded=role.startswith("action"))
    except BadStep as error:
        line = table.line_of(error.step)
        raise InputError(f"line {line} has {error.value} as its {role}{error.why}.") from None


def _names_of_part(table: Table, role: str, key: str, names: list[str]) -> list[str]:
    """Those that were given for it, or else those of `names` that are called after it."""
    part = f"{role}.{key}"
    called = rf"{re.escape(key)}([._ ]?\d+|\..+)?"
    own = table.names(part)
    for prefix in (re.escape(f"{role}."), r"(.+\.|next_)?"):
        own = own or [name for name in names if re.fullmatch(prefix + called, name)]
    if not (own or table.parts(part)):
        raise InputError(f"no column is called {key}. Name it, as in --columns {part}=a,b.")
    return own


def _width(space: Any) -> int:
    """How many columns it takes."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_width, space.values() if isinstance(space, spaces.Dict) else space))
    return math.prod(space.shape or ())
