"""Checks on the observations and rewards that an env gives, made before anything stores them."""

import math
import warnings
from collections.abc import Mapping, Sized
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorObservationWrapper, VectorWrapper

from ptan2._util._gym_types import Observation
from ptan2._util._nest import snapshot
from ptan2.devices import to_numpy
from ptan2.envs import MapObservations
from ptan2.errors import InputError

# Up to this many numbers, Python adds them up sooner than NumPy looks through them.
_FEW = 32
# The longest n-step sum of such rewards still fits in a float32.
_LARGEST_REWARD = 1e33
_NAMES = {"observation": "an observation", "reward": "a reward"}


class BadData(InputError):
    """An env gave something that cannot be learned from. The source knows at which step."""

    def at_step(self, step: int) -> InputError:
        return InputError(f"{self} at step {step:,}. It was not stored.")


class DataCheck:
    """Checks what one env gives, or a vector env's batches.

    It refuses None, NaN, a reward beyond ±1e33, and an infinite observation that its space rules
    out. Where the space has a shape, every observation must have the first one's: many envs
    declare a shape that they never give, and work. Text and other objects pass as they are.

    Args:
        name: What messages call the env.
        space: Its observation space, or None if that is unknown.
        batched: The first axis of each array counts envs.

    Attributes:
        fixed_shapes: Refuse a change of shape even where no space rules it out.
    """

    def __init__(
        self, name: str, space: spaces.Space[object] | None = None, batched: bool = False
    ) -> None:
        self._name, self._space, self._batched = name, space, batched
        self.fixed_shapes = False
        self._layouts: dict[str, object] = {}  # The first shape, or the first keys, of each field.
        self._usual_array: tuple[object, tuple[int, ...]] | None = None
        self._short_dtype: object = (
            None  # If the usual array is a short vector: its dtype and shape.
        )
        self._short_shape: tuple[int, ...] = ()
        self._usual_scalar: type | None = None
        self._usual_reward: type | None = None
        self._usual_rewards: tuple[object, ...] | None = None  # A vector env's dtype and shape.
        self._warned = False

    def step(self, observation: Observation, reward: Any) -> tuple[Any, Any]:
        """`observation` and `reward` together, which is quicker for a short vector and a float."""
        if (
            type(observation) is np.ndarray
            and observation.dtype is self._short_dtype
            and observation.shape == self._short_shape
            and math.isfinite(sum(observation.tolist()))
            and type(reward) is float is self._usual_reward
            and abs(reward) <= _LARGEST_REWARD
        ):
            return observation.copy(), reward
        return self.observation(observation), self.reward(reward)

    def observation(self, value: Observation) -> Observation:
        """A copy that the env cannot overwrite, in its space's dtype if that loses nothing."""
        kind = type(value)
        if kind is np.ndarray:
            if (value.dtype, value.shape) == self._usual_array and _is_finite(value):
                return value.copy()
        elif kind is self._usual_scalar:
            return value
        if value is None:
            raise self._refusal("observation", "of None")
        checked = self._part("observation", snapshot(value), self._space)
        if kind is np.ndarray and value.dtype.kind in "biuf":
            dtype = getattr(self._space, "dtype", None)
            if checked.dtype == value.dtype and (dtype is None or dtype == value.dtype):
                self._usual_array = value.dtype, value.shape
                if value.ndim == 1 and len(value) <= _FEW and value.dtype.itemsize <= 8:
                    self._short_dtype, self._short_shape = self._usual_array
        elif kind is type(checked) and isinstance(value, int | np.integer | str | bytes):
            self._usual_scalar = kind
        return checked

    def inspect(self, value: object, same_layout: bool = True) -> None:
        """Check an observation, or many, of an env that has no space, without making a copy.

        Pass `same_layout=False` for a value that is not laid out as the others are.
        """
        if value is None or (type(value) is list and any(item is None for item in value)):
            raise self._refusal("observation", "of None")
        (self if same_layout else DataCheck(self._name))._part("observation", value, None)

    def reward(self, value: Any) -> Any:
        """The reward itself if it is one number, or else a copy of its numbers."""
        kind = type(value)
        if kind is self._usual_reward and abs(float(value)) <= _LARGEST_REWARD:
            return value
        if kind is np.ndarray and (value.dtype, value.shape) == self._usual_rewards:
            sizes = np.abs(value)
            if sizes.item(sizes.argmax()) <= _LARGEST_REWARD:  # argmax stops at a NaN.
                return value.copy()
        array = _numbers(value)
        if array is None:
            raise self._refusal("reward", f"of {' '.join(repr(value).split()):.40}")
        if array.shape == (1,) and not self._batched:  # As arithmetic on a Box's action gives.
            return self.reward(array[0])
        self._keep_layout("reward", "shape", array.shape)
        if array.dtype.kind == "f":
            self._refuse_any("reward", array, ~(np.abs(array, dtype=float) <= _LARGEST_REWARD))
        if array.dtype == np.float16:  # A score that is summed in it stops growing at 2,048.
            return array.astype(np.float32)[()]
        if kind is np.ndarray and array.ndim and array.size:
            self._usual_rewards = array.dtype, array.shape
        if isinstance(value, Real):
            self._usual_reward = kind
            return value
        return snapshot(value) if isinstance(value, torch.Tensor) else array.copy()[()]

    def _part(self, field: str, value: Any, space: Any) -> Any:
        """Check a part of the private copy. The part itself is returned unless it was cast."""
        shaped = getattr(space, "shape", None) is not None
        if value is None and (
            shaped or isinstance(space, spaces.Dict | spaces.Tuple | spaces.Text)
        ):
            raise self._refusal(field, "of None")
        if isinstance(space, spaces.Dict) or (self.fixed_shapes and isinstance(value, Mapping)):
            keys = sorted(map(str, value)) if isinstance(value, Mapping) else "none"
            self._keep_layout(field, "keys", keys)
        elif isinstance(space, spaces.Tuple):
            self._keep_layout(field, "length", len(value) if isinstance(value, Sized) else "none")
        if isinstance(value, Mapping):
            for key, item in value.items():
                part = self._part(f"{field}[{key!r}]", item, _subspace(space, key))
                if part is not item and isinstance(value, dict):
                    value[key] = part
            return value
        if isinstance(value, tuple | list) and not shaped:
            return self._items(field, value, space)
        array = _numbers(value)
        if (shaped or self.fixed_shapes) and not isinstance(space, spaces.Dict | spaces.Tuple):
            self._keep_layout(field, "shape", "none" if array is None else array.shape)
        if array is None:
            return value
        if shaped and array.shape == space.shape and array.dtype != space.dtype:
            value = _cast(value, array, space)
            array = value if isinstance(value, np.ndarray) else array
        if not _is_finite(array):
            self._check_infinite(field, array, space)
        return value

    def _items(self, field: str, items: Any, space: Any) -> Any:
        if self.fixed_shapes and not isinstance(space, spaces.Tuple):
            self._keep_layout(field, "shape", (len(items),))
        parts = [
            item
            if type(item) in (str, bytes) or (type(item) is int and space is None)
            else self._part(f"{field}[{i}]", item, _subspace(space, i))
            for i, item in enumerate(items)
        ]
        unchanged = all(part is item for part, item in zip(parts, items, strict=True))
        return items if unchanged or type(items) not in (tuple, list) else type(items)(parts)

    def _keep_layout(self, field: str, what: str, layout: object) -> None:
        first = self._layouts.setdefault(field, layout)
        if layout != first:
            raise self._refusal(field, f"whose {what} changed from {first} to {layout}")

    def _check_infinite(self, field: str, array: np.ndarray, space: Any) -> None:
        bad = ~np.isfinite(array)
        if isinstance(space, spaces.Box) and space.shape == array.shape:
            bad &= (array != space.low) & (array != space.high)
        elif space is not None and space.shape is None:  # Such as a Sequence or a Graph.
            bad = np.isnan(array)
        self._refuse_any(field, array, bad)
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"{self._name} gave an infinite number in its {field}. Its space allows that, so "
                "it is stored. A net must standardise or clip it, as those of ptan2 train do.",
                stacklevel=1,
            )

    def _refuse_any(self, field: str, array: np.ndarray, bad: np.ndarray) -> None:
        if bad.any():
            place = np.unravel_index(bad.argmax(), bad.shape)
            row = f" in env {place[0]}" if self._batched and place else ""
            raise self._refusal(field, f"{'with' if place else 'of'} {array[place]}{row}")

    def _refusal(self, field: str, fault: str) -> BadData:
        return BadData(f"{self._name} gave {_NAMES.get(field, f'an {field}')} {fault}")


def name_of(env: object) -> str:
    """Its registered id, or else its class. The wrappers' own `spec` is slow to make."""
    core = getattr(env, "unwrapped", env)
    core = next(iter(core.envs)).unwrapped if isinstance(core, gym.vector.SyncVectorEnv) else core
    return str(getattr(getattr(core, "spec", None), "id", type(core).__name__))


def action_space_of(env: object) -> Any:
    """That of one env, or None if it has none. `env` is anything that a source takes."""
    one = env[0] if isinstance(env, list | tuple) and env else env
    return getattr(one, "single_action_space", getattr(one, "action_space", None))


def declared_space(env: object, name: str = "observation_space") -> spaces.Space[object] | None:
    """The env's space, or None if a wrapper changes the observations and declares none."""
    layer = env
    while isinstance(layer, gym.Wrapper | VectorWrapper):
        if vars(layer).get(f"_{name}") is not None:
            break
        if isinstance(layer, gym.ObservationWrapper | VectorObservationWrapper | MapObservations):
            return None
        layer = layer.env
    space = getattr(env, name, None)
    return space if isinstance(space, gym.Space) else None


def _subspace(space: Any, key: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return space.spaces.get(key)
    if isinstance(space, spaces.Tuple):
        return space[key] if isinstance(key, int) and key < len(space) else None
    # The parts of a Sequence, a Graph or a OneOf are as free in their shapes as it is.
    return space if space is not None and space.shape is None else None


def _numbers(value: object) -> np.ndarray | None:
    """The value as an array, or None if it is not made of numbers."""
    if isinstance(value, torch.Tensor):
        return to_numpy(value)
    if not isinstance(value, np.ndarray | np.generic | Real | list | tuple):
        return None
    try:
        array = np.asarray(value)
    except ValueError:  # A ragged list.
        return None
    if array.dtype.hasobject and isinstance(value, Real):  # Such as a Fraction.
        return np.asarray(float(value))
    return array if array.dtype.kind in "biuf" else None


def _is_finite(array: np.ndarray) -> bool:
    if array.dtype.kind != "f":
        return True
    if array.ndim == 1 and len(array) <= _FEW and math.isfinite(sum(array.tolist())):
        return True
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def _cast(value: Any, array: np.ndarray, space: Any) -> Any:
    """The value in the space's dtype, unless whole numbers cannot hold it.

    Tuples and Python's numbers keep their kind, since tables use them as keys.
    """
    if space.dtype is None or space.dtype.kind not in "biuf":
        return value
    if isinstance(value, tuple | torch.Tensor):
        return value
    if array.dtype == np.uint8 and isinstance(space, spaces.Box) and (array > space.high).any():
        warnings.warn(
            f"The env gives bytes above the bounds of its space, {space}. Encoders scale by those "
            "bounds, so declare the real ones, such as Box(0, 255, shape, np.uint8).",
            stacklevel=1,
        )
        return value  # A cast would only take memory.
    with np.errstate(over="ignore", invalid="ignore"):
        cast = array.astype(space.dtype)
    if space.dtype.kind != "f" and not np.array_equal(cast, array):
        return value
    if isinstance(value, np.ndarray | list):
        return cast
    if isinstance(value, np.generic):
        return cast[()]
    return float(value) if space.dtype.kind == "f" else int(value)
