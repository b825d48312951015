"""A script shows its settings and its loop, and what it shows is what runs."""

import ast
import runpy
import sys
from unittest import mock

import pytest
from torch import nn

from ptan2 import evaluate, nets
from tests.commands import SCRIPTS, run_script, sample, trains


def name(path):
    return f"{path.parent.name}/{path.stem}"


def test_each_sample_that_trains_has_its_own_loop():
    assert sum(map(trains, SCRIPTS)) == 67


@pytest.mark.parametrize("script", list(filter(trains, SCRIPTS)), ids=name)
def test_with_no_flags_each_setting_is_the_literal_in_the_script(script):
    with mock.patch.object(sys, "path", [str(script.parent), *sys.path]):
        kind = runpy.run_path(str(script))["Config"]
    (declared,) = (
        node
        for node in ast.parse(script.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef) and node.name == "Config"
    )
    shown = {
        field.target.id: ast.literal_eval(field.value)
        for field in declared.body
        if isinstance(field, ast.AnnAssign) and field.target.id in kind().__dict__
    }
    shown = {key: value for key, value in shown.items() if value is not None}
    config = kind.for_env(kind.env)
    assert shown
    assert {key: getattr(config, key) for key in shown} == shown
    assert {"gamma", "lr", "batch_size", "hidden"} & vars(config).keys() <= shown.keys()


@pytest.mark.parametrize(
    ("script", "noisy", "plain"),
    [
        ("rainbow/04", [(128, 4), (128, 128), (2, 128)], []),
        ("rainbow/06", [], [(128, 4), (128, 128), (1, 128), (128, 128), (2, 128)]),
        ("rainbow/08", [(128, 4), (128, 128), (51, 128), (128, 128), (102, 128)], []),
    ],
)
def test_each_stream_has_a_hidden_layer_and_each_dense_layer_has_noise(
    script, noisy, plain, tmp_path
):
    run_script(sample(script), "--steps 10 --eval-episodes 1 --no-progress --out", tmp_path)
    layers = list(evaluate.load_policy(tmp_path).net.modules())
    for kind, shapes in ((nets.NoisyLinear, noisy), (nn.Linear, plain)):
        assert [layer.weight.shape for layer in layers if isinstance(layer, kind)] == shapes
