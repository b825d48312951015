import math

import pytest
import torch
from torch import nn

from ptan2 import agent, losses, masks, nets, values
from ptan2.errors import InputError

KINDS = [values.Mean(), values.Categorical(11, -1, 4), values.Quantile(4), values.Implicit(4)]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: type(kind).__name__)
ONE = torch.ones(1)


def net_of(kind, actions=2):
    """For one-hot states of three numbers."""
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(3, 32), nn.ReLU())
    return kind.q_net(encoder, 32, lambda size: nn.Linear(32, actions * size))


def prediction_of(kind, returns):
    """Of one state, in which each action is sure of its return."""
    q = torch.tensor([returns])
    if isinstance(kind, values.Categorical):
        support = torch.linspace(kind.v_min, kind.v_max, kind.atoms)
        return values.Prediction(q, ((q.unsqueeze(2) == support).float().log(), support))
    if isinstance(kind, values.Quantile):
        return values.Prediction(q, (q.unsqueeze(2).expand(-1, -1, kind.count),))
    return values.Prediction(q, (q,))


def mean_of(kind, targets):
    if isinstance(kind, values.Categorical):
        return (targets @ torch.linspace(kind.v_min, kind.v_max, kind.atoms)).item()
    return targets.mean().item()


@each_kind
def test_a_target_follows_the_best_action_or_the_online_nets_choice(kind):
    step = ONE, 0.5 * ONE, prediction_of(kind, [1.0, 3.0, 2.0])
    assert mean_of(kind, kind.target(*step)) == pytest.approx(2.5)
    assert mean_of(kind, kind.target(*step, torch.tensor([[0.0, 0, 9]]))) == pytest.approx(2)


@pytest.mark.parametrize("make", [values.Mean, values.Quantile, values.Implicit])
def test_a_soft_target_adds_the_entropy(make):
    kind = make(temperature=2.0)
    step = ONE, 0.5 * ONE, prediction_of(kind, [1.0, 3.0])
    soft_maximum = 2 * math.log(math.exp(0.5) + math.exp(1.5))
    assert mean_of(kind, kind.target(*step)) == pytest.approx(1 + 0.5 * soft_maximum)
    evenly = mean_of(kind, kind.target(*step, torch.zeros(1, 2)))
    assert evenly == pytest.approx(1 + 0.5 * (2 + 2 * math.log(2)))


@each_kind
def test_one_update_learns_the_returns_of_a_chain(kind):
    # In each of three states, action 1 pays 1 and action 0 nothing. The third ends the episode.
    places, actions = torch.arange(3).repeat_interleave(2), torch.arange(2).repeat(3)
    states, next_states = torch.eye(3)[places], torch.eye(3)[(places + 1) % 3]
    rewards, discounts = actions.float(), 0.5 * (places < 2)
    net = net_of(kind)
    target, optimizer = agent.TargetNet(net), torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(300):
        targets = kind.target(
            rewards, discounts, kind.predict_next(target.target_model, next_states)
        )
        costs, priorities = kind.loss(kind.predict(net, states), actions, targets)
        optimizer.zero_grad()
        costs.mean().backward()
        optimizer.step()
        target.alpha_sync(0.9)
    assert costs.shape == priorities.shape == (6,)
    expected = torch.tensor([[0.75, 1.75], [0.5, 1.5], [0, 1]])
    torch.testing.assert_close(net(torch.eye(3)), expected, atol=0.1, rtol=0)


@each_kind
def test_a_target_never_follows_an_illegal_action(kind):
    net = masks.Masked(net_of(kind))
    states = {"observation": torch.eye(3)[:2], "action_mask": torch.eye(2)}
    illegal = ~torch.eye(2, dtype=torch.bool)
    assert torch.equal(kind.predict(net, states).q.isneginf(), illegal)
    ahead = kind.predict_next(net, states)
    assert torch.equal(ahead.q.isneginf(), illegal)
    step = torch.zeros(2), torch.ones(2), ahead
    torch.testing.assert_close(kind.target(*step), kind.target(*step, torch.eye(2)))


def test_a_mean_has_its_penalty_as_the_loss_and_its_error_as_the_priority():
    kind = values.Mean(losses.squared)
    found = kind.loss(prediction_of(kind, [9.0, 4.0]), torch.tensor([1]), ONE)
    assert [one.item() for one in found] == [9, 3]


@pytest.mark.parametrize("choice_count", [0, 32])
def test_an_implicit_target_chooses_by_other_fractions_if_it_has_any(choice_count):
    kind = values.Implicit(4, choice_count=choice_count)
    q, (quantiles,) = kind.predict_next(net_of(kind), torch.eye(3))
    assert quantiles.shape == (3, 2, 4)
    assert torch.equal(q, quantiles.mean(dim=2)) == (choice_count == 0)


@pytest.mark.parametrize("dueling", [False, True])
def test_a_first_spread_gives_each_action_small_returns(dueling):
    def make_head(size):
        if dueling:
            return nets.Dueling(nn.Linear(1, size), nn.Linear(1, 2 * size, bias=False))
        return nn.Linear(1, 2 * size)

    net = values.Categorical(4, -2, 4, first_spread=2).q_net(nn.Identity(), 1, make_head)
    assert net.logits(torch.zeros(1, 1)).tolist() == [[[-1, 0, -1, -2]] * 2]


def test_a_net_of_another_kind_is_refused():
    with pytest.raises(InputError, match=r"needs a nets\.Quantiles, .* not a Categorical"):
        values.Quantile().predict(net_of(KINDS[1]), torch.eye(3))
