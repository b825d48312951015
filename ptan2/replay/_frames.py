"""Storage for stacked frames, which keeps each frame once however many records show it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import lz4.block
import numpy as np

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks
from ptan2._util._memory import check_fits
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast
from ptan2.replay._arrays import ArrayStorage, Column
from ptan2.replay._frame_ids import FREE, FrameIds

# The size of a packed or compressed frame is judged from this many records. The first few mislead.
_RECORDS_TO_JUDGE = 500
# A frame's own header, and its place in the pool's dict and lists.
_BOOKKEEPING_BYTES = 150


class FrameStorage(ArrayStorage):
    """An `ArrayStorage` that reads any array of two or more dimensions as a stack of frames.

    A 4-frame state and its next state show eight frames, of which about one is new. Frames
    are recognised by content and a record holds only their ids, so records may come in any
    order from any number of envs, and sampling knows nothing of episodes. An observation
    of `bytes`, as `PatchEncoder.pack` makes, is one frame.

    Args:
        compress: Keep frames in LZ4, which is lossless and shrinks Atari's 4 to 25 times.
    """

    def __init__(self, compress: bool = False) -> None:
        super().__init__()
        self._pool = _FramePool(compress)

    @property
    def frame_count(self) -> int:
        """How many distinct frames are held."""
        return len(self._pool.ids)

    def append(self, record: ExperienceFirstLast) -> None:
        if len(self) == _RECORDS_TO_JUDGE and self._pool.ids:
            frame_bytes = (
                float(np.median(list(map(len, self._pool.ids.by_key)))) + _BOOKKEEPING_BYTES
            )
            columns = sum(column.values[:1].nbytes for column in self._columns)
            check_fits(self.capacity, columns + frame_bytes * min(self.frame_count / len(self), 1))
        super().append(record)

    def _column(self, name: str, example: object) -> Column:
        if isinstance(example, bytes):
            return _BytesColumn(name, example, self._pool)
        column = Column(name, example)
        stack = len(column.shape) >= 2 and all(column.shape)
        return _FrameColumn(name, example, self._pool) if stack else column

    def state_dict(self) -> State:
        return super().state_dict() | {"pool": self._pool.state_dict()}

    def load_state_dict(self, state: State) -> None:
        _checks.same("compress", state["pool"]["compress"], self._pool.compress)
        super().load_state_dict(state)
        self._pool.load_state_dict(state["pool"])


class _FramePool:
    """Distinct frames as bytes. Each is its own key, so a dict hashes and compares them."""

    def __init__(self, compress: bool) -> None:
        self.compress = compress
        self.ids = FrameIds()

    def acquire(self, frames: Iterable[bytes]) -> list[int]:
        return self.ids.acquire(map(lz4.block.compress, frames) if self.compress else frames)

    def read(self, ids: np.ndarray) -> Iterator[bytes]:
        frames = map(self.ids.keys.__getitem__, ids.ravel().tolist())
        return map(lz4.block.decompress, frames) if self.compress else frames

    def state_dict(self) -> State:
        return {
            "compress": self.compress,
            "frames": pack(self.ids.keys),
            "uses": pack(np.array(self.ids.uses, np.int64)),
        }

    def load_state_dict(self, state: State) -> None:
        self.ids = FrameIds(unpack(state["frames"]), unpack(state["uses"]).tolist())


class _FrameColumn(Column):
    """Its `values` are frame ids, [capacity, frames in a stack]."""

    def __init__(self, name: str, example: object, pool: _FramePool) -> None:
        super().__init__(name, example)
        self._pool = pool
        # A sequence of stacks has two axes of frames.
        self._frames = math.prod(self.shape[: 2 if len(self.shape) > 3 else 1])

    def bytes_per_record(self) -> float:
        """At best each record brings one new frame. What LZ4 will make of it is unknown."""
        new_frame = self.name == "state" and not self._pool.compress
        frame_bytes = super().bytes_per_record() / self._frames + _BOOKKEEPING_BYTES
        return 4 * self._frames + new_frame * frame_bytes

    def allocate(self, capacity: int) -> None:
        self.values = np.zeros((capacity, self._frames), np.int32)

    def _widens(self) -> bool:
        return False

    def write(self, slot: int, value: Any, overwrite: bool) -> None:
        ids = self._pool.acquire(self._split(value))
        if overwrite:
            self._pool.ids.release(self.values[slot].tolist())
        self.values[slot] = ids

    def _split(self, value: Any) -> list[bytes]:
        frames = value.astype(self.dtype, copy=False).reshape(self._frames, -1)
        return [frame.tobytes() for frame in frames]

    def read(self, slots: np.ndarray) -> np.ndarray | list[bytes]:
        data = bytearray().join(self._pool.read(self.values.take(slots, 0)))
        return np.frombuffer(data, self.dtype).reshape(len(slots), *self.shape)


class _BytesColumn(_FrameColumn):
    def example(self) -> bytes:
        return FREE

    def bytes_per_record(self) -> float:
        return 4

    def check(self, value: object) -> bytes:
        if not isinstance(value, bytes):
            raise InputError(f"This record's {self.name} is not bytes, which the buffer holds.")
        return value

    def _split(self, value: bytes) -> list[bytes]:
        return [value]

    def read(self, slots: np.ndarray) -> list[bytes]:
        return list(self._pool.read(self.values.take(slots, 0)))
