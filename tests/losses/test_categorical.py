import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from ptan2 import losses
from tests.toys import DEVICES

SUPPORT, PROBS = tensor([-1.0, 0.0, 1.0]), tensor([[0.2, 0.3, 0.5]])
# (reward, discount): the projection of PROBS
CASES = {
    (0.0, 1.0): [0.2, 0.3, 0.5],
    (0.0, 0.5): [0.1, 0.65, 0.25],
    (1.0, 1.0): [0.0, 0.2, 0.8],
    (0.0, 0.0): [0.0, 1.0, 0.0],
    (0.5, 0.0): [0.0, 0.5, 0.5],
    (-9.0, 1.0): [1.0, 0.0, 0.0],
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("keys", [*([key] for key in CASES), list(CASES)])
def test_projections_alone_and_in_one_batch(keys, device):
    inputs = (PROBS.expand(len(keys), 3), *tensor(keys).T, SUPPORT)
    projected = losses.categorical_projection(*(x.to(device) for x in inputs))
    assert_close(projected.cpu(), tensor([CASES[key] for key in keys]))


def test_the_projection_agrees_with_the_papers_formula():
    probs = torch.randn(200, 51).double().softmax(1)
    support = torch.linspace(-3, 7, 51, dtype=torch.float64)
    rewards, discounts = 4 * torch.randn(200).double(), torch.rand(200).double()
    moved = (rewards[:, None] + discounts[:, None] * support).clamp(-3, 7)
    nearness = (1 - (moved[:, None, :] - support[None, :, None]).abs() / 0.2).clamp(min=0)
    expected = (nearness * probs[:, None, :]).sum(2)
    assert_close(losses.categorical_projection(probs, rewards, discounts, support), expected)


def test_the_target_follows_the_best_mean_or_the_online_net():
    logits = tensor([[[0.5, 0.3, 0.2], [0.2, 0.3, 0.5]]]).log()
    arguments = (tensor([0.0]), tensor([1.0]), logits, SUPPORT)
    assert_close(losses.categorical_target(*arguments), PROBS)
    assert_close(
        losses.categorical_target(*arguments, next_online=tensor([[1.0, 0.0]])), PROBS.flip(1)
    )


def test_the_loss_is_the_divergence_with_the_cross_entropys_gradient():
    logits = tensor([[[9.0, 1.0, 1.0], [0.5, 0.25, 0.25]]]).log().requires_grad_()
    loss = losses.categorical_loss(logits, tensor([1]), tensor([[0.0, 0.5, 0.5]]))
    assert loss.item() == pytest.approx(math.log(2))
    loss.backward()
    assert_close(logits.grad, tensor([[[0, 0, 0], [0.5, -0.25, -0.25]]]))


def test_a_perfect_prediction_is_never_a_negative_priority():
    logits = torch.randn(500, 1, 51)
    loss = losses.categorical_loss(logits, torch.zeros(500), logits[:, 0].softmax(1))
    assert 0 <= loss.min() <= loss.max() < 1e-5


def test_huge_logits_stay_finite():
    logits = tensor([[[1000.0, -1000.0, 0.0]]], requires_grad=True)
    targets = losses.categorical_target(tensor([1.0]), tensor([1.0]), logits, SUPPORT)
    loss = losses.categorical_loss(logits, tensor([0]), targets)
    loss.backward()
    assert (loss.item(), logits.grad.tolist()) == (2000, [[[1, -1, 0]]])
