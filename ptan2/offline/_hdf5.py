"""Opening an HDF5 file that may have come from anywhere."""

from pathlib import Path
from types import ModuleType
from typing import Any

from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.offline._declared import MOST_COMPRESSION, require_held, size_of

# Episodes are sliced out of chunks, each of which should be unpacked only once.
_CHUNK_CACHE = 2**26
_MOST_MEMBERS = 10_000


def h5py() -> ModuleType:
    return _checks.import_extra("h5py", "An HDF5 dataset", "offline")


def open_hdf5(path: Path) -> Any:
    return h5py().File(path, "r", rdcc_nbytes=_CHUNK_CACHE)


def arrays_in(group: Any, name: str) -> Any:
    """A group's member as an array, not yet read, or as a dict of such.

    HDF5 can point at any other file on the machine, in three ways, and all are refused. So is a
    soft link, whose path could lead through one of them, and an array that is mostly unwritten.
    """
    sizes: list[int] = []
    file_size = group.file.id.get_filesize()
    arrays = _member(group, name, 0, sizes)
    require_held(name, sum(sizes), file_size)  # Many names may share one small array.
    return arrays


def _member(group: Any, name: str, depth: int, sizes: list[int]) -> Any:
    """`sizes` gets the declared bytes of each member that is met."""
    lib, where = h5py(), f"{group.name}/{name}".lstrip("/")
    if not isinstance(group.get(name, getlink=True), lib.HardLink) or depth > 32:
        raise InputError(f"{where} is a link, and links are not followed.")
    if len(sizes) >= _MOST_MEMBERS:
        raise InputError(f"{where.split('/')[0]} has more than {_MOST_MEMBERS:,} parts.")
    member = group[name]
    if isinstance(member, lib.Group):
        sizes.append(0)
        return {key: _member(member, key, depth + 1, sizes) for key in member}
    if member.external or member.is_virtual:
        raise InputError(f"{where} keeps its data in other files, which are not read.")
    sizes.append(size_of(member.shape or (), member.dtype.itemsize))
    _require_written(where, member, sizes[-1])
    return member


def _require_written(where: str, array: Any, declared: int) -> None:
    """HDF5 reads rows that were never written as zeros, however many are declared."""
    held = array.id.get_storage_size()
    if array.chunks is None:
        require_held(where, declared, held, ratio=2)
        return
    chunk = size_of(array.chunks, array.dtype.itemsize)
    if written := array.id.get_num_chunks():  # A chunk is unpacked whole.
        require_held(where, max(declared, chunk), held, MOST_COMPRESSION)
    require_held(where, declared, written * chunk, ratio=2)
