import os
import signal

import gymnasium as gym
import psutil
import pytest
from torch import nn

from ptan2 import actions, agent
from ptan2.distributed import ProcessSource
from ptan2.errors import InputError, WorkerError
from ptan2.experience import ExperienceSourceFirstLast
from tests.toys import Always, Toy, plain, take


def test_it_yields_what_a_local_source_does_and_leaves_no_process():
    local = ExperienceSourceFirstLast(Toy("truncated"), Always(), 0.5, 2)
    with ProcessSource(lambda: Toy("truncated"), Always(), 0.5, 2, chunk_size=8) as source:
        assert plain(take(source, 40)) == plain(take(local, 40))
        assert (source.pop_rewards_steps(), source.env_steps) == ([(10, 4)] * 10, 40)
        pid = source.pid
    assert not psutil.pid_exists(pid)


def cartpole(seed=0):
    net, selector = nn.Linear(4, 2), actions.EpsilonGreedyActionSelector(0.0)
    nn.init.zeros_(net.weight), nn.init.zeros_(net.bias)
    player = agent.DQNAgent(net, selector)
    options = {"env_seed": seed, "chunk_size": 8, "sync_every": 8}
    return ProcessSource(lambda: gym.make("CartPole-v1"), player, 0.9, **options)


def test_new_weights_and_epsilon_reach_the_actor_and_a_restored_one_goes_on_exactly(saved):
    with cartpole() as source, cartpole(seed=5) as copy:
        assert {e.action for e in take(source, 40)} == {0}
        source.agent.model.bias.data[1] = copy.agent.model.bias.data[1] = 1
        assert {e.action for e in take(source, 60)[24:]} == {1}
        source.agent.action_selector.epsilon = 1.0
        assert {e.action for e in take(source, 61)[24:]} == {0, 1}
        copy.load_state_dict(saved(source))
        assert plain(take(copy, 100)) == plain(take(source, 100))


def test_a_dead_actor_is_an_error_that_names_it():
    with ProcessSource(Toy, Always(), 0.5) as source:
        take(source, 1)
        os.kill(source.pid, signal.SIGKILL)
        with pytest.raises(WorkerError, match=rf"ptan2-actor \(pid {source.pid}\) died"):
            take(source, 1000)


def test_an_envs_error_arrives_with_its_traceback():
    with pytest.raises(WorkerError, match=r"(?s)Traceback.*ZeroDivisionError"):
        take(ProcessSource(lambda: 1 / 0, Always(), 0.5), 1)


def test_an_env_in_place_of_its_maker_is_refused():
    with pytest.raises(InputError, match="function that makes the env"):
        ProcessSource(Toy(), Always(), 0.5)


def test_a_net_inside_a_lambda_is_kept_in_sync():
    net = nn.Linear(4, 2)
    net.bias.data[0] = 100
    player = agent.DQNAgent(lambda x: net(x), actions.ArgmaxActionSelector())
    with ProcessSource(
        lambda: gym.make("CartPole-v1"), player, 0.9, chunk_size=8, sync_every=8
    ) as source:
        assert {e.action for e in take(source, 16)} == {0}
        net.bias.data[1] = 200
        assert {e.action for e in take(source, 60)[30:]} == {1}
