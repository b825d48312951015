import functools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize

from ptan2 import actions, agent, evaluate, nets
from ptan2.errors import InputError
from tests.toys import plain

SHAPE = (2, 9, 12)


def small(**options):
    return nets.ImpalaEncoder(SHAPE, channels=(3,), pooled_size=2, **options)


def convolutions(net):
    return [layer for layer in net.modules() if isinstance(layer, nn.Conv2d)]


def test_an_atari_screen_is_halved_three_times_and_pooled_to_six_by_six():
    encoder, x, shapes = nets.ImpalaEncoder((4, 84, 84)), torch.zeros(1, 4, 84, 84), []
    assert encoder(x).shape == (1, encoder.out_features) == (1, 2304)
    for stage in encoder.stages:
        x = stage(x)
        shapes.append(x.shape[1:])
    assert shapes == [(32, 42, 42), (64, 21, 21), (64, 11, 11)]
    normalised = [parametrize.is_parametrized(layer) for layer in convolutions(encoder)]
    assert normalised == [False, True, True, True, True] * 3
    # A 3×3 convolution from a to b channels has (9a + 1)·b weights.
    count = 37 * 32 + 4 * 289 * 32 + 289 * 64 + 9 * 577 * 64
    assert sum(weight.numel() for weight in encoder.parameters()) == count == 389_024


@pytest.mark.parametrize(
    ("sides", "pooled_size", "cells"),
    [((84, 84), None, 11 * 11), ((210, 160), 6, 6 * 6), ((10, 100), 6, 2 * 6), ((1, 1), 6, 1)],
)
def test_pooling_shrinks_any_image_and_enlarges_none(sides, pooled_size, cells):
    encoder = nets.ImpalaEncoder((1, *sides), channels=(2, 2, 3), pooled_size=pooled_size)
    assert encoder(torch.zeros(1, 1, *sides)).shape[1] == encoder.out_features == 3 * cells


def test_the_features_are_those_of_the_layers_written_out():
    encoder, pixels = small().eval(), torch.randint(256, (5, *SHAPE), dtype=torch.uint8)
    entry, a, b, c, d = convolutions(encoder)
    x = F.max_pool2d(entry(pixels / 255), 3, 2, 1)
    x = x + b(a(x.relu()).relu())
    x = x + d(c(x.relu()).relu())
    # 5×6 cells are left. The pooling's windows share the middle row.
    expected = F.max_pool2d(x.relu(), 3, stride=(2, 3)).flatten(1)
    torch.testing.assert_close(encoder(pixels), expected)


@pytest.mark.parametrize("spectral_norm", [True, False])
def test_spectral_norm_holds_the_largest_singular_value_at_one(spectral_norm):
    torch.manual_seed(0)
    encoder = small(spectral_norm=spectral_norm)
    for weight in encoder.parameters():
        nn.init.normal_(weight, std=10)
    for _ in range(100):
        encoder(torch.zeros(1, *SHAPE))
    for layer in convolutions(encoder)[1:]:
        largest = np.linalg.norm(layer.weight.detach().flatten(1).numpy(), 2)
        assert largest == pytest.approx(1, abs=0.01) if spectral_norm else largest > 30


def test_only_learning_moves_the_power_iteration():
    net, images = nn.Sequential(small(), nn.Linear(12, 3)), torch.rand(4, *SHAPE)
    for weight in net.parameters():
        nn.init.normal_(weight)  # Now the singular vectors are far from their estimates.
    before, target = plain(net.state_dict()), agent.TargetNet(net)
    agent.DQNAgent(net, actions.EpsilonGreedyActionSelector(0.5))(images.numpy())
    evaluate.Policy(net)(images[0].numpy())
    target.target_model(images)
    assert plain(net.state_dict()) == plain(target.state_dict()) == before
    net(images)
    assert plain(net.state_dict()) != before
    target.sync()
    assert torch.equal(target.target_model(images), net.eval()(images))


def test_encoder_for_gives_it_each_image_with_its_layout_and_scale():
    space = spaces.Dict(speed=spaces.Discrete(3), view=spaces.Box(0, 10, (9, 12, 2), np.uint8))
    images = functools.partial(nets.ImpalaEncoder, channels=(3,), pooled_size=2)
    encoder = nets.encoder_for(space, (), images=images).eval()
    (inner,) = (layer for layer in encoder.modules() if isinstance(layer, nets.ImpalaEncoder))
    (twin := small().eval()).load_state_dict(inner.state_dict())
    view = torch.randint(11, (1, 9, 12, 2), dtype=torch.uint8)
    features = encoder({"view": view, "speed": torch.tensor([1])})
    assert encoder.out_features == 3 + 12
    torch.testing.assert_close(features[:, 3:], twin(view.permute(0, 3, 1, 2) / 10))


def test_a_saved_policy_rebuilds_it(tmp_path):
    net, images = nn.Sequential(small(divisor=2.0), nn.Linear(12, 3)), torch.rand(4, *SHAPE)
    evaluate.Policy(net).save(tmp_path / "policy.ptan2")
    loaded = evaluate.load_policy(tmp_path / "policy.ptan2")
    assert torch.equal(loaded.net(images), net.eval()(images))


def test_a_spectral_norm_that_is_added_afterwards_is_not_lost_in_silence():
    encoder = small(spectral_norm=False)
    parametrizations.spectral_norm(convolutions(encoder)[0])
    with pytest.raises(InputError, match=r"net\.stages\.0\.0 as it now is"):
        nets.blueprint_of(encoder, strict=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": (84, 84)}, "three dimensions"),
        ({"channels": ()}, "1 to 16 stages"),
        ({"channels": (8, 0)}, "A stage's channels"),
        ({"channels": (10**6,)}, "at most 2,048"),
        ({"pooled_size": 0}, "pooled_size"),
    ],
)
def test_bad_sizes_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        nets.ImpalaEncoder(**{"shape": SHAPE} | options)
