"""The file format: a zip of `state.json`, a tree, and `data.bin`, the bytes that it refers to.

There is no pickle in it, so reading one runs no code. Tensors and frames are streamed in the
order of the tree, so writing one needs no second copy of a buffer.
"""

import json
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import torch

from ptan2._data._state import pack, unpack
from ptan2._util._files import PathLike, check_version, replacing
from ptan2.errors import InputError

FORMAT_VERSION = 1

_FORMAT = "ptan2"
_CHUNK = 1 << 22


def write(path: PathLike, state: object) -> None:
    """Save `state`. If that fails, for a full disk or a kill, an older file stays whole."""
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        with archive.open("data.bin", "w", force_zip64=True) as data:
            tree = _Encoder(data).encode(state)
        header = {"format": _FORMAT, "version": FORMAT_VERSION, "state": tree}
        archive.writestr("state.json", json.dumps(header, separators=(",", ":")))


def read(path: PathLike) -> Any:
    """Load what `write` saved, with tensors on the CPU. Every byte is checked against a CRC."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    with path.open("rb") as file:
        start = file.read(38)
    if start and not (start.startswith(b"PK"[: len(start)]) and b"data.bin".startswith(start[30:])):
        raise InputError(f"{path} is not a ptan2 file.")
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("state.json"))
            if header["format"] != _FORMAT:
                raise InputError(f"{path} is not a ptan2 file.")
            check_version(path, header["version"], FORMAT_VERSION)
            with archive.open("data.bin") as data:
                return _Decoder(data, path.stat().st_size).decode(header["state"])
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        EOFError,
        OSError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise InputError(f"{path} is truncated or damaged ({error}).") from error


class _Encoder:
    """JSON's scalars and lists stand for themselves. All else is an object with a single tag."""

    def __init__(self, data: IO[bytes]) -> None:
        self._data = data
        self._tensors: dict[int, tuple[int, torch.Tensor]] = {}

    def encode(self, value: Any) -> object:
        kind = type(value)
        if kind in (type(None), bool, int, float, str):
            return value
        if kind is bytes:
            return {"bytes": self._data.write(value)}
        if kind is list and value and all(type(item) is bytes for item in value):
            for start in range(0, len(value), 256):
                self._data.write(b"".join(value[start : start + 256]))
            return {"byte_list": list(map(len, value))}
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is tuple:
            return {"tuple": [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        return {"packed": self.encode(pack(value))}

    def _tensor(self, tensor: torch.Tensor) -> dict[str, object]:
        if id(tensor) in self._tensors:
            return {"same_tensor": self._tensors[id(tensor)][0]}
        self._tensors[id(tensor)] = (len(self._tensors), tensor)
        if tensor.numel():
            self._data.write(_bytes_of(tensor.detach().cpu().contiguous()))
        return {"tensor": [str(tensor.dtype).removeprefix("torch."), list(tensor.shape)]}


class _Decoder:
    def __init__(self, data: IO[bytes], file_size: int) -> None:
        self._data, self._file_size = data, file_size
        self._tensors: list[torch.Tensor] = []

    def decode(self, node: object) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, body),) = node.items()
        match tag:
            case "bytes":
                return self._read(body)
            case "byte_list":
                return [self._read(size) for size in body]
            case "tuple":
                return tuple(self.decode(body))
            case "dict":
                return {self.decode(key): self.decode(item) for key, item in body}
            case "tensor":
                return self._tensor(*body)
            case "same_tensor":
                return self._tensors[body]
            case "packed":
                return unpack(self.decode(body))
        raise ValueError(f"unknown tag {tag!r}")

    def _tensor(self, dtype_name: str, shape: list[int]) -> torch.Tensor:
        dtype = vars(torch)[dtype_name]
        if not isinstance(dtype, torch.dtype) or math.prod(shape) > self._file_size:
            raise ValueError(f"impossible tensor of {dtype_name} {shape}")
        tensor = torch.empty(shape, dtype=dtype)
        if tensor.numel():
            target = _bytes_of(tensor)
            for start in range(0, len(target), _CHUNK):
                target[start : start + _CHUNK] = self._read(min(_CHUNK, len(target) - start))
        self._tensors.append(tensor)
        return tensor

    def _read(self, size: int) -> bytes:
        data = self._data.read(size)
        if len(data) != size:
            raise EOFError("its data ends early")
        return data


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8).numpy().data
