"""What holds for any space and any net: saving, scaling and acting."""

import copy
import functools
import warnings

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import actions, agent, nets
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy
from tests import generated


def edit(rng, net):
    """Change some layers in place, as a user may after making a net.

    It returns whether a constructor's arguments can still describe the net.
    """
    described = True
    for layer in list(net.modules()):
        if isinstance(layer, nets.Dueling) and rng.integers(2):
            layer.advantage = generated.block(rng, 1)
        elif isinstance(layer, nets.MLP) and layer.out is not None and rng.integers(2):
            layer.out = nn.Sequential(nn.Linear(3, 5), nn.SiLU(), nn.Linear(5, 4))
            described = False
        elif isinstance(layer, nets.MLP) and layer.norms:
            layer.norms[0].eps, described = 2.0, False
        elif isinstance(layer, nets.Normalizer):
            layer._clip, described = 0.1, False
    return described


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_a_loaded_policy_gives_the_trained_ones_actions_inside_the_space(seed, tmp_path):
    rng = np.random.default_rng(seed)
    observations = generated.space(rng)
    choices = (generated.discrete, generated.fractional_box, generated.box)[seed % 3](rng)
    if seed % 3 == 2:  # Nothing keeps a bare layer within the bounds.
        head = nn.Linear(4, int(np.prod(choices.shape)))
    else:
        head = generated.pick(rng, [nets.policy_for, nets.deterministic_policy_for])(choices, 4)
    net = nn.Sequential(nets.encoder_for(observations, (4,)), generated.block(rng), head)
    described = edit(rng, net)
    for weight in head.parameters():
        nn.init.normal_(weight, std=generated.pick(rng, [1, 1000]))
    observations.seed(seed)
    states = [observations.sample() for _ in range(8)]
    net[:2](agent.DistributionAgent(net)._inputs(states))  # This moves any running statistics.

    trained, generator = Policy(net, action_space=choices), torch.get_rng_state()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        trained.save(tmp_path / "policy.ptan2")
    assert not (described and warned)
    assert torch.equal(torch.get_rng_state(), generator)
    loaded = load_policy(tmp_path, net=copy.deepcopy(net) if warned else None)
    inputs = agent.DistributionAgent(net)._inputs(states)
    assert torch.equal(loaded.net[:2](inputs), trained.net[:2](inputs))
    for state in states:
        assert np.array_equal(loaded(state), trained(state))
        assert loaded(state) in choices


@pytest.mark.filterwarnings("error")
def test_a_net_in_float64_is_rebuilt_so(tmp_path):
    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).double()
    Policy(net).save(tmp_path / "policy.ptan2")
    inputs = torch.randn(3, 4, dtype=torch.float64)
    assert torch.equal(load_policy(tmp_path).net(inputs), net(inputs))


@pytest.mark.parametrize("bounds", generated.BOUNDS)
@pytest.mark.parametrize("shape", [(3,), (2, 3), (3, 3, 2), (2, 4, 4)])
def test_what_a_net_is_fed_does_not_depend_on_the_dtype(bounds, shape):
    values = np.random.default_rng(0).integers(*bounds, (5, *shape), endpoint=True)
    dtypes, features = generated.dtypes_for(*bounds), []
    for declared, given in zip(dtypes * 2, dtypes + dtypes[::-1], strict=True):
        torch.manual_seed(0)
        box = spaces.Box(*bounds, shape, declared)
        encoder = nets.encoder_for(spaces.Dict(a=spaces.Tuple([box])), ())
        features.append(encoder({"a": (torch.from_numpy(values.astype(given)),)}))
    assert all(torch.equal(one, features[0]) for one in features)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Text(3),
        spaces.Sequence(spaces.Discrete(2)),
        spaces.Graph(spaces.Box(0, 1), None),
        spaces.OneOf([spaces.Discrete(2)]),
    ],
)
def test_a_space_of_no_fixed_size_is_refused_by_name(space):
    for make in (nets.encoder_for, agent.RandomAgent):
        with pytest.raises(InputError, match=type(space).__name__):
            make(spaces.Dict(inner=space))


class Ending(nn.Module):
    def __init__(self, body, end):
        super().__init__()
        self.body, self.end = body, end

    def forward(self, x):
        return self.end(self.body(x))


def agents_over(body):
    """Each with whether it is greedy."""
    best, box = actions.ArgmaxActionSelector(), spaces.Box(-9, 9, (4,))
    recurrent = nets.Recurrent(nets.MLP(4, ()), 4, nn.Identity())
    recurrent.encoder = body
    return [
        (agent.DQNAgent(body, best), True),
        (agent.DQNAgent(lambda x: body(x), best), True),
        (agent.DQNAgent(functools.partial(body.forward), best), True),
        (agent.DQNAgent(body, actions.EpsilonGreedyActionSelector(0.5)), False),
        (agent.PolicyAgent(body, apply_softmax=True), False),
        (agent.ActorCriticAgent(Ending(body, lambda x: (x.softmax(1), x[:, 0]))), False),
        (agent.DistributionAgent(Ending(body, nets.DiscretePolicy(4, 2))), False),
        (agent.DeterministicAgent(body, box), True),
        (agent.GreedyAgent(body, continuous=True), True),
        (agent.RecurrentAgent(recurrent, agent.GreedyAgent(recurrent.head, continuous=True)), True),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_acting_changes_nothing_in_the_net_and_greedy_play_is_not_random(seed):
    rng = np.random.default_rng(seed)
    body = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), generated.block(rng))
    nets.set_noise(body, False)
    body[2].train(seed % 2 == 0)
    weights, modes = copy.deepcopy(body.state_dict()), [layer.training for layer in body.modules()]
    for player, greedy in agents_over(body):
        for count in (1, 6):
            states = list(rng.normal(size=(count, 4)))
            first, second = (player(states, [player.initial_state()] * count)[0] for _ in "12")
            assert not greedy or np.array_equal(first, second)
    assert all(torch.equal(value, weights[name]) for name, value in body.state_dict().items())
    assert [layer.training for layer in body.modules()] == modes


@pytest.mark.parametrize("seed", range(40))
def test_random_actions_are_inside_any_bounded_space_and_can_be_resumed(seed, saved):
    space = generated.space(np.random.default_rng(seed))
    player, resumed = (agent.RandomAgent(space, hold=3, seed=own) for own in (seed, 99))
    player([0] * 4, [None] * 4)
    resumed.load_state_dict(saved(player))
    drawn, again = (one([0] * 4, [None] * 4)[0] for one in (player, resumed))
    for action, same in zip(drawn, again, strict=True):
        assert np.array_equal(spaces.flatten(space, action), spaces.flatten(space, same))
        assert action in space
