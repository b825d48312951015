"""Choosing a storage and a size for an env's buffer."""

from typing import Literal, get_args

from gymnasium import spaces

from ptan2 import envs
from ptan2._data._spaces import bytes_of
from ptan2.errors import InputError
from ptan2.replay._arrays import ArrayStorage
from ptan2.replay._frames import FrameStorage

_USUAL_RECORDS = 1_000_000
_USUAL_BYTES = 2 * 10**9

Store = Literal["frames", "compressed", "patches", "device"]
"""What replay keeps of Atari screens: each frame once, each frame compressed, or only the patches
that `PatchEncoder.pack` has found in them, which is quickest on a CPU. A script that has a
`DeviceBuffer` uses that for "device", and any other keeps frames."""


def storage_for(env_id: str, ram: bool = False, store: Store = "frames") -> ArrayStorage:
    """A `FrameStorage` for an Atari game's screens, and an `ArrayStorage` for anything else."""
    if store not in get_args(Store):
        raise InputError(f"store must be one of {', '.join(get_args(Store))}, not {store!r}.")
    if envs.is_atari(env_id) and not ram:
        return FrameStorage(store == "compressed")
    return ArrayStorage()


def size_for(observation_space: spaces.Space[object]) -> int:
    """A million records, or fewer if their observations would fill over 2 GB of an `ArrayStorage`.

    It does not depend on the machine, so a run gives the same result anywhere.
    """
    per_record = 2 * bytes_of(observation_space)  # A state and a next state.
    return max(min(_USUAL_RECORDS, _USUAL_BYTES // max(per_record, 1)), 1)
