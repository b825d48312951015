import signal
import tracemalloc
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from ptan2 import actions, agent, experience, losses, nets, replay
from ptan2._data._random import seed_globals
from ptan2.checkpoint import Checkpoint
from ptan2.errors import DivergedError, InputError
from tests.toys import DEVICES, Always, plain


def own_loop(path, seed, device, interrupt_at=None):
    seed_globals(seed)
    net = nn.Sequential(nets.MLP(4, [8]), nets.NoisyLinear(8, 2)).to(device)
    optimizer, progress = torch.optim.Adam(net.parameters()), {"updates": 0}
    player = agent.DQNAgent(net, actions.EpsilonGreedyActionSelector(0.3), device)
    source = experience.ExperienceSourceFirstLast(
        gym.make("CartPole-v1"), player, 0.9, 3, env_seed=seed
    )
    buffer = experience.PrioritizedReplayBuffer(source, 50, 0.6)
    batches = replay.BatchStream(buffer, 8, warmup=20, device=device)
    parts = dict(net=net, optimizer=optimizer, source=source, buffer=buffer, batches=batches)
    with Checkpoint(path, parts | {"progress": progress}) as checkpoint:
        for batch in batches:
            targets = losses.q_target(batch.rewards, batch.discounts, net(batch.next_states))
            errors = losses.td_error(net(batch.states), batch.actions, targets)
            progress["updates"] += 1
            if progress["updates"] == interrupt_at:
                signal.raise_signal(signal.SIGINT)  # In the middle of an update.
            optimizer.zero_grad()
            losses.huber(errors).mean().backward()
            optimizer.step()
            buffer.update_priorities(batch.indices, errors.abs())
            if checkpoint.poll() or progress["updates"] == 80:
                break
    return progress["updates"], source.pop_rewards_steps(), plain(net.state_dict())


@pytest.mark.parametrize("device", DEVICES)
def test_a_users_loop_resumes_exactly_after_ctrl_c(tmp_path, device):
    handler = signal.getsignal(signal.SIGINT)
    expected = own_loop(tmp_path / "whole", 0, device)
    assert own_loop(tmp_path / "cut", 0, device, interrupt_at=41)[0] == 41
    assert own_loop(tmp_path / "cut", 99, device) == expected
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_full_disk_keeps_the_old_checkpoint_and_the_run(tmp_path):
    resource = pytest.importorskip("resource")
    part = {"values": np.zeros(3)}
    checkpoint = Checkpoint(tmp_path / "state", {"part": part}, seconds=0)
    checkpoint.save()
    checkpoint.save_soon()
    part["values"], limits = np.ones(10**6), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.warns(UserWarning, match="Could not save"):
            assert not checkpoint.poll()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    checkpoint.load()
    assert (part["values"].tolist(), list(tmp_path.iterdir())) == ([0, 0, 0], [checkpoint.path])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_diverged_weights_never_replace_a_good_checkpoint(tmp_path, bad):
    net = nn.Linear(1, 1)
    checkpoint = Checkpoint(tmp_path / "state", {"net": net})
    checkpoint.save()
    nn.init.constant_(net.bias, bad)
    with pytest.raises(DivergedError, match="'net'"):
        checkpoint.save()
    checkpoint.load()
    assert net.bias.isfinite()


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"net": nn.Linear(2, 1)}, r"'net' .* does not match.*size mismatch"),
        ({"policy": nn.Linear(1, 1)}, r"holds the parts \['net'\]"),
        ({"net": 5}, "no load_state_dict"),
    ],
)
def test_mismatched_parts_are_named(tmp_path, parts, cause):
    Checkpoint(tmp_path / "state", {"net": nn.Linear(1, 1)}).save()
    with pytest.raises(InputError, match=cause):
        Checkpoint(tmp_path / "state", parts).load()


def test_a_dicts_tensors_and_containers_are_refilled_in_place(tmp_path):
    Checkpoint(tmp_path / "s", {"d": {"t": torch.ones(1), "q": {(0, 1): 2.0}, "log": [3]}}).save()
    tensor, table, log = torch.zeros(1, requires_grad=True), defaultdict(float), []
    Checkpoint(tmp_path / "s", {"d": {"t": tensor, "q": table, "log": log}}).load()
    assert (tensor.item(), table[0, 1], table["new"], log) == (1, 2, 0, [3])


def test_what_cannot_be_saved_is_found_at_the_first_poll(tmp_path):
    with pytest.raises(TypeError, match="complex"):
        Checkpoint(tmp_path / "state", {"part": {"x": 1j}}).poll()
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        Checkpoint(tmp_path / "file" / "state", {}).poll()


def test_saving_a_list_of_small_records_does_not_double_the_memory(tmp_path):
    player = agent.RandomWarmup(Always(), gym.spaces.Discrete(2), 10**6)
    source = experience.ExperienceSourceFirstLast(gym.make("CartPole-v1"), player, 0.9, 3)
    buffer = experience.ExperienceReplayBuffer(source, 10_000)
    checkpoint = Checkpoint(tmp_path / "state", {"buffer": buffer})
    tracemalloc.start()
    buffer.populate(10_000)
    before = tracemalloc.get_traced_memory()[0]
    checkpoint.save()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * before
    records = plain(buffer.buffer)
    checkpoint.load()
    assert plain(buffer.buffer) == records


def test_state_for_a_selector_that_keeps_none_is_refused(tmp_path):
    def saver(selector):
        return Checkpoint(tmp_path / "c", {"agent": agent.DQNAgent(nn.Identity(), selector)})

    saver(actions.EpsilonGreedyActionSelector()).save()
    with pytest.raises(InputError, match=r"'agent' .* does not match.*ArgmaxActionSelector"):
        saver(actions.ArgmaxActionSelector()).load()
