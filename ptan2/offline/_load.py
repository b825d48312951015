"""From a path or a Minari id to a `Dataset`."""

import contextlib
import functools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gymnasium import spaces

from ptan2._util import _checks
from ptan2._util._files import PathLike
from ptan2._util._gym_types import Space
from ptan2.errors import InputError
from ptan2.offline._arrays import read_arrays
from ptan2.offline._dataset import Dataset
from ptan2.offline._episode import Episode
from ptan2.offline._minari import METADATA, MinariFolder, minari_root
from ptan2.offline._table import Columns, Table
from ptan2.offline._table_steps import read_table

# What the libraries raise for a file that is cut short, or is not what its name says.
_DAMAGE = (
    OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, AssertionError,
    RuntimeError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def load(
    source: PathLike,
    observation_space: Space | None = None,
    action_space: Space | None = None,
    *,
    max_episode_steps: int | None = None,
    columns: Columns | None = None,
) -> Dataset:
    """A Minari dataset by its folder or id, D4RL's arrays in an HDF5 or NPZ file, or a CSV table.

    Nothing is downloaded, and nothing that the file names is imported. Give your env's spaces
    to have the data checked against them, and cast to their dtypes.

    Args:
        max_episode_steps: The env's time limit. Arrays that mark no timeouts are cut into episodes
            there. Without it they give a warning, unless their next observations show the cuts.
        columns: For a table, the columns of each role, as in `{"observation": ["level", "price"],
            "action": "valve", "reward": "profit", "episode": "day"}`.
    """
    if max_episode_steps is not None:
        max_episode_steps = _checks.count("max_episode_steps", max_episode_steps)
    path = locate(source)
    if columns and not is_table(path):
        raise InputError(f"Only a .csv or .tsv file has columns to name, and {path} is neither.")
    with _reading(path):
        if is_table(path):
            table = Table(path, columns or {})
            episodes = list(read_table(table, observation_space, action_space, max_episode_steps))
            read: Callable[[], Iterator[Episode]] = functools.partial(iter, episodes)
        elif path.is_file():
            read = functools.partial(read_arrays, path, _is_hdf5(path), max_episode_steps)
        else:
            folder = MinariFolder(_data_folder(path), observation_space, action_space)
            observation_space = _agreed(folder, "observation", observation_space)
            action_space = _agreed(folder, "action", action_space)
            start = int(action_space.start) if isinstance(action_space, spaces.Discrete) else None
            read = functools.partial(folder.episodes, start)
    return Dataset(_OnDisk(path, read), observation_space, action_space, str(path))


def locate(source: PathLike) -> Path:
    """The absolute path of the dataset that `load` would read, given a path or a Minari id."""
    for path in (Path(source).expanduser(), minari_root() / source):
        if str(source) and path.exists():
            # The file inside a Minari folder means that folder.
            inner = path.name in (METADATA, "main_data.hdf5") and path.with_name(METADATA).exists()
            return (path.parent if inner else path).resolve()
    raise InputError(
        f"There is no dataset {str(source)!r}, here or in {minari_root()}. Nothing is downloaded: "
        "for a published one, run `minari download ID` first."
    )


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def _data_folder(path: Path) -> Path:
    for folder in (path / "data", path):  # The outer one may have a namespace's metadata.
        if (folder / METADATA).is_file():
            return folder
    raise InputError(f"this folder has no data/{METADATA}, as Minari's have.")


def _is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    if start != b"\x89HDF" and not start.startswith(b"PK") and path.suffix not in (".h5", ".hdf5"):
        raise InputError("this is neither an HDF5 nor an NPZ file, and is not named .csv.")
    return not start.startswith(b"PK")


def _agreed(folder: MinariFolder, what: str, wanted: Space | None) -> Any:
    stated = getattr(folder, f"{what}_space")
    if wanted is not None and _outline(stated) != _outline(wanted):
        origin = f" It was recorded on {folder.env_id!r}." if folder.env_id else ""
        raise InputError(
            f"its {what}s are {_outline(stated)}, but the env's are {_outline(wanted)}.{origin}"
        )
    return stated if wanted is None else wanted


def _outline(space: Space) -> str:
    """What must match. Bounds and dtypes need not, as long as the values fit."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {_outline(space[key])}" for key in sorted(space)) + "}"
    if isinstance(space, spaces.Tuple):
        return f"({', '.join(map(_outline, space))})"
    if isinstance(space, spaces.Discrete):
        return f"Discrete({space.n})"
    return f"{type(space).__name__}{space.shape or ''}"


class _OnDisk:
    def __init__(self, path: Path, read: Callable[[], Iterator[Episode]]) -> None:
        self._path, self._read = path, read

    def __iter__(self) -> Iterator[Episode]:
        with _reading(self._path):
            yield from self._read()


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError as error:
        raise InputError(f"{path} needs more memory than there is ({error}).") from None
    except _DAMAGE as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path} is damaged or cannot be read ({cause}).") from error
