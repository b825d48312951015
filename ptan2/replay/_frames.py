"""Storage for stacked frames, which keeps each frame once however many records show it."""

import math
from collections.abc import Iterator
from typing import Any

import lz4.block
import numpy as np

from ptan2._data._state import pack, unpack
from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.replay._arrays import ArrayStorage, Column
from ptan2.replay._memory import check_fits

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

    def append(self, record: Any) -> None:
        if len(self) == _RECORDS_TO_JUDGE and self._pool.ids:
            frame_bytes = float(np.median(list(map(len, self._pool.ids)))) + _BOOKKEEPING_BYTES
            columns = sum(column.values[:1].nbytes for column in self._columns)
            check_fits(self.capacity, columns + frame_bytes * min(self.frame_count / len(self), 1))
        super().append(record)

    def _column(self, name: str, example: Any) -> Column:
        if isinstance(example, bytes):
            return _BytesColumn(name, example, self._pool)
        column = Column(name, example)
        stack = len(column.shape) >= 2 and all(column.shape)
        return _FrameColumn(name, example, self._pool) if stack else column

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"pool": self._pool.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        _checks.same("compress", state["pool"]["compress"], self._pool.compress)
        super().load_state_dict(state)
        self._pool.load_state_dict(state["pool"])


class _FramePool:
    """Distinct frames as bytes, with a count of their uses. A dict hashes and compares them."""

    FREE = b"-"

    def __init__(self, compress: bool) -> None:
        self.compress = compress
        self.ids: dict[bytes, int] = {}
        self._frames: list[bytes] = []
        self._uses: list[int] = []
        self._free: list[int] = []

    def acquire(self, data: bytes) -> int:
        if self.compress:
            data = lz4.block.compress(data)
        index = self.ids.get(data)
        if index is None:
            if not self._free:
                self._free.append(len(self._frames))
                self._frames.append(self.FREE)
                self._uses.append(0)
            index = self.ids[data] = self._free.pop()
            self._frames[index] = data
        self._uses[index] += 1
        return index

    def release(self, index: int) -> None:
        self._uses[index] -= 1
        if not self._uses[index]:
            del self.ids[self._frames[index]]
            self._frames[index] = self.FREE
            self._free.append(index)

    def read(self, ids: np.ndarray) -> Iterator[bytes]:
        frames = map(self._frames.__getitem__, ids.ravel().tolist())
        return map(lz4.block.decompress, frames) if self.compress else frames

    def state_dict(self) -> dict[str, Any]:
        return {
            "compress": self.compress,
            "frames": pack(self._frames),
            "uses": pack(np.array(self._uses, np.int64)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._frames, self._uses = unpack(state["frames"]), unpack(state["uses"]).tolist()
        self.ids = {frame: i for i, frame in enumerate(self._frames) if self._uses[i]}
        self._free = [i for i, uses in enumerate(self._uses) if not uses]


class _FrameColumn(Column):
    """Its `values` are frame ids, [capacity, frames in a stack]."""

    def __init__(self, name: str, example: Any, pool: _FramePool) -> None:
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
        ids = [self._pool.acquire(frame) for frame in self._split(value)]
        if overwrite:
            for index in self.values[slot].tolist():
                self._pool.release(index)
        self.values[slot] = ids

    def _split(self, value: Any) -> list[bytes]:
        frames = value.astype(self.dtype, copy=False).reshape(self._frames, -1)
        return [frame.tobytes() for frame in frames]

    def read(self, slots: np.ndarray) -> Any:
        data = bytearray().join(self._pool.read(self.values.take(slots, 0)))
        return np.frombuffer(data, self.dtype).reshape(len(slots), *self.shape)


class _BytesColumn(_FrameColumn):
    def example(self) -> bytes:
        return _FramePool.FREE

    def bytes_per_record(self) -> float:
        return 4

    def check(self, value: Any) -> bytes:
        if not isinstance(value, bytes):
            raise InputError(f"This record's {self.name} is not bytes, which the buffer holds.")
        return value

    def _split(self, value: bytes) -> list[bytes]:
        return [value]

    def read(self, slots: np.ndarray) -> list[bytes]:
        return list(self._pool.read(self.values.take(slots, 0)))
