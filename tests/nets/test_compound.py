import math
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import Categorical
from torch.testing import assert_close

from ptan2 import agent, losses, nets
from ptan2._util import _nest
from ptan2.collect import ExperienceSourceFirstLast, RolloutSource
from ptan2.errors import DivergedError, InputError
from tests.toys import DEVICES, ENV_KINDS, Toy, many, plain, take

NESTED = spaces.Dict(
    gear=spaces.Discrete(3, start=-1),
    pedals=spaces.Tuple([spaces.Box(0.2, 0.8, (2,), np.float64), spaces.Box(-1, 1, (1,))]),
    panel=spaces.Dict(
        lamps=spaces.MultiBinary(2), dials=spaces.MultiDiscrete([2, 4], start=[5, 0])
    ),
)
SPACES = [
    spaces.MultiDiscrete([3, 3, 2], start=[-1, 10, 0]),
    spaces.MultiDiscrete([[2, 3], [1, 3]], np.int8),
    spaces.MultiBinary((2, 2)),
    spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=4)]),
    spaces.Dict(turn=spaces.Box(-1, 1, ())),
    NESTED,
]


def normal_cdf(z):
    return math.erfc(-z / math.sqrt(2)) / 2


def test_the_parts_of_an_action_multiply_their_probabilities_and_add_their_entropies():
    parts = [[0.25, 0.75], [0.5, 0.5], [0.1, 0.0, 0.9]]
    logits = torch.tensor([[p for part in parts for p in part]]).log().requires_grad_()
    policy = nets.MultiCategorical(logits + 7, [2, 2, 3], torch.tensor([-1, 0, 10]))
    draws = policy.sample((4000,))[:, 0]
    entropy = 0
    for a, b, c in product(range(2), range(2), range(3)):
        action, chance = torch.tensor([[a - 1, b, c + 10]]), parts[0][a] * 0.5 * parts[2][c]
        assert policy.log_prob(action).exp().item() == pytest.approx(chance, abs=1e-6)
        share = (draws == action).all(dim=1).float().mean().item()
        assert share == pytest.approx(chance, abs=0.025 if chance else 0)
        entropy -= chance * math.log(chance or 1)
    assert policy.entropy().item() == pytest.approx(entropy, abs=1e-5)
    assert policy.mode.tolist() == [[0, 0, 12]]
    (100 * policy.entropy()).backward()
    assert logits.grad.isfinite().all()


def test_the_entropy_of_a_masked_softmax_has_a_finite_gradient():
    logits = torch.tensor([[0.0, -math.inf, 0.0]], requires_grad=True)
    entropy = losses.entropy(Categorical(logits=logits))
    (100 * entropy).backward()
    assert entropy.item() == pytest.approx(math.log(2))
    assert_close(logits.grad, torch.zeros(1, 3), atol=1e-4, rtol=0)


def test_a_clipped_draw_has_the_probability_of_its_tail():
    head = nets.ClippedGaussianPolicy(1, [-1], [1], std=2)
    nn.init.constant_(head.mean.bias, 0.5)
    policy = head(torch.zeros(3, 1))
    density = math.exp(-(0.25**2) / 2) / (2 * math.sqrt(2 * math.pi))
    expected = [normal_cdf(-0.75), density, normal_cdf(-0.25)]
    found = policy.log_prob(torch.tensor([[-1.0], [0.0], [1.0]])).exp()
    assert found.tolist() == pytest.approx(expected, abs=1e-6)
    draws = policy.sample((2000,))
    assert (draws.min(), draws.max()) == (-1, 1)
    assert (draws == 1).float().mean().item() == pytest.approx(expected[2], abs=0.02)


def test_a_nest_of_actions_has_the_sums_of_its_items():
    space = spaces.Dict(a=spaces.Discrete(3, start=1), b=spaces.Tuple([spaces.Box(-2, 2, (2,))]))
    policy = nets.policy_for(space, 1, std=0.5, compound=True)(torch.zeros(1, 1))
    action = {"a": torch.tensor([3]), "b": (torch.tensor([[0.0, 1.0]]),)}
    log_prob = -math.log(3) - math.log(2 * math.pi) - 0.5
    assert policy.log_prob(action).tolist() == pytest.approx([log_prob])
    assert policy.entropy().tolist() == pytest.approx([math.log(3 * 2 * math.pi * math.e)])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_draws_and_modes_are_in_the_space_and_survive_rebuilding(space, device):
    head = nets.policy_for(space, 3, std=3, compound=True)
    rebuilt = nets.from_blueprint(nets.blueprint_of(head, strict=True))
    nets.load_weights(rebuilt, head.state_dict())
    states = 100 * np.random.default_rng(0).normal(size=(20, 3))
    drawn, _ = agent.DistributionAgent(head.to(device), device)(states)
    greedy, _ = agent.GreedyAgent(head, device)(states)
    assert len(drawn) == len(greedy) == 20
    assert all(action in space for action in [*drawn, *greedy])
    assert plain(agent.GreedyAgent(rebuilt.to(device), device)(states)[0]) == plain(greedy)


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize("space", [SPACES[3], NESTED], ids=["tuple", "dict"])
def test_a_source_records_the_nest_that_each_env_got(kind, space):
    class Listening(Toy):
        action_space = space

        def step(self, action):
            assert action in space
            sent.append(spaces.flatten(space, action).tolist())
            return super().step(action)

    head = nets.policy_for(space, 5, std=3, compound=True)
    net = nn.Sequential(nets.encoder_for(Toy.observation_space, ()), head)
    player, sent = agent.DistributionAgent(net), []
    (rollout,) = take(RolloutSource(many(kind, [Listening] * 2), player, 0.5, 3), 1)
    actions, batched = rollout.flat(rollout.actions), gym.vector.utils.batch_space(space, 6)
    rows = gym.vector.utils.iterate(batched, _nest.map_leaves(torch.Tensor.numpy, actions))
    assert [spaces.flatten(space, row).tolist() for row in rows] == sent
    assert net(rollout.flat(rollout.states)).log_prob(actions).shape == (6,)

    sent.clear()
    records = take(ExperienceSourceFirstLast(many(kind, [Listening] * 2), player, 0.5, 1), 2)
    assert [spaces.flatten(space, record.action).tolist() for record in records] == sent[:2]


@pytest.mark.parametrize("player", [agent.DistributionAgent, agent.GreedyAgent])
@pytest.mark.parametrize("space", SPACES[2:], ids=["binary", "tuple", "float", "nested"])
def test_a_compound_policy_of_nan_says_that_it_diverged(player, space):
    with pytest.raises(DivergedError):
        player(nets.policy_for(space, 1, compound=True))(np.full((1, 1), np.nan))


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Dict(), "at least one item"),
        (spaces.Tuple([spaces.Text(3)]), "Text"),
        (spaces.Dict(a=spaces.Box(0, 3, (2,), np.int64)), "integer-array"),
    ],
)
def test_actions_that_no_head_gives_are_named(space, cause):
    with pytest.raises(InputError, match=cause):
        nets.policy_for(space, 1, compound=True)
