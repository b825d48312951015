"""Many records as columns: the form in which they pass from a source to a buffer at once."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ptan2._data._state import make_record
from ptan2._util import _nest
from ptan2.errors import InputError
from ptan2.records import Columns, ExperienceFirstLast, ExperienceWithOneStep

# A source's records hold these as Python's floats.
_FLOATS = ("reward", "one_step_reward", "one_step_discount")


@dataclass(slots=True)
class Block:
    """Records of one class, in order.

    Attributes:
        columns: Laid out as `records.stack_records` returns them.
        ended: For each record, whether its `last_state` is None. The columns do not say that.
    """

    columns: Mapping[str, Any]
    ended: np.ndarray
    kind: type

    def __len__(self) -> int:
        return len(self.ended)

    def part(self, start: int, stop: int) -> "Block":
        """The records from `start` to `stop`, which share this block's memory."""
        rows = slice(start, stop)
        columns = {
            name: nest[rows]
            if type(nest) is np.ndarray
            else _nest.map_leaves(lambda leaf: leaf[rows], nest)
            for name, nest in self.columns.items()
        }
        return Block(columns, self.ended[rows], self.kind)

    def record(self, index: int) -> ExperienceFirstLast:
        """One record, with a copy of its values."""
        row = _nest.map_leaves(lambda leaf: _copy(leaf[index]), self.columns)
        for name in _FLOATS:
            if isinstance(row.get(name), np.float64):
                row[name] = float(row[name])
        return record_from_row(self.kind, row, self.ended[index])


class BlockIterator(Iterator[Any]):
    """An iterator of records that can also hand out many at once."""

    @abstractmethod
    def take(self, count: int) -> Iterator[ExperienceFirstLast | Block]:
        """Like `islice(self, count)`, except that a `Block` may stand for several records."""


def block_of(columns: Mapping[str, Any], ended: ArrayLike | None, kind: type | None) -> Block:
    """Check the arguments of a buffer's `extend`, and fill in those that are None."""
    if not isinstance(columns, Mapping):
        raise InputError(
            f"Expected a dict of columns, not a {type(columns).__name__}. "
            "For a list of records, pass records.stack_records(the list)."
        )
    if kind is None:
        kind = ExperienceWithOneStep if "one_step_reward" in columns else ExperienceFirstLast
    if not (isinstance(kind, type) and issubclass(kind, ExperienceFirstLast)):
        raise InputError(f"kind must be ExperienceFirstLast or a subclass of it, not {kind!r}.")
    names = {field.name for field in fields(kind)} - {"last_state", "priority"}
    if columns.keys() != names:
        raise InputError(
            f"{kind.__name__} records have the columns {sorted(names)}, not {list(columns)}. "
            "For records of another class, pass that as kind=."
        )
    counts = {name: set(map(_row_count, _nest.leaves(nest))) for name, nest in columns.items()}
    if ended is not None:
        counts["ended"] = {np.size(ended) if np.ndim(ended) == 1 else None}
    distinct = set().union(*counts.values())
    if len(distinct) != 1 or None in distinct:
        raise InputError(f"Each column needs one row for each record, but they have {counts}.")
    if ended is None and isinstance(columns, Columns) and len(columns.ended) in distinct:
        ended = columns.ended
    if ended is None:
        discounts = np.asarray(columns["discount"])
        # A sequence has a discount for each step, and its padding has 0.
        ended = (discounts <= 0).any(axis=tuple(range(1, discounts.ndim)))
    return Block(columns, np.asarray(ended, bool), kind)


def _copy(value: object) -> object:
    # A deep copy of a tensor's row would be a copy of the whole column.
    return value.clone() if isinstance(value, torch.Tensor) else _nest.snapshot(value)


def _row_count(leaf: Any) -> int | None:
    has_rows = isinstance(leaf, list) or getattr(leaf, "ndim", 0) > 0
    return len(leaf) if has_rows else None


def record_from_row(kind: type, row: dict[str, Any], ended: bool) -> ExperienceFirstLast:
    """Undo `records.row_of`. This changes `row`."""
    row["last_state"] = None if ended else row["next_state"]
    if not np.ndim(row["discount"]):  # A sequence has one for each step.
        if row["discount"] == -np.inf:
            row["next_state"] = None
        row["discount"] = float(row["discount"]) if np.isfinite(row["discount"]) else None
    record: ExperienceFirstLast = make_record(kind, row)
    return record


def join_columns(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """The rows of `first` and then those of `second`. Every leaf must be an array."""
    joined: dict[str, Any] = _nest.map_leaves(lambda *pair: np.concatenate(pair), first, second)
    return joined
