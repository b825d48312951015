import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from ptan2 import envs, losses, nets, offline, replay, schedules
from ptan2.errors import InputError
from tests.offline.files import SPACES, arrays, episode, write
from tests.toys import plain, take


def toy(copies=1, **changes):
    return offline.Dataset([episode(**changes), episode("truncated")] * copies, *SPACES)


@pytest.mark.parametrize("alpha", [None, 0.5])
def test_a_buffer_holds_every_record_once_and_takes_no_more(alpha):
    buffer = toy().buffer(0.5, 2, alpha=alpha)
    assert plain(list(buffer)) == plain(list(toy().records(0.5, 2)))
    with pytest.raises(InputError, match="takes no more records"):
        buffer.add(next(iter(buffer)))


def test_clipping_changes_the_records_and_not_the_scores():
    data = toy()
    assert [r.reward for r in data.records(0.5, 2, clip_reward=True)][:4] == [1.5, 1.5, 1.5, 1]
    assert data.mean_return == 10


@pytest.mark.parametrize("compress", [False, True])
def test_real_screens_go_from_disk_into_frame_storage_about_one_frame_a_step(compress, tmp_path):
    env = envs.make("Pong", size=40)
    teacher = offline.teacher_for("Pong", env.action_space, seed=0)
    (played,) = offline.play(env, teacher, 1, seed=0, max_steps=100)
    offline.save([played], tmp_path / "a", env.observation_space, env.action_space)
    storage = replay.FrameStorage(compress)
    buffer = offline.load(tmp_path / "a").buffer(0.99, 3, storage=storage)
    assert np.array_equal([record.state for record in buffer], played.observations[:-1])
    assert 50 < storage.frame_count <= 104


@pytest.mark.parametrize("alpha", [None, 0.5])
def test_batches_go_on_exactly_from_a_state_that_has_no_records(alpha, saved):
    def batches(seed):
        buffer = toy(50).buffer(0.5, alpha=alpha, seed=seed)
        return offline.Batches(buffer, 8, beta=schedules.Linear(0.0, 1.0, 10))

    first, second = batches(0), batches(1)
    for batch in take(first, 3):
        if alpha:
            first.buffer.update_priorities(batch.indices, batch.rewards)
    second.load_state_dict(state := saved(first))
    assert state["buffer"]["records"] == {"fingerprint": toy(50).fingerprint}
    assert plain(take(second, 3)) == plain(take(first, 3))
    assert second.env_steps == 6


def test_a_state_is_refused_by_other_data_of_the_same_size(saved):
    with pytest.raises(InputError, match="no longer has the steps"):
        toy(actions=np.zeros(4)).buffer(0.5).load_state_dict(saved(toy().buffer(0.5)))


@pytest.mark.parametrize("size", [4, 16])
def test_a_file_that_changes_after_loading_is_refused(size, tmp_path):
    data = offline.load(write(tmp_path / "a.npz", arrays()))
    write(tmp_path / "a.npz", {k: np.concatenate([v, v])[:size] for k, v in arrays().items()})
    with pytest.raises(InputError, match="has changed since it was loaded"):
        data.buffer(0.5)


def test_a_fixed_weight_only_multiplies():
    weight = offline.PenaltyWeight(3.0)
    assert (weight(torch.tensor([1.0, 2.0])).tolist(), list(weight.parameters())) == ([3, 6], [])


def test_a_tuned_weight_settles_where_the_penalty_meets_its_budget():
    """The loss (x - 5)² + weight * x has its least at x = 2 when the weight is 6."""
    weight, x = offline.PenaltyWeight(1.0, budget=2.0), torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.SGD([{"params": [x], "lr": 0.2}, {"params": weight.parameters()}], 0.02)
    for _ in range(300):
        optimizer.zero_grad()
        ((x - 5) ** 2 + weight(x)).backward()
        optimizer.step()
    assert (x.item(), weight.value.item(), weight(x).item()) == pytest.approx((2, 6, 12), rel=1e-3)


def test_a_budget_that_cannot_be_met_leaves_the_weight_finite():
    weight = offline.PenaltyWeight(1.0, budget=0.0)
    optimizer = torch.optim.Adam(weight.parameters(), 5.0)
    for _ in range(50):
        optimizer.zero_grad()
        (loss := weight(torch.ones(1))).backward()
        optimizer.step()
    assert loss.item() == pytest.approx(1e6, rel=1e-3)


def test_proposals_estimate_the_integral_over_the_action_box_for_each_state():
    space = spaces.Box(np.float32([0, -1]), np.float32([3, 1]))
    states = {"slope": torch.tensor([1.0, -0.5])}
    policy = nets.SquashedPolicy(1, space.low, space.high)(torch.ones(2, 1))
    actions, densities = offline.propose_actions([policy], space, 20_000)
    assert actions.shape == (2, 40_000, 2)
    assert not densities.requires_grad
    q = offline.value_each(lambda pair: pair[0]["slope"] * pair[1][:, 0], states, actions)
    integrals = [2 * (math.exp(3 * slope) - 1) / slope for slope in (1, -0.5)]
    penalties = losses.continuous_cql_penalty(torch.zeros(2), q, densities)
    assert penalties.tolist() == pytest.approx(np.log(integrals), abs=0.03)
