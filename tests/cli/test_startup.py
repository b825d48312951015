"""Modules load on first use, so each of these runs in a new process."""

import pytest
import torch

from ptan2 import evaluate, tabular
from tests.commands import start


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--help", "sweep"),
        ("eval --help", "--baseline"),
        ("trian CartPole-v1", "error: argument command: invalid choice: 'trian'"),
        ("export runs/a --uot a.pt2", "error: the following arguments are required: --out"),
    ],
)
def test_help_and_a_misspelt_command_do_not_wait_for_torch(words, said):
    output = start("-X importtime -m ptan2", words).communicate()[0]
    assert said in output
    assert " torch\n" not in output


def test_a_command_leaves_the_garbage_collector_running(tmp_path):
    (script := tmp_path / "copy_it.py").write_text(
        "import gc, sys, ptan2.cli\n"
        "ptan2.cli.main(['copy', 'ppo', sys.argv[1]])\n"
        "print(gc.isenabled(), gc.get_freeze_count() > 0)\n"
    )
    assert start(script, tmp_path / "mine.py").communicate()[0].split()[-2:] == ["True", "True"]


def test_a_bare_import_registers_our_envs_and_any_saved_layer_can_be_loaded(tmp_path):
    table = tabular.Table(3, 2)
    torch.nn.init.eye_(*table.state_dict().values())
    evaluate.Policy(table, None).save(tmp_path / "policy.ptan2")
    (script := tmp_path / "load.py").write_text(
        "import sys, gymnasium, ptan2\n"
        "print(gymnasium.make('ptan2/BitFlipping-v0').action_space.n)\n"
        "print(ptan2.evaluate.load_policy(sys.argv[1])(1))\n"
    )
    assert start(script, tmp_path / "policy.ptan2").communicate()[0].split() == ["15", "1"]
