import os
import signal

import gymnasium as gym
import psutil
import pytest
import torch
from torch import nn

from ptan2 import optim
from ptan2.distributed import Trials, WorkerSource
from ptan2.errors import InputError, WorkerError
from ptan2.experience import RolloutSource
from tests.toys import Always, Toy


def spawned():
    return [child for child in psutil.Process().children() if "spawn_main" in str(child.cmdline())]


def cartpole():
    return gym.make("CartPole-v1")


def by_hand(weights, seed, limit):
    env = cartpole()
    observation, _ = env.reset(seed=seed)
    for steps in range(1, limit + 1):
        action = int((weights.view(2, 4).numpy() @ observation).argmax())
        observation, _, over, _, _ = env.step(action)
        if over or steps == limit:
            return steps


@pytest.mark.parametrize("workers", [0, 2])
def test_trials_score_each_candidate_as_a_plain_loop_does(workers):
    net, seeds = nn.Linear(4, 2, bias=False), range(9)
    before, vectors = net.weight.clone(), torch.stack([optim.seeded_noise(s, 8) for s in seeds])
    with Trials(cartpole, net, workers, max_steps=40, env_seed=5) as trials:
        first = trials.scores(vectors).tolist()
        second = trials.scores(seeds, lambda seed: optim.seeded_noise(seed, 8)).tolist()
        assert len(spawned()) == workers
        with pytest.raises((InputError, WorkerError), match="has 8 weights"):
            trials.scores([torch.ones(3)])
    assert [first, second] == [[by_hand(v, seed, 40) for v in vectors] for seed in (5, 6)]
    assert min(first) < max(first) == 40
    assert trials.env_steps == sum(first + second)
    assert trials.pop_total_rewards() == first + second
    assert torch.equal(net.weight, before)
    assert not spawned()


def test_gradients_are_one_update_old_and_a_dead_worker_is_named():
    def make_source(local, seed):
        return RolloutSource(Toy(), Always(), 0.5, 4, env_seed=seed)

    def work(local, rollout):  # The gradient is 10 times the weight.
        loss = rollout.rewards.sum() * local.weight.square().sum() / 2
        return torch.autograd.grad(loss, local.weight)[0]

    net, gradients = nn.Linear(1, 1), []
    with WorkerSource(make_source, net, work, workers=2) as source:
        net.weight.data[:] = 1
        for _, gradient in zip(range(4), source, strict=False):
            gradients.append(gradient.item())
            net.weight.data += 1
        assert gradients == [10, 10, 20, 30]
        assert (source.env_steps, source.pop_rewards_steps()) == (16, [(10, 4)] * 4)
        os.kill(spawned()[0].pid, signal.SIGTERM)
        with pytest.raises(WorkerError, match="ptan2-worker-"):
            list(zip(range(9), source, strict=False))
        assert source.state_dict()["workers"].count(None) == 1
    assert not spawned()
