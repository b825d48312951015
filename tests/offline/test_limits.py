"""Files that mark no time limits, and files that declare more than they hold."""

import io
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from gymnasium import spaces

from ptan2 import agent, envs, offline
from ptan2.errors import InputError
from ptan2.run import DatasetConfig, Run
from tests.commands import ROOT
from tests.offline.files import SPACES, arrays, by_minari, episode, write

pytestmark = pytest.mark.filterwarnings("error:.*marks no timeouts")


def flat(episodes, with_next):
    parts = {
        "observations": [e.observations[:-1] for e in episodes],
        "actions": [e.actions for e in episodes],
        "rewards": [e.rewards for e in episodes],
        "terminals": [e.terminations for e in episodes],
    } | ({"next_observations": [e.observations[1:] for e in episodes]} if with_next else {})
    return {key: np.concatenate(values) for key, values in parts.items()}


@pytest.mark.parametrize("name", ["a.npz", "a.hdf5"])
@pytest.mark.parametrize("with_next", [False, True])
@pytest.mark.parametrize(("env_id", "limit"), [("Pendulum-v1", 200), ("CartPole-v1", 20)])
def test_a_file_without_timeouts_is_cut_at_the_time_limit(env_id, limit, with_next, name, tmp_path):
    env = envs.make(env_id, max_episode_steps=limit)
    played = list(offline.play(env, agent.RandomAgent(env.action_space), 10 * limit, seed=0))
    data = offline.load(write(tmp_path / name, flat(played, with_next)), max_episode_steps=limit)
    assert len(played) >= 10
    assert data.scores == [one.score for one in played]


def test_a_run_that_starts_from_weights_of_the_first_release_cuts_its_data_too(tmp_path):
    env = envs.make("Pendulum-v1")
    played = list(offline.play(env, agent.RandomAgent(env.action_space), 600, seed=0))
    data = write(tmp_path / "a.npz", flat(played, with_next=False))
    old = ROOT / "tests/fixtures/inputs-v1/sac"
    run = Run.from_settings(DatasetConfig, env="Pendulum-v1", dataset=data, init_from=old)
    assert run.load_dataset().scores == [one.score for one in played]


def test_the_limit_counts_from_a_gap_in_the_next_observations(tmp_path):
    states = np.float32([0, 1, 10, 11, 12, 13, 14, 15])[:, None]
    fields = arrays(observations=states, next_observations=states + 1, terminals=np.zeros(8))
    path = write(tmp_path / "a.npz", fields | {"timeouts": np.zeros(8)})
    assert list(map(len, offline.load(path, max_episode_steps=4))) == [2, 4, 2]


def test_a_files_own_timeouts_are_trusted(tmp_path):
    assert offline.load(write(tmp_path / "a.npz", arrays()), max_episode_steps=3).scores == [10, 10]


@pytest.mark.parametrize("reached", [None, np.arange(1.0, 9)])
def test_with_no_limit_to_cut_at_there_is_a_warning(reached, tmp_path):
    fields = arrays(timeouts=None, observations=np.arange(8.0), next_observations=reached)
    with pytest.warns(UserWarning, match=r"a\.npz marks no timeouts.*max_episode_steps"):
        offline.load(write(tmp_path / "a.npz", fields))


@pytest.mark.parametrize("minari", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        {"shape": (10**8,)},
        {"shape": (10**8,), "chunks": (100,)},
        {"shape": (10**8,), "chunks": (100,), "compression": "gzip"},
        {"shape": (4, 10**9)},
        {"shape": (10**12, 0)},
    ],
)
def test_an_hdf5_array_that_was_never_filled_is_refused(layout, minari, tmp_path, root):
    path = source = write(tmp_path / "a.hdf5", arrays())
    if minari:
        source, path = by_minari([episode()], *SPACES), root / "toy/a-v0/data/main_data.hdf5"
    with h5py.File(path, "a") as file:
        group = file["episode_0"] if minari else file
        del group["rewards"]
        rewards = group.create_dataset("rewards", dtype="f4", **layout)
        if "chunks" in layout:
            rewards[:4] = 1
    with pytest.raises(InputError, match=r"(a\.hdf5|a-v0): .*rewards declares [\d,]+ bytes, but"):
        offline.load(source)


def test_groups_that_share_their_members_cannot_multiply_them(tmp_path, monkeypatch):
    monkeypatch.setattr(offline._hdf5, "_MOST_MEMBERS", 200)
    with h5py.File(write(tmp_path / "a.hdf5", arrays(observations=None)), "a") as file:
        inner = file["rewards"]
        for level in range(30):
            group = file.create_group("observations" if level == 29 else f"level{level}")
            group["a"] = group["b"] = inner
            inner = group
    with pytest.raises(InputError, match="more than 200 parts"):
        offline.load(tmp_path / "a.hdf5")


@pytest.mark.parametrize("listed_size", [None, 4 * 10**9])
def test_an_npz_header_that_declares_missing_rows_is_refused(listed_size, tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(data := io.BytesIO(), header)
    with zipfile.ZipFile(write(tmp_path / "a.npz", arrays(rewards=None)), "a") as archive:
        archive.writestr("rewards.npy", data.getvalue())
        if listed_size:
            archive.getinfo("rewards.npy").file_size = listed_size
    with pytest.raises(InputError, match=r"a\.npz: .* declares 4,000,000,\d+ bytes"):
        offline.load(tmp_path / "a.npz")


def test_a_parquet_episode_with_more_rows_than_it_could_hold_is_refused(root):
    wide = spaces.Box(-10, 10, (1000,))
    seen = np.zeros((5, 1000), np.float32)
    name = by_minari([episode(observations=seen)], wide, SPACES[1], "parquet")
    (path,) = root.glob("toy/a-v0/data/0/*.parquet")
    pyarrow.parquet.write_table(pa.table({"rewards": np.zeros(10**6)}), path)
    with pytest.raises(InputError, match="a-v0: episode 0 declares"):
        offline.load(name)


@pytest.mark.parametrize("name", ["a.npz", "a.hdf5"])
def test_data_that_compresses_as_far_as_it_can_is_still_read(name, tmp_path):
    fields = arrays(observations=np.zeros((8, 2**20), np.uint8), next_observations=None)
    if name == "a.npz":
        np.savez_compressed(tmp_path / name, **fields)
    else:
        with h5py.File(tmp_path / name, "w") as file:
            for key, column in fields.items():
                file.create_dataset(key, data=column, chunks=column.shape, compression=9)
    assert offline.load(tmp_path / name).scores == [10, 10]
