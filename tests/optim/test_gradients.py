import pytest
import torch
from torch import nn

from ptan2 import optim
from ptan2.errors import InputError


def test_a_vector_becomes_the_gradients():
    optim.set_gradient((net := nn.Linear(2, 2)).parameters(), torch.arange(6.0))
    assert (net.weight.grad.tolist(), net.bias.grad.tolist()) == ([[0, 1], [2, 3]], [4, 5])
    with pytest.raises(InputError, match="has 6 weights"):
        optim.set_gradient(net.parameters(), torch.ones(5))


@pytest.mark.parametrize(("limit", "expected"), [(6.5, [1.5, 2, 6]), (20, [3, 4, 12])])
def test_a_long_gradient_is_shortened_as_a_whole(limit, expected):
    optim.set_gradient((net := nn.Linear(2, 1)).parameters(), torch.tensor([3.0, 4, 12]))
    optim.clip_gradient([*net.parameters(), nn.Parameter(torch.ones(1))], limit)
    assert [*net.weight.grad[0].tolist(), net.bias.grad.item()] == pytest.approx(expected)
