import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import checkpoint, nets
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy


def reloaded(net, tmp_path, into=None, **options):
    Policy(net, **options).save(tmp_path / "policy.ptan2")
    return load_policy(tmp_path, net=into)


def test_a_replaced_head_is_saved_as_it_now_is_and_saved_again(tmp_path):
    net = nets.ActorCritic(nn.Flatten(), nets.GaussianPolicy(1, [-2], [2]), nn.Linear(1, 1))
    net.actor = nets.GaussianPolicy(1, [0], [100])
    assert reloaded(reloaded(net, tmp_path).net, tmp_path)([0.0]).tolist() == [50]


def test_torchs_layers_are_saved_as_they_now_are(tmp_path):
    net = nets.Dueling(nn.Linear(2, 1), advantage=nn.Sequential(nn.Linear(2, 2), nn.ELU()))
    net.value.bias, net.advantage[1].alpha = None, 0.3
    net.advantage.append(nn.Linear(2, 3))
    x = torch.randn(5, 2)
    assert torch.equal(reloaded(net, tmp_path).net(x), net(x))


def negated(layer, inputs, output):
    return -output


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda mlp: setattr(mlp, "out", nn.Linear(8, 3)), "out.out_features"),
        (lambda mlp: setattr(mlp, "out", None), "out"),
        (lambda mlp: setattr(mlp.out, "bias", None), "out.bias"),
        (lambda mlp: setattr(mlp.out, "bias", nn.Parameter(torch.ones(1))), "out.bias"),
        (lambda mlp: mlp.layers.append(nn.Linear(8, 8)), "layers.1"),
        (lambda mlp: mlp.layers.insert(0, nn.Softsign()), "layers.0"),
        (lambda mlp: setattr(mlp, "_activation", nn.ELU(0.3)), "_activation"),
        (lambda mlp: setattr(mlp, "_activation", torch.sin), "_activation"),
        (lambda mlp: mlp.out.register_forward_hook(negated), "out.forward_hooks"),
        (lambda mlp: mlp.half(), "layers.0.weight"),
    ],
)
def test_any_other_change_is_named_and_then_needs_the_net(change, path, tmp_path):
    mlp, other = nets.MLP(2, (8,), 2), nets.MLP(2, (8,), 2)
    change(mlp)
    change(other)
    with pytest.warns(UserWarning, match=f"Only the weights.* net.{path} as it now is"):
        loaded = reloaded(mlp, tmp_path, into=other).net
    x = torch.randn(5, 2).to(next(mlp.parameters()))
    assert torch.equal(loaded(x), mlp(x))
    with pytest.raises(InputError, match="pass net="):
        load_policy(tmp_path)


def test_a_constant_that_was_changed_in_place_is_noticed():
    head = nets.GaussianPolicy(1, [0], [100])
    head.high.fill_(40)
    with pytest.raises(InputError, match=r"net\.high"):
        nets.blueprint_of(head, strict=True)


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(2, 4, (3, 1), 2, 1, groups=2, bias=False),
        nn.ConvTranspose2d(2, 2, 3, 2, output_padding=1),
        nn.BatchNorm2d(2, affine=False),
        nn.RMSNorm(4),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.AdaptiveAvgPool2d((1, None)),
        nn.Embedding(5, 2, padding_idx=1),
        nn.EmbeddingBag(5, 2, mode="max"),
        nn.LSTM(2, 3, 2, bidirectional=True, proj_size=2),
        nn.GRU(2, 3, bias=False, batch_first=True),
        nn.RNN(2, 3, nonlinearity="relu"),
        nn.LSTMCell(2, 3, bias=False),
        nn.MultiheadAttention(4, 2, bias=False, kdim=2),
        nn.Hardtanh(-3, 2),
        nn.ReLU6(),
        nn.Softmax(1),
        nn.ZeroPad2d(1),
        nn.Upsample(scale_factor=2),
        nn.Identity(),
        nn.ModuleDict({"b": nn.ModuleList([nn.Mish()]), "a": nn.Dropout2d(0.1)}),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_torchs_common_layers_are_rebuilt_from_their_arguments_alone(layer, tmp_path):
    loaded = reloaded(layer, tmp_path).net
    assert repr(loaded) == repr(layer)
    torch.testing.assert_close(loaded.state_dict(), layer.state_dict())


def test_compiled_and_plain_nets_share_files(tmp_path):
    def compiled(net):
        return torch.compile(net, backend="eager")

    def make(wrap):
        return wrap(nets.Dueling(nn.Linear(2, 1), wrap(nets.MLP(2, (3,), 2))))

    for saved in (make(compiled), make(lambda net: net)):
        saved(torch.ones(1, 2))
        for into in (None, make(compiled), make(lambda net: net)):
            loaded = reloaded(saved, tmp_path, into).net
            assert type(loaded.advantage) is nets.MLP
            torch.testing.assert_close([*loaded.parameters()], [*saved.parameters()])


def layer(name, *args, **kwargs):
    return {"layer": name, "args": list(args), "kwargs": kwargs}


def nested(depth):
    return layer("Sequential", nested(depth - 1)) if depth else layer("ReLU")


HUGE = {"shape": [10**6, 10**6], "dtype": "float32"}
REFUSED = [
    (layer("Linear", 35000, 35000), "weights are only 0 bytes"),
    (layer("MLP", 2, [1] * 100_000), "weights are only"),
    (layer("GRU", 1, 1, 10**9), "weights are only"),
    (layer("Table", 10**6, 10**6), "weights are only"),
    (layer("Quantiles", layer("ReLU"), 10**10), "can be at most"),
    (layer("Categorical", layer("ReLU"), 10**10, 0, 1), "can be at most"),
    (layer("ReLU") | {"edits": [["buffer", "x", {"dict": HUGE}]]}, "weights are only"),
    (layer("ConvEncoder", [1, 35, 10**7]), "do not match"),
    (layer("PatchEncoder", [1, 1, 1], 2000, 100, [1, 1]), "Padded to whole blocks"),
    (layer("OneHot", [10**10], [0]), "can be made one-hot"),
    (layer("Linear", 1, 1, colour=3), "does not take the arguments"),
    (layer("Linear", -1, 1), "negative dimension"),
    (layer("Chain", 1, 2), "out_features"),
    (layer("ReLU") | {"edits": [["set", "_modules", 1]]}, "no part of a layer"),
    ({"layer": "ReLU"}, "KeyError"),
    ([1], "not a net"),
    (nested(100), "nested over"),
]


@pytest.mark.parametrize(("blueprint", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_blueprint_is_refused_in_one_line_that_names_the_file(blueprint, cause, tmp_path):
    saved = {"acting": "greedy", "blueprint": blueprint, "weights": {}, "env": None}
    checkpoint.write(path := tmp_path / "bad.ptan2", saved)
    with pytest.raises(InputError, match=cause) as error:
        load_policy(path)
    assert str(path) in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "kind", [nets.DeterministicPolicy, nets.SquashedPolicy, nets.GaussianPolicy]
)
@pytest.mark.parametrize("throttle", [-100, 100])
def test_a_head_at_full_throttle_is_inside_its_box(kind, dtype, throttle):
    box = spaces.Box(0.2, 0.8, (1,), dtype)
    head = kind(1, box.low, box.high)
    nn.init.constant_(head.mean.bias, throttle)
    action = Policy(head)([0.0])
    assert action in box
    assert action == pytest.approx(0.8 if throttle > 0 else 0.2)
