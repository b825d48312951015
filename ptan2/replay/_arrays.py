"""Records stored by column, so that a batch is a few array lookups."""

from typing import Any

import numpy as np
import torch

from ptan2._data._columns import Block, record_from_row
from ptan2._data._protocols import State
from ptan2._data._state import pack, record_type, unpack
from ptan2._util import _checks, _nest
from ptan2._util._memory import check_fits
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast, row_of
from ptan2.replay._storage import Storage


class Column:
    """One leaf of every record. `check` may refuse a value; `write` then cannot fail."""

    def __init__(self, name: str, example: object) -> None:
        array = _as_array(example)
        self.name, self.shape, self.dtype = name, array.shape, array.dtype
        self.values = np.empty(0)
        # Further numbers of the example's own type fit as they are, with no array made of them.
        plain = isinstance(example, float | np.number) and not self.dtype.hasobject
        self._scalar_type = type(example) if plain else None

    def example(self) -> object:
        """A value from which this column can be made again."""
        return None if self.dtype.hasobject else np.zeros(self.shape, self.dtype)

    def bytes_per_record(self) -> float:
        return float(np.prod(self.shape) * self.dtype.itemsize)

    def allocate(self, capacity: int) -> None:
        # The system commits zeroed pages only when they are first written.
        self.values = np.zeros((capacity, *self.shape), self.dtype)

    def check(self, value: Any) -> Any:
        if type(value) is self._scalar_type:
            return value
        if self.dtype.hasobject:
            return _nest.snapshot(value)
        array = value if type(value) is np.ndarray else _as_array(value)
        if array.shape != self.shape:
            raise self._refusal(f"shape {array.shape}", self.shape)
        if array.dtype == self.dtype:
            return array
        if not array.dtype.hasobject:
            if self._widens():
                return array
            with np.errstate(over="ignore", invalid="ignore"):
                cast = array.astype(self.dtype)
            if self.dtype.kind == "f" or np.array_equal(cast, array):
                return cast
        raise self._refusal(f"dtype {array.dtype}", self.dtype)

    def _refusal(self, theirs: str, ours: object) -> InputError:
        return InputError(f"This record's {self.name} has {theirs}, but the buffer holds {ours}.")

    def _widens(self) -> bool:
        """Whether it may change its dtype for a value. Images would take many times the memory."""
        return self.dtype != np.uint8 or len(self.shape) < 2

    def write(self, slot: int, value: Any, overwrite: bool) -> None:
        if type(value) is np.ndarray and value.dtype != self.dtype and not self.dtype.hasobject:
            self._widen(value.dtype)
        self.values[slot] = value

    def takes_rows(self, rows: object) -> bool:
        """Whether `write_rows` gives what `check` and `write` would for each of these."""
        if type(rows) is not np.ndarray or rows.shape[1:] != self.shape or self.dtype.hasobject:
            return False
        return rows.dtype == self.dtype or (rows.dtype.kind in "biuf" and self._widens())

    def write_rows(self, slot: int, rows: np.ndarray) -> None:
        if rows.dtype != self.dtype:
            self._widen(rows.dtype)
        self.values[slot : slot + len(rows)] = rows

    def _widen(self, dtype: np.dtype[np.generic]) -> None:
        """A first reward of 0 must not make a later 0.5 into 0."""
        self.dtype = np.promote_types(self.dtype, dtype)
        self.values = self.values.astype(self.dtype, copy=False)

    def read(self, slots: np.ndarray) -> np.ndarray | list[Any]:
        values = self.values.take(slots, 0)
        return list(values) if self.dtype.hasobject else values


class ArrayStorage(Storage):
    """Keeps `ExperienceFirstLast` records as arrays, each observation in its own dtype.

    The first record fixes the shapes. A column widens its dtype when a later value needs that,
    except for uint8 images.
    """

    def __init__(self) -> None:
        self._size = 0
        self._kind: type = object
        self._layout: dict[str, Any] = {}  # For each field, a nest of columns.
        self._columns: list[Column] = []
        self._ended = np.zeros(0, bool)

    def __len__(self) -> int:
        return self._size

    def append(self, record: ExperienceFirstLast) -> None:
        self._write(self._size, record)
        self._size += 1

    def __setitem__(self, slot: int, record: ExperienceFirstLast) -> None:
        self._write(range(self._size)[slot], record)

    def __getitem__(self, slot: int) -> ExperienceFirstLast:
        slot = range(self._size)[slot]
        row = _nest.map_leaves(lambda column: column[0], self.gather(np.array([slot])))
        return record_from_row(self._kind, row, self._ended[slot])

    def gather(self, slots: np.ndarray) -> dict[str, Any]:
        return {
            name: nest.read(slots)
            if isinstance(nest, Column)
            else _nest.map_leaves(lambda column: column.read(slots), nest)
            for name, nest in self._layout.items()
        }

    def _write(self, slot: int, record: ExperienceFirstLast) -> None:
        row = row_of(record)
        if not self._layout:
            self._lay_out(type(record), row)
        elif type(record) is not self._kind:
            raise InputError(
                f"The buffer holds {self._kind.__name__}, not {type(record).__name__}."
            )
        checked: list[Any] = []
        for name, nest in self._layout.items():
            if isinstance(nest, Column):
                checked.append(nest.check(row[name]))
            else:
                _nest.map_leaves(lambda c, value: checked.append(c.check(value)), nest, row[name])
        overwrite = slot < self._size
        for column, value in zip(self._columns, checked, strict=True):
            column.write(slot, value, overwrite)
        self._ended[slot] = record.last_state is None

    def _write_block(self, slot: int, block: Block) -> bool:
        """Write it from `slot` on. False, with nothing written, if it must go record by record."""
        if block.kind is not self._kind:
            return False
        leaves: list[Any] = []
        for name, nest in self._layout.items():
            if isinstance(nest, Column):
                leaves.append(block.columns[name])
            else:
                _nest.map_leaves(lambda _, rows: leaves.append(rows), nest, block.columns[name])
        if not all(map(Column.takes_rows, self._columns, leaves)):
            return False
        for column, rows in zip(self._columns, leaves, strict=True):
            column.write_rows(slot, rows)
        stop = slot + len(block)
        self._ended[slot:stop] = block.ended
        self._size = max(self._size, stop)
        return True

    def _lay_out(self, kind: type, row: dict[str, Any]) -> None:
        layout = {
            name: _nest.map_leaves(lambda leaf, name=name: self._column(name, leaf), nest)
            for name, nest in row.items()
        }
        columns = _nest.leaves(layout)
        check_fits(self.capacity, sum(column.bytes_per_record() for column in columns))
        for column in columns:
            column.allocate(self.capacity)
        self._ended = np.zeros(self.capacity, bool)
        self._kind, self._layout, self._columns = kind, layout, columns

    def _column(self, name: str, example: object) -> Column:
        return Column(name, example)

    def state_dict(self) -> State:
        return {
            "record": self._kind.__qualname__,
            "example": pack(_nest.map_leaves(lambda column: column.example(), self._layout)),
            "columns": pack([column.values[: self._size] for column in self._columns]),
            "ended": pack(self._ended[: self._size]),
        }

    def load_state_dict(self, state: State) -> None:
        example, ended = unpack(state["example"]), unpack(state["ended"])
        if self._layout and example:
            shapes = [np.shape(leaf) for leaf in _nest.leaves(example)]
            _checks.same("record shapes", shapes, [column.shape for column in self._columns])
        if example:
            self._lay_out(record_type(state["record"]), example)
            self._ended[: len(ended)] = ended
            for column, saved in zip(
                self._columns, unpack(state["columns"], copy=False), strict=True
            ):
                column.values[: len(ended)] = saved
        self._size = len(ended)


def _as_array(value: object) -> np.ndarray:
    """Numbers as an array. Anything else is marked by an array of dtype object."""
    if isinstance(value, str | bytes):
        return np.array(None)
    if isinstance(value, torch.Tensor):
        return value.numpy(force=True)
    try:
        array = np.asarray(value)
    except ValueError:  # A ragged list.
        return np.array(None)
    return array if array.dtype.kind in "biuf" else np.array(None)
