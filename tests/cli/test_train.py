import json
from functools import partial

import pytest
import torch

from ptan2.cli._settings import AGENTS
from ptan2.evaluate import load_policy
from tests.commands import median_passes, outcome, part, ptan2, result, rows, run_script, sample
from tests.toys import DEVICES, plain

TOY = "--steps 4000 --warmup 200 --eval-every 200 --hidden 32 --lr 3e-3 --batch-size 32"
TOY += " --target-period 20 --eps-steps 500 --n-steps 1 --gamma 0.5 --no-progress --device cpu"


def test_there_are_seventeen_agents():
    bases = ["dqn", "dueling", "c51", "duelingc51"]
    bases += [f"noisy_{base}" for base in bases]
    assert set(AGENTS) == {*bases, *(f"{base}+per" for base in bases), "rainbow"}


@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_learns_the_right_values_with_its_own_parts(name, tmp_path):
    ptan2(
        "train Match-vector-v0", TOY, "--steps 1400 --pass-mark 9 --agent", name, "--out", tmp_path
    )
    assert result(tmp_path)["eval_mean"] == 1
    net = load_policy(tmp_path).net
    # The reward is one step away from the first two states, and due in the next two.
    assert net(torch.eye(6)[:4]).amax(1).tolist() == pytest.approx([0.5, 0.5, 1, 1], abs=0.15)
    made_of = repr(net).lower() + part(tmp_path, "buffer")["kind"]
    marks = {"noisy": "noisy", "dueling": "dueling", "c51": "categorical", "per": "prioritized"}
    for word, mark in marks.items():
        assert (mark in made_of) == (word in name or name == "rainbow")


@pytest.mark.parametrize("kind", ["discrete", "image", "dict", "tuple", "shifted"])
def test_any_kind_of_space_is_learned_and_played(kind, tmp_path, capsys):
    ptan2(f"train tests.toys:Match-{kind}-v0", TOY, "--n-envs 3 --out", tmp_path)
    assert result(tmp_path)["steps"] < 4000
    ptan2("play", tmp_path, "--episodes 3")
    assert "Scores: 1, 1, 1." in capsys.readouterr().out


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("flags", ["", "--ram", "--pixels conv --store compressed"])
def test_atari_trains_resumes_and_plays(flags, device, tmp_path, capsys):
    small = "--steps 300 --warmup 260 --n-envs 2 --batch-size 4 --eval-episodes 1 --no-progress"
    ptan2("train Breakout", small, flags, "--device", device, "--out", tmp_path)
    before = plain(part(tmp_path, "net"))
    with pytest.warns(UserWarning, match="open episodes restart"):
        ptan2("train --steps 340 --resume", tmp_path)
    assert part(tmp_path, "buffer")["writes"] > 320
    assert plain(part(tmp_path, "net")) != before
    ptan2("play", tmp_path)
    assert "Scores: " in capsys.readouterr().out


SETTINGS = [
    "--n-envs 2", "--n-steps 2", "--batch-size 9", "--hidden 7 7", "--lr 0.1", "--gamma 0.5",
    "--no-double", "--tau 0.1", "--target-period 3", "--loss squared", "--layer-norm",
    "--eps-schedule exponential", "--eps-schedule piecewise", "--eps-start 0.1", "--warmup 30",
    "--warmup-hold 5", "--steps-per-update 0.5", "--updates-per-collect 8", "--replay-size 20",
    "--alpha 1", "--beta 0.9", "--no-importance-weights", "--one-step-weight 1", "--seed 1",
    "--grad-clip 0.01", "--ignore-terminations", "--clip-reward",
]  # fmt: skip


def test_every_setting_changes_what_is_learned(tmp_path):
    def weights(flags):
        env = "CliffWalking-v1" if "clip-reward" in flags else "CartPole-v1"
        base = "--agent dqn+per --steps 150 --warmup 20 --hidden 8 --eps-steps 100 --lr 0.02"
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        ptan2("train", env, base, "--eval-episodes 1 --no-progress", flags, "--out", out)
        return plain(part(out, "net"))

    usual = weights("")
    assert weights("--name other --eval-every 40") == usual
    assert weights("--clip-reward") != weights("--no-clip-reward")
    assert [flags for flags in SETTINGS if weights(flags) == usual] == []


def test_the_default_support_covers_the_returns(tmp_path):
    ptan2("train Match-vector-v0 --steps 1 --gamma 0.9 --out", tmp_path)
    assert 1 < part(tmp_path, "net")["support"][-1] < 3


def test_a_run_folder_is_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ptan2("train CartPole-v1 --steps 1100 --name ../x --lr 0.002")
    (folder,) = (tmp_path / "runs").iterdir()
    config = json.loads((folder / "config.json").read_text())
    assert (config["format_version"], config["settings"]["lr"]) == (1, 0.002)
    assert config["versions"]["torch"] == torch.__version__
    assert (folder / "episodes.csv").read_text().startswith("episode,step,reward,length,seconds\n")
    episodes = [list(map(float, row)) for row in rows(folder)]
    assert [row[0] for row in episodes] == list(range(1, len(episodes) + 1))
    assert all(reward == length <= step for _, step, reward, length in episodes)
    summary = result(folder)
    assert (summary["eval_episodes"], summary["pass_mark"], summary["passed"]) == (20, 475, False)
    assert 1100 <= summary["steps"] < 1120
    assert list(folder.glob("events.out.tfevents.*"))


def test_a_time_budget_ends_even_a_warm_up(tmp_path):
    ptan2("train CartPole-v1 --minutes 0.01 --warmup 100000000 --out", tmp_path)
    assert result(tmp_path)["steps"] < 10**7


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("Pendulum-v1", "DQN needs discrete actions"),
        ("--gamma 1.5", "--gamma must be between 0 and 1"),
        ("--gamma high", "--gamma"),
        ("--lr nan", "--lr"),
        ("--device cuda:99", "'cuda:99' is not available"),
        ("--device abacus", "Unknown device"),
        ("--gama 0.9", "Did you mean --gamma"),
        ("--agent rainbo", "Did you mean rainbow"),
        ("--v-min 5 --v-max 1", "v_min must be below"),
        ("--hidden 0", "size"),
        ("--steps 0", "--steps"),
        ("--ram", "Only Atari"),
        ("--pixels patches", "uint8 images"),
        ("--resume nowhere", "not a run folder"),
        ("--video a.gif", "--play"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        ptan2("train", flags)
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"])
def test_the_presets_pass(env, tmp_path):
    assert median_passes(partial(ptan2, "train", env), tmp_path)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pong"])
def test_rainbow_is_the_samples_agent_to_the_last_bit(env, tmp_path):
    flags = "--steps 400 --warmup 300 --eval-episodes 1 --device cpu --no-progress --out"
    ptan2("train", env, flags, tmp_path / "command")
    run_script(sample("rainbow/08"), "--env", env, flags, tmp_path / "sample")
    assert outcome(tmp_path / "command") == outcome(tmp_path / "sample")
