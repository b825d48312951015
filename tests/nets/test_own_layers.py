import importlib
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import checkpoint, nets
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy

SCALE = """
from ptan2 import nets

class {name}(nets.Layer):
    def forward(self, x):
        return {factor} * x
"""


class Affine(nets.Layer):
    def __init__(self, inner, shape, *, options):
        super().__init__()
        self.inner, self.shape, self.options = inner, shape, options

    def forward(self, x):
        return self.inner(x) * self.options["gain"] + torch.from_numpy(self.options["shift"])


class Growing(nets.Layer):
    def __init__(self, sizes):
        super().__init__()
        sizes.insert(0, 2)
        self.linear = nn.Linear(*sizes)


def reloaded(net, tmp_path):
    Policy(net).save(tmp_path / "policy.ptan2")
    return load_policy(tmp_path / "policy.ptan2").net


def test_a_layer_is_rebuilt_with_its_weights_and_the_types_of_its_arguments(tmp_path):
    inner = nn.Linear(2, 2, bias=False)
    inner.weight.data = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    options = {"gain": 10, "shift": np.array([1, 2], np.float32), "layer": "only a key"}
    net = reloaded(nn.Sequential(Affine(inner, (2, [3]), options=options), nn.ReLU()), tmp_path)
    assert net(torch.ones(1, 2)).tolist() == [[31, 72]]
    assert (type(net[0]), net[0].shape, net[0].options["layer"]) == (Affine, (2, [3]), "only a key")


def test_a_constructor_may_change_the_list_that_it_is_given(tmp_path):
    assert reloaded(Growing([5]), tmp_path).linear.weight.shape == (5, 2)


class Wrapping(nets.Layer):
    def __init__(self, body):
        super().__init__()
        nn.init.zeros_(body.weight)
        self.body = nn.Sequential(body, nn.ReLU())


def test_a_constructor_may_wrap_and_reset_the_layer_that_it_is_given(tmp_path):
    net = Wrapping(inner := nn.Linear(1, 1))
    nn.init.ones_(inner.weight)
    loaded = reloaded(net, tmp_path)
    assert (repr(loaded), loaded.body[0].weight.item()) == (repr(net), 1)


def times(factor):
    return lambda x: factor * x


class Cluttered(nets.Layer):
    def __init__(self):
        super().__init__()
        self.options = SimpleNamespace(gain=1, missing=float("nan"), space=spaces.Box(0, 1))
        self.function, self.method = times(2), self.extra_repr
        self.unregistered = [nn.ELU(1.0)]
        self.steps = nn.ModuleDict({"first": nn.ReLU(), "second": nn.Tanh()})
        self.memory = nn.LSTM(1, 1)
        self.attention = nn.TransformerEncoderLayer(2, 1, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda net: setattr(net.options, "gain", 2),
        lambda net: setattr(net, "function", times(3)),
        lambda net: setattr(net, "function", lambda x: x),
        lambda net: setattr(net.unregistered[0], "alpha", 0.5),
        lambda net: net.steps.update({"first": net.steps.pop("first")}),
        lambda net: setattr(net.options, "itself", net.options),
    ],
)
def test_a_change_is_noticed_wherever_it_lies(change, tmp_path):
    net = Cluttered()
    assert type(reloaded(net, tmp_path)) is Cluttered
    change(net)
    assert nets.blueprint_of(net) is None


class Projecting(nets.Layer):
    def __init__(self, persistent):
        super().__init__()
        self.register_buffer("directions", torch.randn(3), persistent=persistent)


def test_a_random_constant_is_rebuilt_only_if_the_weights_hold_it():
    torch.manual_seed(0)
    assert nets.blueprint_of(Projecting(persistent=False)) is None
    assert nets.blueprint_of(Projecting(persistent=True)) is not None


def test_namesakes_of_our_layers_and_of_each_other_stay_apart(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    layers = []
    for factor in (2, 3):
        (tmp_path / f"times_{factor}.py").write_text(SCALE.format(name="MLP", factor=factor))
        importlib.invalidate_caches()
        layers.append(importlib.import_module(f"times_{factor}").MLP())
    assert [reloaded(layer, tmp_path)(1) for layer in layers] == [2, 3]
    assert type(reloaded(nets.MLP(2, (3,)), tmp_path)) is nets.MLP
    assert nets.blueprint_of(nets.MLP(2, (3,))) == {"layer": "MLP", "args": [2, (3,)], "kwargs": {}}


def test_a_scripts_layer_is_found_by_its_file_and_not_in_another_script(tmp_path):
    for name, factor in (("first_script", 2), ("second_script", 3)):
        (tmp_path / f"{name}.py").write_text(SCALE.format(name="Net", factor=factor))
    first = runpy.run_path(str(tmp_path / "first_script.py"), run_name="__main__")["Net"]
    second = runpy.run_path(str(tmp_path / "second_script.py"), run_name="__main__")["Net"]
    assert nets.blueprint_of(first())["layer"] == "first_script.Net"
    assert [reloaded(kind(), tmp_path)(1) for kind in (first, second)] == [2, 3]
    runpy.run_path(str(tmp_path / "first_script.py"), run_name="first_script")  # As if imported.
    assert reloaded(first(), tmp_path)(1) == 2


def test_a_layer_that_is_not_defined_is_named_and_never_imported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "not_imported.py").write_text(SCALE.format(name="Affine", factor=2))
    blueprint = {"layer": "not_imported.Affine", "args": [], "kwargs": {}}
    saved = {"acting": "greedy", "blueprint": blueprint, "weights": {}, "env": None}
    checkpoint.write(tmp_path / "policy.ptan2", saved)
    with pytest.raises(InputError, match=r"not_imported\.Affine, which is not defined"):
        load_policy(tmp_path)
    assert "not_imported" not in sys.modules


def test_two_classes_from_one_function_are_not_guessed_between(tmp_path):
    def times(factor):
        class Scale(nets.Layer):
            def forward(self, x):
                return factor * x

        return Scale()

    double = times(2)
    assert reloaded(double, tmp_path)(1) == 2
    triple = times(3)
    with pytest.raises(InputError, match="2 classes of that name"):
        load_policy(tmp_path)
    with pytest.warns(UserWarning, match="2 classes of that name"):
        Policy(triple).save(tmp_path / "policy.ptan2")


def test_a_constructor_that_has_changed_is_named():
    blueprint = nets.blueprint_of(Growing([5])) | {"kwargs": {"width": 1}}
    with pytest.raises(InputError, match="Growing does not take the arguments"):
        nets.from_blueprint(blueprint)


@pytest.mark.parametrize("unknown", [nn.L1Loss(), spaces.Discrete(2), torch.ones(1), {1: 2}, print])
def test_an_argument_that_cannot_be_saved_leaves_only_the_weights(unknown, tmp_path):
    net = Affine(nn.Linear(1, 1), unknown, options={})
    with pytest.warns(UserWarning, match=f"Only the weights.*{type(unknown).__name__}"):
        Policy(net).save(tmp_path / "policy.ptan2")
    with pytest.raises(InputError, match="layers of its own"):
        load_policy(tmp_path)
    other = Affine(nn.Linear(1, 1), unknown, options={})
    assert load_policy(tmp_path, net=other).net.inner.weight.equal(net.inner.weight)
