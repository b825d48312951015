"""A stream of pickles in which each frame travels once, however many records show it.

A 4-frame state and its next state show eight frames, of which about one is new. Both ends keep
the recent frames by number, and the sender says which to forget. No message may be skipped.
"""

import io
import itertools
import operator
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

# Anything smaller is cheaper to send again than to look up.
_FRAME_BYTES = 512

Message = tuple[bytes, dict[int, bytes], list[int]]
"""The pickle, the frames that are new in it, and the numbers of those to forget after it."""


class FrameSender:
    """It remembers a frame until `memory` messages in a row have not shown it."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._known: dict[bytes, tuple[int, int]] = {}  # Its number, and its latest message.
        self._numbers = itertools.count()
        self._sent = 0
        self._new: dict[int, bytes] = {}

    def encode(self, value: object) -> Message:
        self._sent, self._new = self._sent + 1, {}
        file = io.BytesIO()
        _Pickler(file, self._layout).dump(value)
        oldest = self._sent - self._memory
        stale = [frame for frame, (_, seen) in self._known.items() if seen <= oldest]
        return file.getvalue(), self._new, [self._known.pop(frame)[0] for frame in stale]

    def _layout(self, item: np.ndarray | bytes) -> tuple[object, ...] | None:
        """(dtype, shape, frame numbers), or None for what is pickled as it is."""
        if isinstance(item, bytes):
            return (None, None, [self._number(item)]) if len(item) >= _FRAME_BYTES else None
        if item.nbytes < _FRAME_BYTES or item.dtype.kind not in "biuf":
            return None
        frames = item if item.nbytes >= _FRAME_BYTES * len(item) else [item]
        return item.dtype.str, item.shape, [self._number(frame.tobytes()) for frame in frames]

    def _number(self, frame: bytes) -> int:
        if frame in self._known:
            number = self._known[frame][0]
        else:
            self._new[number := next(self._numbers)] = frame
        self._known[frame] = number, self._sent
        return number


class FrameReceiver:
    def __init__(self) -> None:
        self._frames: dict[int, bytes] = {}

    def decode(self, message: Message) -> Any:
        data, new, stale = message
        self._frames |= new
        value = _Unpickler(data, self._frames).load()
        for number in stale:
            del self._frames[number]
        return value


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, layout: Callable[[np.ndarray | bytes], object]) -> None:
        super().__init__(file, protocol=5)
        self._layout = layout
        self._layouts: dict[int, tuple[object, object]] = {}

    def persistent_id(self, item: object) -> object:
        if type(item) is not np.ndarray and type(item) is not bytes:
            return None
        if id(item) not in self._layouts:  # The item is kept, so that no other gets its id.
            self._layouts[id(item)] = item, self._layout(item)
        return self._layouts[id(item)][1]

    def reducer_override(self, item: object) -> Any:
        """A class from the script, such as a named tuple, is here a copy that pickle refuses."""
        if isinstance(item, type) and item.__module__ == "__main__":
            return _from_the_script, (item.__qualname__,)
        return NotImplemented


def _from_the_script(name: str) -> object:
    return operator.attrgetter(name)(sys.modules["__main__"])


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, frames: dict[int, bytes]) -> None:
        super().__init__(io.BytesIO(data))
        self._frames = frames
        self._arrays: dict[int, tuple[object, np.ndarray]] = {}

    def persistent_load(self, layout: Any) -> np.ndarray | bytes:
        dtype, shape, numbers = layout
        if dtype is None:
            return self._frames[numbers[0]]
        if id(layout) not in self._arrays:  # One record's next state is another's state.
            data = bytearray().join(map(self._frames.__getitem__, numbers))
            self._arrays[id(layout)] = layout, np.frombuffer(data, dtype).reshape(shape)
        return self._arrays[id(layout)][1]
