"""Opening an HDF5 file that may have come from anywhere."""

from pathlib import Path
from typing import Any

from ptan2 import _checks
from ptan2.errors import InputError

# Episodes are sliced out of chunks, each of which should be unpacked only once.
_CHUNK_CACHE = 2**26


def h5py() -> Any:
    return _checks.import_extra("h5py", "An HDF5 dataset", "offline")


def open_hdf5(path: Path) -> Any:
    return h5py().File(path, "r", rdcc_nbytes=_CHUNK_CACHE)


def arrays_in(group: Any, name: str, depth: int = 0) -> Any:
    """A group's member as an array, not yet read, or as a dict of such.

    HDF5 can point at any other file on the machine, in three ways, and all are refused. So is a
    soft link, whose path could lead through one of them.
    """
    lib, where = h5py(), f"{group.name}/{name}".lstrip("/")
    if not isinstance(group.get(name, getlink=True), lib.HardLink) or depth > 32:
        raise InputError(f"{where} is a link, and links are not followed.")
    member = group[name]
    if isinstance(member, lib.Group):
        return {key: arrays_in(member, key, depth + 1) for key in member}
    if member.external or member.is_virtual:
        raise InputError(f"{where} keeps its data in other files, which are not read.")
    return member
