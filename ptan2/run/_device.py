"""What `--device auto` makes of a run's settings."""

from itertools import pairwise
from typing import Any

from gymnasium import spaces

from ptan2._util._gym_types import Space
from ptan2.run._config import GymConfig

# Multiplications in one pass over a batch. A core does this many in about a quarter of a
# millisecond, which is less than it takes to start the same layers on a GPU and fetch an action.
_SMALL_PASS = 2**23


def suits_the_cpu(config: GymConfig, observation_space: Space) -> bool:
    """Whether the run's net is a small MLP. A script with no `hidden` may have any net."""
    hidden, inputs = getattr(config, "hidden", None), vector_size(observation_space)
    sizes = (hidden, hidden) if isinstance(hidden, int) else hidden
    if inputs is None or not isinstance(sizes, tuple | list):
        return False
    # A method with no minibatches learns from a whole rollout at once.
    batch = _setting(config, "batch_size") or config.n_envs * (_setting(config, "rollout") or 1)
    rows = max(batch, config.n_envs)
    return bool(rows * sum(a * b for a, b in pairwise([inputs, *sizes])) <= _SMALL_PASS)


def _setting(config: GymConfig, name: str) -> int | None:
    value = getattr(config, name, None)
    return value if isinstance(value, int) else None


def vector_size(space: Space) -> int | None:
    """The numbers in an observation, or None if it holds an image, text or a graph."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        sizes: list[Any] = [vector_size(part) for part in parts]
        return None if None in sizes else sum(sizes)
    vectors = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    is_vector = isinstance(space, vectors) and len(space.shape or ()) < 3
    return spaces.flatdim(space) if is_vector else None
