from dataclasses import dataclass

import numpy as np
import pytest

from ptan2 import envs
from ptan2.errors import InputError
from ptan2.experience import ExperienceFirstLast, ExperienceSourceFirstLast
from ptan2.replay import ArrayStorage, ExperienceReplayBuffer, FrameStorage
from tests.toys import Always, plain, record, take

STORAGES = [ArrayStorage, FrameStorage, lambda: FrameStorage(compress=True)]


@dataclass(frozen=True)
class WithNote(ExperienceFirstLast):
    note: str


def random_records(count):
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 256, (40, 5, 5), np.uint8)

    def observation():
        pair = (rng.integers(9, size=2, dtype=np.int16), rng.random())
        return {"screen": frames[rng.integers(40, size=3)], "pair": pair}

    for i in range(count):
        reached, ended = observation(), rng.random() < 0.3
        fields = {"next_state": reached, "discount": float(rng.choice([0, 0.5]))}
        yield WithNote(
            observation(), i, rng.normal(), None if ended else reached, f"n{i}", **fields
        )


@pytest.mark.parametrize("make", STORAGES)
def test_every_storage_holds_what_a_list_does_across_wrap_arounds(make, saved):
    twin = ExperienceReplayBuffer(None, 7, seed=0)
    buffer = ExperienceReplayBuffer(None, 7, storage=make(), seed=0)
    for i, e in enumerate(random_records(60)):
        twin.add(e)
        buffer.add(e)
        if i % 11 == 0:
            state, buffer = saved(buffer), ExperienceReplayBuffer(None, 7, storage=make())
            buffer.load_state_dict(state)
        assert plain(list(buffer)) == plain(list(twin))
        assert plain(buffer.sample_batch(5)) == plain(twin.sample_batch(5))
        if isinstance(buffer.buffer, FrameStorage):
            screens = [s["screen"] for e in twin for s in (e.state, e.next_state)]
            assert buffer.buffer.frame_count == len({f.tobytes() for s in screens for f in s})


@pytest.mark.parametrize("compress", [False, True])
def test_real_frames_are_kept_once_and_a_truncated_games_last_is_its_own(compress):
    env = envs.make_many("Pong", 2, max_num_frames_per_episode=300)
    records = take(ExperienceSourceFirstLast(env, Always(), 0.5, 3, env_seed=0), 400)
    buffer = ExperienceReplayBuffer(records, 400, storage=FrameStorage(compress))
    buffer.populate(400)
    assert plain(list(buffer)) == plain(records)
    assert buffer.buffer.frame_count < 400
    last = [e for e in buffer if e.discount == 0.5]
    assert len(last) >= 4
    assert all(np.array_equal(e.next_state[:-1], e.state[1:]) for e in last)


@pytest.mark.parametrize("make", STORAGES)
def test_observations_of_bytes_come_back_whole(make, saved):
    records = [record(i, state) for i, state in enumerate([b"", b"-", b"ab\0", b"-"])]
    original, copy = (ExperienceReplayBuffer(records, 3, storage=make()) for _ in range(2))
    original.populate(4)
    copy.load_state_dict(saved(original))
    assert [e.state for e in copy] == [b"-", b"-", b"ab\0"]


@pytest.mark.parametrize("make", STORAGES)
def test_a_first_whole_number_does_not_round_later_ones(make):
    buffer = ExperienceReplayBuffer(None, 4, storage=make())
    buffer.add(record(0, reward=0, discount=0))
    buffer.add(record(1, reward=0.5))
    assert [(e.reward, e.discount) for e in buffer] == [(0, 0), (0.5, 0.5)]


@pytest.mark.parametrize("make", STORAGES)
def test_records_of_four_values_stay_so(make):
    records = [ExperienceFirstLast(0, 1, 2.0, 3), ExperienceFirstLast(3, 1, 2.0, None)]
    buffer = ExperienceReplayBuffer(records, 2, storage=make())
    buffer.populate(2)
    assert plain(list(buffer)) == plain(records)
    batch = buffer.sample_batch(20, gamma=0.5)
    assert batch.discounts.tolist() == [[0.5, 0][i] for i in batch.indices]


@pytest.mark.parametrize("make", STORAGES)
@pytest.mark.parametrize(
    ("misfit", "cause"),
    [
        (record(1, np.ones((2, 3), np.uint8), last_state=np.ones((2, 4))), r"shape \(2, 4\)"),
        (record(1, np.full((2, 3), 0.5)), "dtype float64"),
        (record(1, np.ones((2, 3), np.uint8), reward=np.ones(2)), "reward has shape"),
        (record(1, np.ones((2, 3), np.uint8), action="left"), "action has dtype"),
        (WithNote(0, 0, 0, 0, ""), "not WithNote"),
        ((1, 2), "not tuple"),
    ],
)
def test_a_record_that_does_not_fit_is_refused_and_nothing_is_lost(make, misfit, cause):
    buffer = ExperienceReplayBuffer(None, 1, storage=make())
    buffer.add(first := record(0, np.zeros((2, 3), np.uint8)))
    with pytest.raises(InputError, match=cause):
        buffer.add(misfit)
    assert plain(list(buffer)) == plain([first])


@pytest.mark.parametrize("make", [ArrayStorage, FrameStorage])
def test_a_capacity_beyond_the_memory_fails_at_the_first_record(make):
    buffer = ExperienceReplayBuffer(None, 10**8, storage=make())
    with pytest.raises(InputError, match="GB of memory"):
        buffer.add(record(0, np.zeros((4, 500, 500), np.uint8)))


def test_a_storage_serves_one_buffer():
    ExperienceReplayBuffer(None, 1, storage=(storage := ArrayStorage()))
    with pytest.raises(InputError, match="already belongs"):
        ExperienceReplayBuffer(None, 1, storage=storage)


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize("make", [str, lambda i: [b"a" * (i + 1), b"b"], lambda i: [i, "x"]])
def test_a_column_of_text_or_objects_is_saved_at_any_length(make, count):
    saved, loaded = (ExperienceReplayBuffer(None, 100, storage=ArrayStorage()) for _ in range(2))
    for i in range(count):
        saved.add(record(i, make(i)))
    loaded.load_state_dict(saved.state_dict())
    assert [one.state for one in loaded] == list(map(make, range(count)))
