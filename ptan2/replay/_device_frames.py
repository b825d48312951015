"""Distinct frames in one tensor of a fixed size. The host keeps track of which is where."""

from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from ptan2.devices import to_tensors
from ptan2.replay._frame_ids import FrameIds

# A checkpoint then brings the frames to the host a piece at a time.
_PIECE_BYTES = 1 << 26
# torch cannot index these dtypes, of which a depth camera gives the first. It can move their bits.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

Frames = dict[bytes, np.ndarray]
"""Frames by their digests."""


def digests_of(stacks: np.ndarray, frames: Frames) -> list[bytes]:
    """The digest of each frame in `stacks`, [B, S, ...]. The frames are entered in `frames`."""
    rows = np.ascontiguousarray(stacks).reshape(len(stacks) * stacks.shape[1], -1)
    digests = list(map(_digest, rows))
    frames.update(zip(digests, rows, strict=True))
    return digests


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, for any dtype."""
    found = _as_signed(values).index_select(0, rows)
    return found if found.dtype is values.dtype else found.view(values.dtype)


def _as_signed(values: Tensor) -> Tensor:
    return values.view(_SIGNED[values.dtype]) if values.dtype in _SIGNED else values


def _digest(frame: Any) -> bytes:
    # A digest and not the frame itself, or the host would hold a second copy of the buffer.
    return xxhash.xxh3_128_digest(frame)


class DeviceFrames:
    """Room for `size` frames. One is recognised by its content, and kept while a record uses it.

    Attributes:
        values: The frames, [size, values in a frame]. A frame's id is its row.
        ids: Which frame is in which row, by its digest.
    """

    def __init__(self, size: int, width: int, dtype: torch.dtype, device: torch.device) -> None:
        self.values = torch.empty((size, width), dtype=dtype, device=device)
        self.ids = FrameIds()

    def shortage(self, frames: Frames) -> int:
        """How many more rows than there are it would take to keep these frames too."""
        return max(len(self.ids) + len(self._new_in(frames)) - len(self.values), 0)

    def _new_in(self, frames: Frames) -> list[bytes]:
        return [digest for digest in frames if digest not in self.ids.by_key]

    def store(self, frames: Frames) -> None:
        """Copy those that are new to the device. Each must then be acquired from `ids`."""
        if new := self._new_in(frames):
            device = self.values.device
            rows = to_tensors(np.array(list(map(self.ids.enter, new)), np.int64), device)
            values = to_tensors(np.stack([frames[digest] for digest in new]), device)
            _as_signed(self.values)[rows] = _as_signed(values)

    def pieces(self) -> list[Tensor]:
        """The rows that have been written, as views."""
        rows = max(_PIECE_BYTES // self.values[0].nbytes, 1)
        return list(self.values[: len(self.ids.keys)].split(rows))

    def load(self, pieces: list[Tensor], ids: np.ndarray) -> None:
        """Take saved `pieces` in place. `ids` lists each use of a frame."""
        digests: list[bytes] = []
        for piece in pieces:
            self.values[len(digests) : len(digests) + len(piece)].copy_(piece)
            digests += map(_digest, piece.numpy(force=True))
        self.ids = FrameIds(digests, np.bincount(ids, minlength=len(digests)).tolist())
