"""Minari's folders. Minari decodes them, but may not make an env or download anything."""

import contextlib
import dataclasses
import json
import os
import re
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from ptan2._util import _checks
from ptan2._util._files import PathLike, check_version
from ptan2._util._gym_types import Space
from ptan2.errors import InputError
from ptan2.offline._declared import require_held, require_memory, size_of
from ptan2.offline._env_spec import env_spec
from ptan2.offline._episode import Episode, checked, usable
from ptan2.offline._hdf5 import arrays_in, h5py, open_hdf5

FORMAT_VERSION = 1
METADATA = "metadata.json"

_HDF5 = "main_data.hdf5"
_FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")
# Rows of this many bytes or more are images, which are worth compressing.
_IMAGE_BYTES, _CHUNK_BYTES = 1024, 2**19
# Parquet shrinks an episode of nearly constant rows without limit, so one this small is just read.
_PLAIN_EPISODE_BYTES = 2**28
_STEP_BYTES = 10  # A reward and two flags.


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()


def _minari(module: str) -> ModuleType:
    return _checks.import_extra(f"minari{module}", "A Minari dataset", "offline")


class MinariFolder:
    """A dataset's `data` folder. The spaces given stand in for any that it does not state."""

    def __init__(
        self, path: Path, observation_space: Space | None, action_space: Space | None
    ) -> None:
        self._path = path
        try:
            self._metadata = metadata = dict(json.loads((path / METADATA).read_bytes()))
        except (TypeError, ValueError) as error:
            raise InputError(f"its {METADATA} is damaged ({error}).") from error
        if "ptan2" in metadata:
            check_version(Path(METADATA), metadata["ptan2"].get("format_version"), FORMAT_VERSION)
        if not isinstance(count := metadata.get("total_episodes"), int):
            raise InputError(f"total_episodes in its {METADATA} is {count!r}, not a whole number.")
        if (form := metadata.get("data_format")) not in ("hdf5", "arrow", "parquet"):
            raise InputError(f"data_format in its {METADATA} is {form!r}, which is unknown.")
        self.observation_space = self._space("observation_space", observation_space)
        self.action_space = self._space("action_space", action_space)
        self.env_id = metadata.get("ptan2", {}).get("env")
        with contextlib.suppress(LookupError, TypeError, ValueError):  # It only adds to a message.
            self.env_id = json.loads(metadata["env_spec"])["id"]

    def _space(self, key: str, given: Space | None) -> Any:
        if self._metadata.get(key):
            deserialize = _minari(".serialization").deserialize_space
            try:
                return deserialize(self._metadata[key])
            except (AssertionError, LookupError, TypeError, ValueError) as error:
                raise InputError(f"{key} in its {METADATA} is not a space of Minari's.") from error
        if given is None:
            raise InputError(f"it states no {key}, and the env it names is never made. Pass one.")
        return given

    def episodes(self, actions_start: int | None) -> Iterator[Episode]:
        """`actions_start` renumbers discrete actions, as `envs.ZeroBasedActions` does."""
        form, lossy = self._metadata["data_format"], self._metadata.get("jpeg_encoding", True)
        _checks.import_extra("h5py" if form == "hdf5" else "pyarrow", "This dataset", "offline")
        kind = _minari(".dataset._storages").get_minari_storage(form)
        storage = kind(self._path, self.observation_space, self.action_space, bool(lossy))
        numbers = range(self._metadata["total_episodes"])
        for fields in (self._hdf5 if form == "hdf5" else self._arrow)(storage, numbers):
            if actions_start is not None:
                fields["actions"] = fields["actions"] + (actions_start - self.action_space.start)
            yield Episode(*(fields[key] for key in _FIELDS))

    def _hdf5(self, storage: Any, numbers: range) -> Iterator[dict[str, Any]]:
        decoded = storage.get_episodes(numbers)
        with open_hdf5(self._path / _HDF5) as file:
            for number in numbers:
                if not file.id.links.exists(f"episode_{number}".encode()):
                    raise InputError(f"episode {number} is missing.")
                _require_fields(number, arrays_in(file, f"episode_{number}"))
                try:
                    fields = next(decoded)
                except (AssertionError, LookupError, OSError, ValueError) as error:
                    raise _undecodable(number, error) from error
                yield fields

    def _arrow(self, storage: Any, numbers: range) -> Iterator[dict[str, Any]]:
        """Minari's own reader would take only the first 32,768 steps of a longer episode."""
        tables = _checks.import_extra("pyarrow.dataset", "This dataset", "offline")
        decode = _minari(".dataset._storages.arrow_storage")._decode_space
        stated = {"observations": self.observation_space, "actions": self.action_space}
        for number in numbers:
            if not (files := sorted(self._path.glob(f"{number}/*.{storage.FORMAT}"))):
                raise InputError(f"episode {number} is missing.")
            stored = tables.dataset(files, format=storage.FORMAT)
            declared = stored.count_rows() * (sum(map(_row_bytes, stated.values())) + _STEP_BYTES)
            if declared > _PLAIN_EPISODE_BYTES:
                held = sum(file.stat().st_size for file in files)
                require_held(f"episode {number}", declared, held)
                require_memory(f"episode {number}", declared)
            table = stored.to_table()
            _require_fields(number, table.column_names)
            # Each column but the observations is padded with a row, to be as long as they are.
            fields = {key: table[key].combine_chunks() for key in _FIELDS}
            fields |= {key: fields[key][:-1] for key in _FIELDS[1:]}
            try:
                for key, space in stated.items():
                    fields[key] = decode(space, fields[key], storage.jpeg_encoding)
            except (AssertionError, LookupError, OSError, ValueError) as error:
                raise _undecodable(number, error) from error
            yield fields | {key: np.asarray(fields[key]) for key in _FIELDS[2:]}


def _row_bytes(space: Space) -> int:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(map(_row_bytes, space.values() if isinstance(space, spaces.Dict) else space))
    return size_of(space.shape or (), np.dtype(space.dtype).itemsize)


def _require_fields(number: int, present: Container[str]) -> None:
    if missing := [key for key in _FIELDS if key not in present]:
        raise InputError(f"episode {number} has no {missing[0]}.")


def _undecodable(number: int, error: Exception) -> InputError:
    return InputError(
        f"episode {number}: the observations or actions are not of the stated spaces ({error!r})."
    )


def save(
    episodes: Iterable[Episode],
    path: PathLike,
    observation_space: Space,
    action_space: Space,
    env_id: str | None = None,
    **env_options: object,
) -> None:
    """Write a Minari dataset into the new folder `path`, an episode at a time and without loss.

    The folder appears only when it is complete. If it is under Minari's root and its name ends
    in -vN, its place there is its id.

    Args:
        env_id: With it, Minari's `recover_environment` gives the env that `envs.make` does.
        env_options: The other keywords that `envs.make` was given.
    """
    path = Path(path).expanduser().absolute()
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} is not empty. A dataset needs a new folder.")
    if env_options and env_id is None:
        raise InputError(f"The env's options ({', '.join(env_options)}) need an env_id.")
    spec = env_spec(env_id, env_options, observation_space) if env_id else None
    lib, storages = h5py(), _minari(".dataset.minari_storage").MinariStorage
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{path.name}-", path.parent) as partial:
        try:
            storage = storages.new(
                Path(partial, "data"), observation_space, action_space, spec, jpeg_encoding=False
            )
        except NotImplementedError as error:
            raise InputError(f"Minari cannot store this env's spaces. {error}") from error
        count = steps = 0
        with lib.File(storage.data_path / _HDF5, "w", track_order=True) as file:
            for episode in episodes:
                try:
                    episode = usable(checked(episode, observation_space, action_space))
                except InputError as error:
                    raise InputError(f"Nothing was saved. Episode {count}: {error}") from None
                _write_episode(file, count, episode)
                count, steps = count + 1, steps + len(episode)
        storage.update_metadata(
            {
                "dataset_id": _id_for(path),
                "minari_version": _minari("").__version__,
                "total_episodes": count,
                "total_steps": steps,
                "dataset_size": float(storage.get_size()),
                "ptan2": {"format_version": FORMAT_VERSION, "env": env_id},
            }
        )
        for written in storage.data_path.iterdir():
            with written.open("ab") as handle:
                os.fsync(handle.fileno())
        path.mkdir(exist_ok=True)
        storage.data_path.rename(path / "data")


def _write_episode(file: Any, number: int, episode: Episode) -> None:
    if not episode.finished:  # Minari expects a flag on every last step.
        episode = dataclasses.replace(episode, truncations=episode.truncations.copy())
        episode.truncations[-1:] = True
    group = file.create_group(f"episode_{number}")
    group.attrs.update(id=number, total_steps=len(episode))
    for key in _FIELDS:
        _write(group, key, getattr(episode, key))


def _write(group: Any, name: str, values: Any) -> None:
    """Minari's own writer cannot compress, and Atari's screens shrink a hundredfold."""
    if "/" in name:
        raise InputError(f"Minari cannot store the key {name!r}, as it has a slash.")
    if isinstance(values, tuple):
        values = {f"_index_{i}": item for i, item in enumerate(values)}
    if isinstance(values, Mapping):
        inner = group.create_group(name)
        for key, item in values.items():
            _write(inner, key, item)
    elif isinstance(values, list):
        group.create_dataset(name, data=values, dtype=h5py().string_dtype())
    elif (size := values[:1].nbytes) >= _IMAGE_BYTES:
        chunks = min(len(values), max(_CHUNK_BYTES // size, 1)), *values.shape[1:]
        group.create_dataset(name, data=values, chunks=chunks, compression=4)
    else:
        group.create_dataset(name, data=values)


def _id_for(path: Path) -> str:
    path, root = path.resolve(), minari_root().resolve()
    name = path.relative_to(root).as_posix() if root in path.parents else path.name
    name = re.sub(r"[^\w/-]", "_", name)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"
