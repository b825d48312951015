import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn, tensor
from torch.testing import assert_close

from ptan2 import agent, nets
from ptan2.agent import TargetNet
from ptan2.errors import InputError
from tests.toys import DEVICES


def constant(*outputs):
    layer = nn.Linear(1, len(outputs))
    layer.load_state_dict({"weight": torch.zeros(len(outputs), 1), "bias": tensor(outputs)})
    return layer


def test_noise_starts_at_sigma0_over_the_root_of_the_inputs():
    layer = nets.NoisyLinear(4, 3, sigma0=0.5)
    assert layer.sigma_weight.unique().tolist() == layer.sigma_bias.unique().tolist() == [0.25]


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(5, 4, 3), (64, 300, 250)])
def test_a_noisy_layer_equals_one_with_the_noise_in_its_weights(rows, inputs, outputs):
    layer, x = nets.NoisyLinear(inputs, outputs).double(), torch.randn(rows, inputs).double()
    nn.init.normal_(layer.sigma_weight)
    torch.manual_seed(1)
    draws = torch.randn(inputs + outputs, dtype=torch.float64)
    noise_in, noise_out = (draws.sign() * draws.abs().sqrt()).split([inputs, outputs])
    weight = layer.weight + layer.sigma_weight * torch.outer(noise_out, noise_in)
    expected = x @ weight.T + layer.bias + layer.sigma_bias * noise_out
    torch.manual_seed(1)
    actual = layer(x)
    assert_close(actual, expected)
    gradients = (
        torch.autograd.grad(y.square().sum(), layer.parameters()) for y in (actual, expected)
    )
    assert_close(*gradients)


@pytest.mark.parametrize("device", DEVICES)
def test_noise_is_new_at_each_use_until_it_is_switched_off(device):
    net, x = nn.Sequential(nets.NoisyLinear(4, 3)).to(device), torch.ones(1, 4, device=device)
    target = agent.TargetNet(net).target_model
    assert len({model(x).sum().item() for model in (net, net, target, target)}) == 4
    nets.set_noise(net, False)
    assert net.training
    assert_close(net(x), x @ net[0].weight.T + net[0].bias)


def test_dueling_centres_the_advantages():
    assert nets.Dueling(constant(10.0), constant(1.0, 2.0, 6.0))(torch.ones(1, 1)).tolist() == [
        [8, 9, 13]
    ]


def test_dueling_under_categorical_centres_each_atom_apart():
    head = nets.Dueling(constant(0.0, 10.0), constant(1.0, 20.0, 3.0, 40.0))
    assert nets.Categorical(head, 2, 0, 1).logits(torch.ones(1, 1)).tolist() == [[[-1, 0], [1, 20]]]


def test_a_categorical_net_returns_means():
    net = nets.Categorical(nn.Identity(), 3, -2, 2)
    assert_close(net(tensor([[0.2, 0.3, 0.5, 0.8, 0.1, 0.1]]).log()), tensor([[0.6, -1.4]]))
    with pytest.raises(InputError, match="v_min must be below v_max"):
        nets.Categorical(nn.Identity(), 3, 2, 2)


def test_the_conv_encoder_is_the_nature_net():
    encoder = nets.ConvEncoder((4, 84, 84))
    assert (encoder.out_features, sum(p.numel() for p in encoder.parameters())) == (3136, 77_984)
    white = torch.full((1, 4, 84, 84), 255, dtype=torch.uint8)
    assert_close(encoder(white), encoder(torch.ones(1, 4, 84, 84)))


@pytest.mark.parametrize("device", DEVICES)
def test_an_encoder_for_a_nested_space_lays_out_every_item(device):
    pair = spaces.Tuple([spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(1)])
    space = spaces.Dict(a=spaces.Discrete(3, start=-1), b=spaces.Box(0, 0.5, (2,)), c=pair)
    a, b, c0, c1 = (tensor([v], device=device) for v in (1, [0.0, 0.375], [1, 0], [0]))
    features = nets.encoder_for(space, hidden=()).to(device)({"a": a, "b": b, "c": (c0, c1)})
    assert features.tolist() == [[0, 0, 1, -1, 0.5, 0, 1, 1, 0, -1]]
    with pytest.raises(InputError, match="no ready-made encoder"):
        nets.encoder_for(spaces.Text(5))


def test_held_noise_stays_until_it_is_drawn_again_or_set():
    layer, x = nets.NoisyLinear(3, 2), torch.ones(1, 3)
    nets.hold_noise(layer)
    held = layer(x)
    assert torch.equal(layer(x), held)
    assert not torch.equal(held, x @ layer.weight.T + layer.bias)
    nets.hold_noise(layer)
    assert not torch.equal(layer(x), held)
    seeded = [nets.hold_noise(layer, seed=seed) or layer(x).tolist() for seed in (1, 1, 2)]
    assert seeded[0] == seeded[1] != seeded[2]
    nets.set_noise(layer, True)
    assert not torch.equal(layer(x), layer(x))


@pytest.mark.parametrize(
    ("shape", "channels"),
    [((8, 8, 12), 12), ((12, 8, 8), 12), ((4, 84, 84), 4), ((84, 4, 4), 84), ((50, 40, 3), 3)],
)
def test_two_equal_sides_are_the_board(shape, channels):
    encoder = nets.encoder_for(spaces.Box(0, 1, shape), ())
    assert encoder.first.layers[0].in_channels == channels
    assert encoder(torch.zeros(1, *shape)).shape == (1, encoder.out_features)


def test_each_plane_is_divided_by_its_own_bound_if_it_has_one():
    high = np.broadcast_to(np.float32([1, 255, 1000, np.inf]), (2, 2, 4))
    encoder, fed = nets.encoder_for(spaces.Box(0, high), ()), []
    encoder.first.layers[0].register_forward_pre_hook(lambda layer, x: fed.extend(x))
    encoder(tensor([1, 51, 500, 7], dtype=torch.int16).expand(1, 2, 2, 4))
    assert_close(fed[0][0, :, 0, 0], tensor([1, 0.2, 0.5, 7]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_copied_gru_has_its_weights_in_one_block():
    net = nets.Recurrent(nets.MLP(2, ()), 3, nn.Identity()).cuda()
    for gru in (copy.deepcopy(net).gru, TargetNet(net.gru).target_model):
        assert len({weight.untyped_storage().data_ptr() for weight in gru.parameters()}) == 1
