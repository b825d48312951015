"""fixtures/device-buffer-0.2.0 was made by release 0.2.0, and is never regenerated.

It is `checkpoint.write` of the `state_dict` of what `played` returns.
"""

import numpy as np
import torch

from ptan2 import checkpoint, replay
from ptan2.records import ExperienceFirstLast
from tests.commands import ROOT

FIXTURE = ROOT / "tests/fixtures/device-buffer-0.2.0/buffer.ptan2"


def stack(time):
    """Three 2×2 frames. Each is filled with the time at which it was seen."""
    return np.arange(time, time + 3, dtype=np.uint8).repeat(4).reshape(3, 2, 2)


def add(buffer, times):
    for time in times:
        buffer.add(ExperienceFirstLast(stack(time), time % 3, time, stack(time + 1), discount=0.5))


def empty():
    return replay.DeviceBuffer(None, 6, alpha=0.5, stacked_frames=True)


def played():
    """It has wrapped round, so the rows of its first frames have been used again."""
    buffer = empty()
    add(buffer, range(9))
    buffer.update_priorities([3, 4, 8], [4.0, 9.0, 16.0])
    buffer.beta = 0.75
    return buffer


def assert_holds(buffer, times):
    batch = buffer.sample_batch(300)
    drawn = batch.indices.tolist()
    assert (len(buffer), set(drawn), buffer.frame_count) == (6, set(times), 9)
    assert np.array_equal(batch.states, [stack(time) for time in drawn])
    assert np.array_equal(batch.next_states, [stack(time + 1) for time in drawn])
    assert (batch.rewards.tolist(), batch.discounts.tolist()) == (drawn, [0.5] * 300)
    assert torch.equal(batch.actions, batch.indices % 3)


def test_a_device_buffer_of_0_2_0_loads_whole_and_goes_on():
    buffer = empty()
    buffer.load_state_dict(checkpoint.read(FIXTURE))
    assert_holds(buffer, range(3, 9))
    assert (buffer.priorities.tolist(), buffer.beta) == ([1, 1, 16, 4, 9, 1], 0.75)
    add(buffer, range(9, 13))
    assert_holds(buffer, range(7, 13))
    assert buffer.priorities.tolist() == [16, 1, 16, 16, 16, 16]


def test_a_device_buffer_is_still_saved_as_0_2_0_saved_it(saved):
    ours, theirs = saved(played()), checkpoint.read(FIXTURE)
    for state in (ours, theirs):
        for name in ("columns", "frames"):
            state["records"][name] = repr(state["records"][name])
        state["priorities"] = repr(state["priorities"])
    assert ours == theirs
