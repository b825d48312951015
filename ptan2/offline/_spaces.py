"""The spaces that some episodes suggest, for logs that come with no env."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ptan2._util import _nest
from ptan2._util._gym_types import Space
from ptan2.offline._dataset import Dataset

# Whole numbers with a wider range are amounts, and not choices.
_MOST_CHOICES = 100


def spaces_of(dataset: Dataset, continuous: bool = False) -> tuple[Space, Space]:
    """Of observations, which have no bounds, and of actions, which have those of the data.

    Actions that are stored as integers are choices, unless `continuous` is set.
    """
    ends = []
    for episode in dataset._read():  # With the last steps too, which give no record.
        observations = episode.observations
        ends.append(_nest.map_leaves(_lowest_and_highest, episode.actions))
    overall = _nest.map_leaves(lambda *all: _lowest_and_highest(np.concatenate(all)), *ends)
    return (
        _joined(_nest.map_leaves(_observation_space, observations)),
        _joined(_nest.map_leaves(lambda pair: _action_space(pair, continuous), overall)),
    )


def _lowest_and_highest(column: np.ndarray) -> np.ndarray:
    return np.stack([column.min(axis=0), column.max(axis=0)])


def _observation_space(column: Any) -> Space:
    if isinstance(column, list):
        return spaces.Text(max(map(len, column)))
    if column.dtype == np.uint8:
        return spaces.Box(0, 255, column.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, column.shape[1:] or (1,), np.float32)


def _action_space(ends: np.ndarray, continuous: bool) -> Space:
    if ends.dtype.kind != "f" and not continuous:
        first, last = ends.astype(np.int64)
        counts = last - first + 1
        if counts.size == 1 and counts.max() <= _MOST_CHOICES:
            return spaces.Discrete(counts.item(), start=first.item())
        if counts.max() <= _MOST_CHOICES:
            return spaces.MultiDiscrete(counts, start=first)
    low, high = ends.astype(np.float32).reshape(2, *ends.shape[1:] or (1,))
    # A policy needs some room, even for an action that never changed.
    room = np.where(low < high, 0, np.maximum(np.abs(low), 1) * 1e-4).astype(np.float32)
    return spaces.Box(low - room, high + room)


def _joined(nest: Any) -> Space:
    if isinstance(nest, spaces.Space):
        return nest
    if isinstance(nest, Mapping):
        return spaces.Dict({key: _joined(item) for key, item in nest.items()})
    return spaces.Tuple(map(_joined, nest))
