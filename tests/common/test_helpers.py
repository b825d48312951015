import os

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from ptan2 import experience
from ptan2.common import utils
from ptan2.common.runfile import RunFile
from tests.toys import take


def test_returns_stop_at_an_ending():
    assert experience.discount_with_dones([1, 2, 4], [False, True, False], 0.5) == [2, 2, 4]
    rewards, dones = np.array([[1.0, 1.0], [4.0, 4.0]]), np.array([[False, True], [False, False]])
    assert experience.vector_rewards(list(rewards), list(dones), 0.5).tolist() == [3, 1]


def test_recorded_episodes_give_every_whole_slice():
    source = experience.ExperienceSourceBuffer(["abc", "x", "de"], 2, seed=0)
    assert set(take(source, 50)) == {"ab", "bc", "de"}


def test_the_naive_buffer_is_prioritized():
    buffer = experience.PrioReplayBufferNaive(exp_source="ab", buf_size=2, prob_alpha=1, seed=0)
    buffer.populate(count=2)
    buffer.update_priorities(batch_indices=[0, 1], batch_priorities=[1, 3])
    assert buffer.sample(10_000)[0].count("b") == pytest.approx(7500, abs=150)


def test_trackers_write_means(tmp_path):
    with utils.TBMeanTracker(SummaryWriter(tmp_path), 2) as tracker:
        for step, value in enumerate([1, np.array([2, 4]), torch.tensor([4, 6]), 7.0, 99]):
            tracker.track("x", value, step)
    written = EventAccumulator(str(tmp_path)).Reload().Scalars("x")
    assert [(e.step, e.value) for e in written] == [(1, 2), (3, 6)]
    with utils.RewardTracker(SummaryWriter(tmp_path)) as tracker:
        means = [tracker.reward(i, i) for i in range(120)]
    assert (means[29], means[30], means[-1]) == (None, 15, 69.5)


def test_a_moving_window_and_a_weighted_loss():
    queue = utils.SMAQueue(3)
    assert queue.mean() is None
    queue += [9, 1, 2]
    queue += 6
    assert (queue.min(), queue.mean(), queue.max(), len(queue)) == (1, 3, 6, 3)
    errors = torch.tensor([[1.0, 2.0], [3.0, 0.0]])
    assert utils.WeightedMSELoss()(errors, 0 * errors, torch.tensor([1.0, 2.0])) == 11.5


@pytest.mark.parametrize("size", [1, 8, 13])
def test_segment_trees_agree_with_a_list(size):
    sums, mins = utils.SumSegmentTree(size), utils.MinSegmentTree(size)
    values = np.random.randint(1, 9, size)
    for i, value in enumerate(values):
        sums[i] = mins[i] = value
    for start in range(size):
        assert sums.find_prefixsum_idx(values[:start].sum() + 0.5) == start
        for end in range(start + 1, size + 1):
            assert sums.sum(start, end) == values[start:end].sum()
            assert mins.min(start, end) == values[start:end].min()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_run_file_follows_edits_and_tweaks(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    text = "[defaults]\r\ntweak_file = true\r\n[learning]\r\nlr = {}\r\n"
    (path := tmp_path / "run.ini").write_bytes(text.format(1).encode(encoding))
    settings = RunFile(path)
    path.write_bytes(text.format(2).encode(encoding))
    os.utime(path, (0, 0))
    assert (settings.check_and_reload(), settings.getint("learning", "lr")) == ([], 2)
    (tmp_path / "tweak.ini").write_text("[learning]\nlr = 3")
    assert (settings.check_and_reload(), settings["learning"]["lr"]) == ([("learning", "lr")], "3")
