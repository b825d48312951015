import math

import pytest
import torch
from torch import tensor
from torch.distributions import Normal

from ptan2 import losses
from ptan2.errors import InputError

Q = tensor([[1.0, 2.0, 3.0], [1.0, 2.0, 3.0]])
TAKEN = tensor([0, 2])


def test_the_data_term_is_the_recorded_actions_value_and_not_the_mean():
    assert losses.cql_penalty(Q, TAKEN).tolist() == pytest.approx([2.4076, 0.4076], abs=1e-4)


def test_the_penalty_pushes_down_by_the_softmax_and_lifts_the_recorded_action():
    q = Q.clone().requires_grad_()
    losses.cql_penalty(q, TAKEN)[0].backward()
    assert q.grad.flatten().tolist() == pytest.approx([-0.91, 0.2447, 0.6652, 0, 0, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [
        (2.0, 2 * math.log(1 + math.exp(0.5) + math.e)),
        (1e-3, 3 - 1),  # The maximum.
        (1e3, 2 - 1 + 1e3 * math.log(3)),  # The mean, and a constant.
    ],
)
def test_the_temperature_moves_the_penalty_from_the_maximum_to_the_mean(temperature, expected):
    assert losses.cql_penalty(Q, TAKEN, temperature)[0].item() == pytest.approx(expected, abs=1e-3)


def test_the_penalty_ignores_a_shift_and_survives_huge_values():
    assert torch.equal(losses.cql_penalty(Q + 1e6, TAKEN), losses.cql_penalty(Q, TAKEN))
    assert losses.cql_penalty(1e4 * Q, TAKEN).tolist() == [2e4, 0]


def test_the_least_penalty_is_at_the_datas_own_action_frequencies():
    q, taken = torch.zeros(1, 3, requires_grad=True), tensor([0, 0, 0, 0, 0, 1, 1, 2])
    for _ in range(200):
        (gradient,) = torch.autograd.grad(losses.cql_penalty(q.expand(8, 3), taken).mean(), q)
        q = q - gradient
    assert q.softmax(1)[0].tolist() == pytest.approx([5 / 8, 2 / 8, 1 / 8], abs=1e-3)


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_each_drawn_action_is_divided_by_its_density(temperature):
    q, densities = tensor([[1.0, 3.0]]), tensor([[0.5, 2.0]])
    penalty = losses.continuous_cql_penalty(tensor([0.5]), q, densities.log(), temperature)
    integral = (math.exp(1 / temperature) / 0.5 + math.exp(3 / temperature) / 2) / 2
    assert penalty.item() == pytest.approx(temperature * math.log(integral) - 0.5)


@pytest.mark.parametrize("temperature", [1.0, 0.5])
@pytest.mark.parametrize("proposal", [Normal(0.0, 1.0), Normal(1.0, 3.0)], ids=str)
def test_the_estimate_is_the_integral_whatever_draws_the_actions(proposal, temperature):
    drawn = proposal.sample((1, 100_000))
    penalty = losses.continuous_cql_penalty(
        tensor([0.0]), -(drawn**2), proposal.log_prob(drawn), temperature
    )
    integral = math.sqrt(math.pi * temperature)  # Of exp(-a²/τ).
    assert penalty.item() == pytest.approx(temperature * math.log(integral), abs=0.02)


def test_drawing_each_action_once_gives_the_discrete_penalty():
    uniform = torch.full_like(Q, -math.log(3))
    continuous = losses.continuous_cql_penalty(losses.of_actions(Q, TAKEN), Q, uniform, 0.7)
    assert torch.allclose(continuous, losses.cql_penalty(Q, TAKEN, 0.7))


def test_the_penalty_trains_the_critic_and_not_the_policy_that_drew():
    data_q, q, densities = (torch.zeros(shape, requires_grad=True) for shape in (1, (1, 4), (1, 4)))
    losses.continuous_cql_penalty(data_q, q, densities).backward()
    assert (data_q.grad.item(), q.grad.tolist(), densities.grad) == (-1, [[0.25] * 4], None)


def test_the_multiplier_rises_above_the_budget_and_falls_below_it():
    log_weight = tensor(math.log(2), requires_grad=True)
    penalties = tensor([8.0, 4.0], requires_grad=True)
    each = losses.lagrange_loss(log_weight, penalties, 5.0)
    assert each.tolist() == pytest.approx([-6, 2])
    each.sum().backward()
    assert (log_weight.grad.item(), penalties.grad) == (pytest.approx(-4), None)


def test_discrete_sac_takes_the_exact_mean_under_the_policy():
    q, log_probs = tensor([[4.0, 8.0]] * 2), tensor([[0.25, 0.75]] * 2).log()
    value = 7 + 0.5 * 0.562335  # The mean Q, and the entropy.
    assert losses.discrete_sac_policy_loss(q, log_probs, 0.5).tolist() == pytest.approx(
        [-value] * 2
    )
    targets = losses.discrete_sac_target(tensor([1.0, 1.0]), tensor([0.5, 0.0]), q, log_probs, 0.5)
    assert targets.tolist() == pytest.approx([1 + 0.5 * value, 1])


def test_the_softmax_policy_is_the_best_and_is_worth_the_soft_maximum():
    logits = (Q / 2).requires_grad_()
    loss = losses.discrete_sac_policy_loss(Q, logits.log_softmax(1), 2.0)
    assert torch.allclose(-loss, 2 * (Q / 2).logsumexp(1))
    loss.sum().backward()
    assert logits.grad.abs().max() < 1e-6


def test_a_greedy_policy_gives_the_q_learning_target():
    rewards, discounts, greedy = tensor([1.0, 2.0]), tensor([0.5, 0.9]), (Q == 3).float().log()
    soft = losses.discrete_sac_target(rewards, discounts, Q, greedy, 5.0)
    assert torch.equal(soft, losses.q_target(rewards, discounts, Q))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: losses.cql_penalty(Q, TAKEN[:, None]), "actions must have shape"),
        (lambda: losses.cql_penalty(Q[..., None], TAKEN), "expected values"),
        (lambda: losses.cql_penalty(Q, TAKEN, 0), "temperature must be"),
        (lambda: losses.continuous_cql_penalty(Q[:, :1], Q, Q), "data_q must have shape"),
        (lambda: losses.continuous_cql_penalty(Q[:, 0], Q, Q[:, :1]), "log_densities must"),
        (lambda: losses.discrete_sac_policy_loss(Q, Q[:, 0], 1.0), "log_probs must"),
    ],
)
def test_arguments_that_would_broadcast_are_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
