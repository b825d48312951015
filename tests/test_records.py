from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from ptan2.errors import InputError
from ptan2.records import Batch, ExperienceFirstLast
from tests.toys import DEVICES, record


@pytest.mark.parametrize("device", DEVICES)
def test_a_batch_keeps_nests_and_bytes_and_drops_float64(device):
    state = {"screen": np.ones((2, 2), np.uint8), "pair": (np.array([0.5]), 3), "text": "hi"}
    batch = Batch.from_records([record(1, state), record(2, state, discount=0.0)], device)
    assert batch.states["screen"].dtype is torch.uint8
    assert batch.next_states["pair"][0].dtype is torch.float32
    assert batch.states["text"] == ["hi", "hi"]
    assert (batch.rewards.tolist(), batch.discounts.tolist()) == ([1, 2], [0.5, 0])
    assert (batch.weights.tolist(), batch.actions.device.type) == ([1, 1], device)


def test_records_made_from_four_values_need_a_gamma():
    records = [ExperienceFirstLast(0, 0, 1, 1), ExperienceFirstLast(1, 0, 1, None)]
    with pytest.raises(InputError, match="Pass gamma="):
        Batch.from_records(records)
    batch = Batch.from_records(records, gamma=0.25)
    assert (batch.discounts.tolist(), batch.next_states[0]) == ([0.25, 0], 1)


def test_further_fields_become_extras():
    @dataclass(frozen=True)
    class Tagged(ExperienceFirstLast):
        team: str
        hidden: np.ndarray

    batch = Batch.from_records([Tagged(0, 0, 0, 1, "red", np.ones(2), discount=1.0)])
    assert (batch.extras["team"], batch.extras["hidden"].tolist()) == (["red"], [[1, 1]])


def test_states_of_different_shapes_are_refused():
    with pytest.raises(InputError, match="different shapes"):
        Batch.from_records([record(0, np.ones(2)), record(1, np.ones(3))])


def test_a_half_edited_record_is_refused():
    with pytest.raises(InputError, match="last_state and next_state differ"):
        Batch.from_records([replace(record(1), last_state=np.zeros(2))])
