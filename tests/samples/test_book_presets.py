"""`--preset book`: the settings of the book's own runs."""

import runpy

import pytest
from torch import nn

from ptan2 import evaluate
from ptan2.run import make_config
from tests.commands import ROOT, result, run_script, sample

CHAPTERS = """
    cross_entropy/0* value_iteration/0* q_learning/0* rainbow/0* speedup/0[1-4]*
    policy_gradient/0[1-3]* actor_critic/0* continuous/0* trust_region/0* black_box/0*
    exploration/0[23]*
"""
SCRIPTS = [path for pattern in CHAPTERS.split() for path in sorted(ROOT.glob(f"samples/{pattern}"))]
PONG_DQNS = [
    sample("q_learning/02"),
    *(s for s in SCRIPTS if s.parent.name in ("rainbow", "speedup")),
]


def name(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("script", SCRIPTS, ids=name)
def test_each_preset_builds(script, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_script(script, "--preset book --dry-run")
    assert "The settings are in order" in capsys.readouterr().out


@pytest.mark.parametrize("script", PONG_DQNS, ids=name)
def test_none_of_our_own_atari_settings_is_left_in_a_dqn(script):
    config = vars(make_config(runpy.run_path(str(script))["Config"], preset="book"))
    expected = dict(
        env="PongNoFrameskip-v4", pixels="conv", frame_size=84, warmup=10_000, target_period=1000
    )
    assert {key: config[key] for key in expected} == expected
    assert config["batch_size"] == 32 * config["steps_per_update"] == 32 * config["n_envs"]
    assert config["lr"] <= 1e-4
    assert config.get("n_steps", 1) == (3 if script.stem.endswith(("n_steps", "rainbow")) else 1)
    assert (config.get("atoms", 51), config.get("v_max", 10)) == (51, 10)
    assert config.get("eps_steps", 100_000) >= 100_000


def test_the_net_that_trains_on_pong_is_the_nature_dqns(tmp_path):
    flags = "--warmup 40 --steps 42 --replay-size 100 --eval-episodes 1 --eval-max-steps 2"
    run_script(sample("rainbow/01"), "--preset book --no-progress", flags, "--out", tmp_path)
    layers = evaluate.load_policy(tmp_path).net.modules()
    shapes = [layer.weight.shape for layer in layers if isinstance(layer, nn.Conv2d | nn.Linear)]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (512, 3136), (6, 512)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "steps", "score"),
    [
        # Random play scores about 22 on CartPole, and 0.01 on FrozenLake.
        ("cross_entropy/01", 15_000, 100),
        ("cross_entropy/04", 20_000, 0.5),
        ("value_iteration/01", 10_000, 0.3),
        ("value_iteration/02", 10_000, 0.3),
        ("q_learning/01", 50_000, 0.2),
        ("policy_gradient/01", 15_000, 100),
        ("policy_gradient/02", 10_000, 100),
        ("policy_gradient/03", 10_000, 100),
        ("black_box/02", 50_000, 100),
    ],
)
def test_the_small_ones_soon_beat_random_play(script, steps, score, tmp_path):
    flags = f"--preset book --steps {steps} --eval-episodes 50 --no-progress --out"
    run_script(sample(script), flags, tmp_path)
    assert result(tmp_path)["eval_mean"] > score
