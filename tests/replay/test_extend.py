"""`extend` stores columns as `add` stores their records."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ptan2 import replay
from ptan2._data._state import unpack
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast, ExperienceOfTeam, stack_records
from tests.toys import plain, record

STORAGES = [lambda: None, replay.ArrayStorage, replay.FrameStorage]
STATES = {
    "vector": lambda i: np.full(2, i, np.float32),
    "frames": lambda i: np.full((2, 3), i, np.uint8),
    "nested": lambda i: {"a": (np.int64(i), np.float32([i])), "text": str(i)},
    "tensor": lambda i: torch.full((2,), i),
    "widening": lambda i: np.full(2, i if i < 4 else i + 0.5),
}


def buffer_of(make_storage, size=7):
    return replay.PrioritizedReplayBuffer(None, size, 1.0, storage=make_storage(), seed=0)


@pytest.mark.parametrize("make_storage", STORAGES)
@pytest.mark.parametrize("kind", STATES)
def test_extend_agrees_with_add_across_wrap_arounds(make_storage, kind):
    extended, added, start = buffer_of(make_storage), buffer_of(make_storage), 0
    for count in (4, 1, 5, 17, 7):
        records = [record(i, STATES[kind](i)) for i in range(start, start + count)]
        records[-1] = replace(records[-1], last_state=None)  # A time limit.
        start += count
        for buffer in (extended, added):
            buffer.add(replace(records[0], priority=float(count)))
        extended.extend(stack_records(records), ended=np.arange(count) == count - 1)
        for one in records:
            added.add(one)
        assert plain(list(extended)) == plain(list(added))
        assert plain(extended.sample_batch(9)) == plain(added.sample_batch(9))
        assert extended.priorities.tolist() == added.priorities.tolist()
    if make_storage():
        assert plain(unpack(extended.state_dict())) == plain(unpack(added.state_dict()))


@pytest.mark.parametrize("make_storage", STORAGES)
def test_in_a_plain_dict_a_discount_of_zero_marks_the_end(make_storage):
    records = [record(0), record(1, discount=0.0), ExperienceFirstLast(np.ones(2), 0, 1.0, None)]
    buffer, columns = buffer_of(make_storage), dict(stack_records(records))
    buffer.extend(columns)
    columns["state"][:] = 9  # The buffer has its own copy.
    assert [(e.state[0], e.last_state is None, e.discount) for e in buffer] == [
        (0, False, 0.5),
        (1, True, 0.0),
        (1, True, None),
    ]


def test_further_fields_need_their_class():
    columns = stack_records([ExperienceOfTeam(0, 1, 2.0, 3, "red", "red_0", discount=0.5)] * 2)
    buffer = buffer_of(replay.ArrayStorage)
    with pytest.raises(InputError, match="pass that as kind="):
        buffer.extend(columns)
    buffer.extend(columns, kind=ExperienceOfTeam)
    assert [(type(e), e.team) for e in buffer] == [(ExperienceOfTeam, "red")] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": np.zeros(2)}, "one row for each record"),
        ({"discount": 0.5}, "one row for each record"),
        ({"next_state": np.zeros((3, 5))}, r"next_state has shape \(5,\)"),
    ],
)
def test_bad_columns_change_nothing(change, message):
    buffer, columns = buffer_of(replay.ArrayStorage, 3), stack_records([record(1)] * 3)
    buffer.extend(columns)
    with pytest.raises(InputError, match=message):
        buffer.extend(stack_records([record(2)] * 3) | change)
    with pytest.raises(InputError, match="stack_records"):
        buffer.extend([record(2)])
    assert plain(buffer.buffer.gather(np.arange(3))) == plain(columns)


@pytest.mark.parametrize("name", ["add", "_add"])
def test_a_subclass_sees_each_record(name):
    def doubled(self, one):
        replay.ExperienceReplayBuffer._add(self, replace(one, reward=2 * one.reward))

    kind = type("Doubling", (replay.ExperienceReplayBuffer,), {name: doubled})
    buffer = kind(None, 5, storage=replay.ArrayStorage())
    buffer.extend(stack_records([record(1), record(2), record(3)]))
    assert [e.reward for e in buffer] == [2, 4, 6]
