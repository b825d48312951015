"""The toy env's two episodes, one terminated and one truncated, in each format."""

import h5py
import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from ptan2 import offline

SPACES = spaces.Box(-10, 10, (1,)), spaces.Discrete(2)


def arrays(**changes):
    """D4RL's layout. A change to None leaves that array out."""
    states = np.float32([0, 1, 2, 3] * 2)[:, None]
    fields = dict(
        observations=states,
        next_observations=states + 1,
        actions=np.array([0, 1] * 4),
        rewards=np.float32([1, 2, 3, 4] * 2),
        terminals=np.arange(8) == 3,
        timeouts=np.arange(8) == 7,
    )
    return {key: value for key, value in (fields | changes).items() if value is not None}


def changed(key, row, value):
    column = arrays()[key].astype(float)
    column[row] = value
    return {key: column}


def write(path, fields):
    if path.suffix == ".npz":
        np.savez(path, **fields)
    else:
        with h5py.File(path, "w") as file:
            file.update(fields)
    return path


def episode(ending="terminated", **changes):
    last = np.arange(4) == 3
    fields = dict(
        observations=np.arange(5, dtype=np.float32)[:, None],
        actions=np.array([0, 1, 0, 1]),
        rewards=np.arange(1.0, 5.0),
        terminations=last & (ending == "terminated"),
        truncations=last & (ending == "truncated"),
    )
    return offline.Episode(**fields | changes)


def by_minari(episodes, observation_space, action_space, form="hdf5", name="toy/a-v0", **options):
    """Minari's own writer makes it, under its root, and its id is returned."""
    keys = ("observations", "actions", "rewards", "terminations", "truncations")
    minari.create_dataset_from_buffers(
        name,
        [EpisodeBuffer(**{key: getattr(e, key) for key in keys}) for e in episodes],
        observation_space=observation_space,
        action_space=action_space,
        data_format=form,
        **{"jpeg_encoding": False} | options,
    )
    return name


def rows(dataset, steps_count=1):
    records = dataset.records(0.5, steps_count)
    return [(r.state.item(), r.reward, r.next_state.item(), r.discount) for r in records]
