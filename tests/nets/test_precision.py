"""Wide layers in bfloat16, held to products that are rounded by hand."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ptan2 import nets
from ptan2.errors import InputError


def rounded(tensor):
    return tensor.bfloat16().float()


def test_only_the_wide_hidden_layer_is_rounded():
    torch.manual_seed(0)
    net, x = nets.MLP(4, (256, 256), 256), torch.randn(64, 4)
    first, second = net.layers
    product = F.linear(rounded(first(x).relu()), rounded(second.weight), rounded(second.bias))
    expected, exact = net.out(rounded(product).relu()), net(x)
    with nets.multiply_in(torch.bfloat16, net):
        found = net(x)
    # A sum that lands between two numbers may be rounded to either.
    assert (found - expected).abs().mean() < 0.02 * (exact - expected).abs().mean()
    assert (found != rounded(found)).float().mean() > 0.99
    assert torch.equal(net(x), exact)


@pytest.mark.parametrize(
    ("make", "shape", "dtype"),
    [
        (lambda: nets.MLP(64, (64, 64)), (256, 64), torch.float32),
        (lambda: nets.MLP(1024, (1024,)), (20, 1024), torch.float32),
        (lambda: nets.MLP(256, (256,)).double(), (256, 256), torch.float64),
        (lambda: nets.ConvEncoder((4, 84, 84)), (8, 4, 84, 84), torch.float32),
        (lambda: nets.Wide(nn.Linear(256, 2)), (256, 256), torch.float32),
    ],
)
def test_narrow_layers_few_rows_and_doubles_stay_exact(make, shape, dtype):
    net, x = make(), torch.randn(shape, dtype=dtype)
    with nets.multiply_in(torch.bfloat16, net):
        found = net(x)
    assert torch.equal(found, net(x))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nets.MLP(256, (256,), layer_norm=True), (64, 256)),
        (lambda: nets.MLP(256, (256,), noisy=True), (64, 256)),
        (lambda: nets.ConvEncoder((3, 44, 44)), (32, 3, 44, 44)),
        (lambda: nets.ConvEncoder((44, 44, 3), True, divisor=[1, 2, 4]), (32, 44, 44, 3)),
        (lambda: nets.Wide(nn.Sequential(nn.Linear(256, 256), nn.Tanh())), (64, 256)),
    ],
)
def test_outputs_and_gradients_are_float32_and_near_the_exact_ones(make, shape):
    torch.manual_seed(0)
    net, x, seen = make(), torch.rand(shape), []
    for dtype in (torch.float32, torch.bfloat16):
        torch.manual_seed(1)
        with nets.multiply_in(dtype, net):
            out = net(x)
        seen.append([out, *torch.autograd.grad(out.square().mean(), list(net.parameters()))])
    assert not torch.equal(seen[0][0], seen[1][0])
    for exact, found in zip(*seen, strict=True):
        assert found.dtype is torch.float32
        assert (found - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_the_order_of_pixels_in_memory_does_not_change_the_features(dtype):
    encoder = nets.ConvEncoder((4, 40, 52))
    images = torch.randint(256, (3, 4, 40, 52)).to(dtype)
    x = images / 255 if dtype is torch.uint8 else images
    for layer in encoder.layers:
        x = F.conv2d(x, layer.weight, layer.bias, layer.stride).relu()
    torch.testing.assert_close(encoder(images), x.flatten(1), atol=1e-4, rtol=1e-4)


def test_another_dtype_is_refused():
    with pytest.raises(InputError, match=r"not torch\.float16"), nets.multiply_in(torch.float16):
        pass


def test_it_reaches_no_other_net_and_no_copy():
    net, other, x = nets.MLP(256, (256,)), nets.MLP(256, (256,)), torch.randn(64, 256)
    other.load_state_dict(net.state_dict())
    exact = net(x)
    with nets.multiply_in(torch.bfloat16, net):
        assert not torch.equal(net(x), exact)
        for one in (other, copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
            assert torch.equal(one(x), exact)
