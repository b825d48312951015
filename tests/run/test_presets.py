from dataclasses import dataclass
from typing import ClassVar

import pytest

from ptan2.presets import Presets
from ptan2.run import RunConfig, Script, read_config
from tests.commands import run_script, sample

TABLE = {
    "CartPole-v1": dict(lr=1.0, steps=11, pass_mark=12.0),
    "Acrobot-v1": dict(lr=2.0, steps=21),
    "atari": dict(lr=3.0, width=31),
    "pong": dict(lr=4.0),
}


@dataclass
class Config(RunConfig):
    lr: float = 0.5
    width: int = 8
    presets: ClassVar = Presets(TABLE).plus(width=16)


@pytest.mark.parametrize(
    ("env", "lr", "width", "steps", "pass_mark"),
    [
        ("CartPole-v1", 0.5, 8, 11, 12),
        ("Acrobot-v1", 2, 16, 21, None),
        ("MountainCar-v0", 0.5, 8, 200_000, None),
        ("Breakout", 3, 31, 200_000, None),
        ("ALE/Pong-v5", 4, 31, 200_000, None),
    ],
)
def test_the_default_env_takes_only_its_facts_and_they_reach_no_other(
    env, lr, width, steps, pass_mark
):
    config = Config.for_env(env)
    assert (config.lr, config.width, config.steps) == (lr, width, steps)
    assert config.pass_mark == pass_mark


def test_a_budget_that_the_script_shows_is_the_one_that_runs():
    @dataclass
    class Shown(Config):
        steps: int = 99

    assert (Shown.for_env("CartPole-v1").steps, Shown.for_env("Acrobot-v1").steps) == (99, 21)


def test_a_preset_says_what_it_changed_but_not_what_a_flag_did(capsys):
    with Script.from_flags(Config, args=["--env", "Acrobot-v1", "--width", "3"]):
        pass
    changes = "eval_episodes 20 -> 100, lr 0.5 -> 2.0, steps 200000 -> 21"
    assert capsys.readouterr().err == f"The preset for Acrobot-v1 changed {changes}.\n"


def test_a_plain_dict_of_presets_follows_the_same_rule():
    @dataclass
    class Plain(RunConfig):
        lr: float = 0.25
        presets: ClassVar = TABLE

    assert [Plain.for_env(env).lr for env in ("CartPole-v1", "Acrobot-v1")] == [0.25, 2]


def test_an_edit_to_a_copy_of_a_sample_is_what_runs(tmp_path, capsys):
    text = sample("rainbow/01").read_text("utf-8")
    (script := tmp_path / "mine.py").write_text(text.replace("= 1e-3", "= 0.125"), "utf-8")
    run_script(script, "--steps 10 --eval-episodes 1 --no-progress --out", tmp_path / "run")
    assert read_config(tmp_path / "run")["settings"]["lr"] == 0.125
    assert "The preset for CartPole-v1 changed pass_margin 0.0 -> 20" in capsys.readouterr().err


def test_a_mark_that_the_script_shows_beats_the_one_that_every_config_inherits():
    @dataclass
    class Swing(Config):
        env: str = "Pendulum-v1"
        pass_mark: float = -150.0

    config = Swing.for_env("Pendulum-v1")
    assert (config.pass_mark, config.eval_episodes) == (-150, 60)
