"""Flags that ask for too much, and files in the current folder that nobody asked for."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest

from ptan2.run import Script, ScriptConfig
from tests.commands import ptan2, result, run_script, sample, start

TINY = "--steps 20 --eval-episodes 1 --no-progress"


@pytest.mark.parametrize(
    ("script", "flags", "cause"),
    [
        ("rainbow/01", "--n-envs 1000000", "--n-envs can be at most 4,096"),
        ("rainbow/01", "--hidden 8 10000000", "--hidden can be at most 65,536"),
        ("rainbow/01", "--hidden 60000 60000", "weights can be at most 500,000,000"),
        ("rainbow/01", "--eval-episodes 1000000000", "--eval-episodes can be at most"),
        ("rainbow/01", "--steps-per-update 1e12", "--steps-per-update can be at most"),
        ("rainbow/07", "--atoms 1000000", "--atoms can be at most"),
        ("beyond_rainbow/01", "--quantiles 1000000", "--quantiles can be at most 2,048"),
        ("beyond_rainbow/06", "--memory 1000000", "memory can be at most"),
        ("trust_region/01", "--rollout 1000000000", "--rollout can be at most"),
        ("cross_entropy/01", "--episodes 1000000000", "can be at most"),
        ("actor_critic/02", "--workers 100000", "--workers can be at most"),
        ("black_box/02", "--population 1000000000", "--population can be at most"),
    ],
)
def test_a_size_far_beyond_real_use_is_refused(script, flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_script(sample(script), flags, "--out", tmp_path / "run")
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "run").exists()


def test_only_the_module_that_was_named_is_found_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    (tmp_path / "its_neighbour.py").write_text("from tests.toys import Toy")
    (tmp_path / "a_stray.py").write_text("raise SystemError")
    (tmp_path / "named_envs.py").write_text(
        "import gymnasium\ngymnasium.register('Named-v0', 'its_neighbour:Toy')"
    )
    ptan2("train named_envs:Named-v0 --agent dqn", TINY, "--out run")
    assert result(tmp_path / "run")["eval_mean"] == 10
    with pytest.raises(ModuleNotFoundError):
        __import__("a_stray")


@pytest.mark.filterwarnings("ignore")
def test_a_file_with_no_timeouts_is_cut_at_the_envs_time_limit(tmp_path):
    states = np.zeros((2000, 3), np.float32)
    np.savez(
        tmp_path / "data.npz",
        observations=states,
        next_observations=states,
        actions=states[:, :1],
        rewards=np.full(2000, -1.0),
        terminals=np.zeros(2000, bool),
    )
    flags = ("--env Pendulum-v1 --dataset", tmp_path / "data.npz", "--out", tmp_path / "run")
    run_script(sample("offline/02"), TINY, *flags)
    assert result(tmp_path / "run")["pass_mark"] == -200


@pytest.mark.slow
def test_resuming_from_inside_a_folder_runs_none_of_its_files(tmp_path, monkeypatch):
    ptan2("train --agent dqn", TINY, "--out", tmp_path)
    for name in ("tabulate", "tyro", "horovod", "torch_xla"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w').close()")
    monkeypatch.chdir(tmp_path)
    process = start("-m ptan2 train --steps 40 --resume .")
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dev cuda", "There is no flag --dev. Did you mean --device?"),
        ("--eval_ep 3", "There is no flag --eval-ep. Did you mean --eval-episodes?"),
        (
            "--masks Taxi-v4",
            "--masks takes no value, but is followed by Taxi-v4. "
            "An env goes first, or after --env.",
        ),
    ],
)
def test_a_slip_gets_the_hint_that_mends_it(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        ptan2("train --agent dqn", flags)
    assert capsys.readouterr().err == f"error: {message}\n"


def test_a_switch_whose_type_is_written_as_text_can_be_turned_off():
    @dataclass
    class Config(ScriptConfig):
        double: "bool" = True  # As `from __future__ import annotations` leaves it.

    with Script.from_flags(Config, args=["--no-double"]) as script:
        assert script.config.double is False
