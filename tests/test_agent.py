import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import agent, nets, returns
from ptan2.actions import ArgmaxActionSelector
from ptan2.errors import InputError
from ptan2.experience import RolloutSource
from tests.toys import DEVICES, Always, plain

GREEDY = ArgmaxActionSelector()


def identity(dtype=torch.float32):
    layer = nn.Linear(2, 2, bias=False, dtype=dtype)
    nn.init.eye_(layer.weight)
    return layer


@pytest.mark.parametrize("device", DEVICES)
def test_float64_observations_reach_a_float32_net(device):
    player = agent.DQNAgent(identity().to(device), GREEDY)
    chosen, states = player([np.array([0.0, 1.0]), np.array([3.0, 2.0])])
    assert (chosen.tolist(), states) == ([1, 0], [None, None])


@pytest.mark.parametrize(
    "make",
    [
        lambda net, **options: agent.DQNAgent(net, GREEDY, **options),
        lambda net, **options: agent.DQNAgent(net.forward, GREEDY, **options),
        agent.PolicyAgent,
        agent.ActorCriticAgent,
        agent.DistributionAgent,
        agent.GreedyAgent,
        lambda net, **options: agent.DeterministicAgent(net, spaces.Box(-1, 1), **options),
        lambda net, **options: agent.RecurrentAgent(net, Always(), **options),
    ],
)
def test_an_agent_follows_its_nets_device_unless_it_is_given_one(make):
    net = nets.Recurrent(identity(), 2, identity()).to("meta")
    assert (make(net).device.type, make(net, device="cpu").device.type) == ("meta", "cpu")


def test_a_net_of_buffers_has_a_device_and_a_plain_function_has_the_cpu():
    net = nn.BatchNorm1d(2, affine=False).to("meta")
    assert agent.DQNAgent(net, GREEDY).device.type == "meta"
    assert agent.DQNAgent(lambda states: net(states), GREEDY).device.type == "cpu"


@pytest.mark.parametrize("device", DEVICES)
def test_a_net_may_move_after_its_agent_is_made(device):
    net = identity()
    player = agent.DQNAgent(net, GREEDY)
    net.to(device)
    assert player([np.array([0.0, 1.0])])[0].tolist() == [1]


def test_a_float64_net_keeps_its_precision():
    assert agent.DQNAgent(identity(torch.float64), GREEDY)([np.array([1, 1 + 1e-12])])[0] == [1]


def test_a_model_may_be_a_lambda_over_a_dict():
    player = agent.DQNAgent(lambda x: (x["a"] * x["sign"][:, None]).bfloat16(), GREEDY)
    observations = [{"a": np.array([1.0, 2.0]), "sign": sign} for sign in (1, -1, 1)]
    assert player(observations)[0].tolist() == [1, 0, 1]
    assert player({"a": np.ones((3, 2)), "sign": np.ones(3)})[1] == [None] * 3


def test_preprocessors_keep_or_cast_the_dtype():
    frames = [np.ones((2, 2), np.uint8)[::-1]] * 3
    assert plain(agent.default_states_preprocessor(frames))[:2] == ("uint8", (3, 2, 2))
    assert plain(agent.float32_preprocessor(frames))[:2] == ("float32", (3, 2, 2))


def test_a_policy_agent_draws_from_the_softmax():
    player = agent.PolicyAgent(identity(), apply_softmax=True)
    assert player([np.log([1, 3])] * 10_000)[0].mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("count", [1, 3])
def test_an_actor_critics_state_is_its_value(count):
    player = agent.ActorCriticAgent(lambda x: (x, 7 * x[:, 1:]))
    chosen, values = player([np.array([0.0, 1.0])] * count)
    assert (chosen.tolist(), values) == ([1] * count, [7.0] * count)


def test_a_missing_device_is_named():
    with pytest.raises(InputError, match="'cuda:99' is not available"):
        agent.DQNAgent(identity(), GREEDY, "cuda:99")


def test_the_warm_up_is_random_for_its_steps_and_survives_a_save(saved):
    first, second = (
        agent.RandomWarmup(Always(9), spaces.Discrete(3, start=-1), 200, seed=0) for _ in range(2)
    )
    rows = [None] * 100
    assert set(first(rows, rows)[0]) == {-1, 0, 1}
    second.load_state_dict(saved(first))
    assert np.array_equal(second(rows, rows)[0], first(rows, rows)[0])
    assert set(second(rows, rows)[0]) == {9}


def test_a_held_action_changes_at_its_rate():
    player = agent.RandomWarmup(Always(), spaces.Discrete(10**6), 10**6, hold=10, seed=0)
    first, second = (player(None, [None] * 10_000)[0] for _ in range(2))
    assert (first != second).mean() == pytest.approx(0.1, abs=0.01)


def test_a_random_box_action_stays_in_its_bounds():
    space, rows = spaces.Box(np.float32([0, 5]), np.float32([1, 6])), [None] * 50
    assert all(map(space.contains, agent.RandomWarmup(Always(), space, 50)(rows, rows)[0]))


def test_alpha_weighs_the_old_target_and_counters_are_copied():
    shared = identity()
    net = nn.Sequential(shared, nn.BatchNorm1d(2), shared)
    target = agent.TargetNet(net)
    nn.init.constant_(shared.weight, 5)
    net(torch.randn(4, 2))
    target.alpha_sync(0.75)
    assert target.target_model[0].weight.tolist() == [[2, 1.25], [1.25, 2]]
    assert target.target_model[1].num_batches_tracked == 1
    target.sync()
    assert plain(target.state_dict()) == plain(dict(net.state_dict()))


def test_a_forward_pass_leaves_a_target_as_it_is():
    target = agent.TargetNet(nn.Sequential(identity(), nn.BatchNorm1d(2), nn.Dropout()))
    before, x = plain(target.state_dict()), torch.randn(8, 2)
    assert torch.equal(target.target_model(x), target.target_model(x))
    assert not target.target_model(x).requires_grad
    assert plain(target.state_dict()) == before


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (spaces.Box(-1, 1, (1,), np.int32), [-1, 0, 1]),
        (spaces.Box(253, 255, (1,), np.uint8), [253, 254, 255]),
        (spaces.Box(0, 1, (1,), np.bool_), [False, True]),
        (spaces.MultiDiscrete([3], start=[-5]), [-5, -4, -3]),
        (spaces.MultiBinary(1), [0, 1]),
    ],
)
def test_random_whole_numbers_are_equally_likely(space, values):
    warmup = agent.RandomWarmup(agent.RandomAgent(space), space, 10, seed=0)
    drawn, counts = np.unique(warmup([0] * 6000, [None] * 6000)[0], return_counts=True)
    assert drawn.tolist() == values
    assert counts / 6000 == pytest.approx(1 / len(values), abs=0.02)


def test_no_states_make_an_empty_tensor():
    assert agent.default_states_preprocessor([]).shape == (0,)


def test_a_layer_that_explores_in_training_mode_still_does_and_modes_survive_an_error():
    class Exploring(nn.Module):
        def forward(self, x):
            return -x if self.training else x

    net = nn.Sequential(nn.BatchNorm1d(2), Exploring())
    player = agent.GreedyAgent(net)
    assert player([np.float32([0, 1])])[0].tolist() == [0]
    with pytest.raises(RuntimeError):
        player([np.zeros(3)])
    assert net[0].training


def test_a_rollouts_value_estimates_change_nothing_in_the_critic():
    shared = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())
    net = nets.ActorCritic(shared, nets.DiscretePolicy(4, 2), nn.Linear(4, 1), nets.Normalizer(4))
    source = RolloutSource(
        gym.make("CartPole-v1"), agent.DistributionAgent(net), 0.9, 5, env_seed=0
    )
    rollout = next(iter(source))
    first, second = (returns.estimate(rollout, net.value) for _ in "12")
    net.track_states(first.states)
    assert torch.equal(first.returns, second.returns)
    assert shared[0].num_batches_tracked == 0
