"""One recorded episode, and the checks that it passes whatever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ptan2._util import _nest
from ptan2._util._gym_types import Observation, Space
from ptan2.errors import InputError

# An action that was squashed or rescaled in float32 may overshoot its bound by rounding alone.
_ROUNDING = 1e-5
FLAG = spaces.Discrete(2)


class BadStep(InputError):
    """A value that does not fit. A reader that knows the step's line can name that instead."""

    def __init__(self, name: str, value: object, step: int, why: str) -> None:
        super().__init__(f"{name} has {value} at step {step}{why}.")
        self.value, self.step, self.why = value, step, why


@dataclass(frozen=True, eq=False)
class Episode:
    """T steps, laid out as in Minari. Observations and actions may be dicts or tuples of arrays.

    Attributes:
        observations: T + 1 of them, the last being the one that the last step reached.
        truncations: A last step with neither flag counts as truncated too.
        end_known: False if the last observation only stands in for one that was not kept.
    """

    observations: Observation
    actions: Any
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray
    end_known: bool = True

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def score(self) -> float:
        return float(self.rewards.sum())

    @property
    def finished(self) -> bool:
        """Whether the env ended it, as opposed to the recording."""
        return bool(self.terminations[-1:].any() or self.truncations[-1:].any())


def checked(
    episode: Episode, observation_space: Space | None, action_space: Space | None
) -> Episode:
    """The episode in its spaces' dtypes, or an `InputError` that names the field and the step."""
    rewards = _numbers("rewards", episode.rewards)
    steps = len(rewards)
    return Episode(
        fitted("observations", episode.observations, observation_space, steps + 1),
        fitted("actions", episode.actions, action_space, steps, bounded=True),
        _shaped("rewards", rewards, ()).astype(np.float64),
        fitted("terminations", episode.terminations, FLAG, steps).astype(bool),
        fitted("truncations", episode.truncations, FLAG, steps).astype(bool),
        episode.end_known,
    )


def usable(episode: Episode) -> Episode:
    """Drop the last step if its next observation is unknown, unless it was a termination."""
    if episode.end_known or episode.terminations[-1:].any():
        return episode
    columns = episode.observations, episode.actions, episode.rewards, episode.terminations
    truncations = episode.truncations[:-1].copy()
    truncations[-1:] |= episode.truncations[-1:]
    observations, actions, rewards, terminations = _nest.map_leaves(lambda c: c[:-1], columns)
    return Episode(observations, actions, rewards, terminations, truncations)


def fitted(name: str, values: Any, space: Space | None, rows: int, bounded: bool = False) -> Any:
    """A field of `rows` rows. Only if `bounded` must floats keep to a Box: few observations do."""
    if isinstance(space, spaces.Dict) or (space is None and isinstance(values, Mapping)):
        items = dict.fromkeys(values) if space is None else space.spaces
        if not isinstance(values, Mapping) or values.keys() != items.keys():
            found = sorted(values) if isinstance(values, Mapping) else "none"
            raise InputError(f"{name} should have the keys {sorted(items)}, but has {found}.")
        return {k: fitted(f"{name}/{k}", values[k], s, rows, bounded) for k, s in items.items()}
    if isinstance(space, spaces.Tuple) or (space is None and isinstance(values, tuple)):
        if isinstance(values, np.ndarray) and values.ndim == 2:  # A column for each item.
            values = tuple(values.T)
        parts = [None] * len(values) if space is None else space.spaces
        if not isinstance(values, tuple) or len(values) != len(parts):
            raise InputError(f"{name} should be a tuple of {len(parts)} items.")
        pairs = enumerate(zip(values, parts, strict=True))
        return tuple(fitted(f"{name}/{i}", v, s, rows, bounded) for i, (v, s) in pairs)
    if isinstance(values, Mapping | tuple):
        raise InputError(f"{name} has several parts, but should be one array of {space}.")
    text = isinstance(space, spaces.Text) or (
        space is None and np.asarray(values).dtype.kind == "U"
    )
    values = list(map(_text, values)) if text else _numbers(name, values)
    if len(values) != rows:
        raise InputError(f"{name} has {len(values):,} rows, but should have {rows:,}.")
    return values if text or space is None else _in_space(name, values, space, bounded)


def _numbers(name: str, values: object) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different shapes.") from None
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise InputError(f"{name} should be rows of numbers, not {array.dtype} of {array.shape}.")
    require_finite(name, array)
    return array


def require_finite(name: str, values: np.ndarray) -> None:
    if values.dtype.kind == "f":
        _require(name, values, np.isfinite(values), "")


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)  # HDF5 gives bytes.


def _in_space(name: str, values: np.ndarray, space: Space, bounded: bool) -> np.ndarray:
    low: ArrayLike
    high: ArrayLike
    match space:
        case spaces.Box():
            low, high = space.low, space.high
        case spaces.Discrete():
            low, high = space.start, space.start + space.n - 1
        case spaces.MultiDiscrete():
            low, high = space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            low, high = 0, 1
        case _:
            raise InputError(f"{name} cannot be of a {type(space).__name__} space.")
    values = _shaped(name, values, space.shape or ())
    dtype: Any = np.dtype(space.dtype)
    outside = ", not 0 or 1" if space is FLAG else f", outside {space}"
    if dtype.kind == "f":
        if values.dtype != dtype:
            _require(name, values, abs(values) <= np.finfo(dtype).max, f", too large for {dtype}")
        if bounded:
            nearest = values.clip(low, high)
            _require(name, values, np.isclose(values, nearest, _ROUNDING, _ROUNDING), outside)
            values = nearest
    elif bounded or values.dtype != dtype or not isinstance(space, spaces.Box):
        whole = values % 1 == 0 if values.dtype.kind == "f" else True
        _require(name, values, (low <= values) & (values <= high) & whole, outside)
    return values.astype(dtype, copy=False)


def _shaped(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Single numbers may come as a column or as a plain list."""
    if values.shape[1:] != shape and {values.shape[1:], shape} != {(), (1,)}:
        raise InputError(f"{name} has rows of shape {values.shape[1:]}, but should have {shape}.")
    return values.reshape(len(values), *shape)


def _require(name: str, values: np.ndarray, good: np.ndarray, why: str) -> None:
    if not good.all():
        place = np.unravel_index(good.argmin(), good.shape)
        raise BadStep(name, values[place], int(place[0]), why)
