import runpy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv

from ptan2 import envs, offline
from ptan2.run import Run
from tests.commands import brief_benchmark, outcome, part, ptan2, result, run_script, sample
from tests.toys import DEVICES, plain

RECORD, CLONE, DQN, DISCRETE, SAC = (sample(f"offline/0{i}") for i in range(1, 6))
LEARNERS = [CLONE, DQN, DISCRETE, SAC]
BRIEF = (
    "--data-steps 100 --batch-size 16 --hidden 16 --eval-episodes 1 --eval-every 20 --no-progress"
)


def name(value):
    return getattr(value, "stem", None)


@pytest.fixture
def recorded(tmp_path):
    run_script(RECORD, "--steps 100 --no-progress --out", tmp_path / "data")
    return tmp_path / "data"


def refusal(capsys, *args):
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        run_script(*args)
    return capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("script", LEARNERS, ids=name)
def test_every_learner_trains_resumes_exactly_and_plays(script, device, tmp_path, capsys):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    flags = f"{BRIEF} --device {device}" + " --cql-budget 0.1 --n-steps 2" * (script != CLONE)
    run_script(script, flags, "--steps 45 --out", whole)
    run_script(script, flags, "--steps 20 --out", cut)
    halfway = plain(part(cut, "net"))
    run_script(script, "--steps 45 --resume", cut)
    assert plain(part(cut, "net")) != halfway
    assert device != "cpu" or outcome(cut) == outcome(whole)
    assert script == CLONE or part(cut, "weight")["log_weight"] != 0
    assert result(cut)["steps"] == 45
    capsys.readouterr()
    run_script(script, "--play", cut)
    ptan2("play", cut, "--device", device)
    by_script, by_command = capsys.readouterr().out.splitlines()
    assert by_script == by_command


@pytest.mark.parametrize("script", LEARNERS, ids=name)
def test_the_env_serves_evaluation_only(script, tmp_path, monkeypatch):
    """No env moves outside an evaluation, and other evaluations leave the same weights."""
    env, kind = ("Pendulum-v1", PendulumEnv) if script == SAC else ("CartPole-v1", CartPoleEnv)
    run_script(RECORD, f"--env {env} --steps 100 --no-progress --out", tmp_path / "data")
    flags = BRIEF, "--steps 30 --dataset", tmp_path / "data", "--out"
    run_script(script, *flags, tmp_path / "real")
    monkeypatch.setattr(Run, "score", lambda *args: [0.0])
    for method in ("reset", "step"):
        monkeypatch.setattr(kind, method, lambda *args, **more: pytest.fail("An env moved."))
    run_script(script, *flags, tmp_path / "still")
    assert plain(part(tmp_path / "still", "net")) == plain(part(tmp_path / "real", "net"))


def test_on_pixels_the_background_also_comes_from_the_data(tmp_path, monkeypatch):
    env = envs.make("Pong", size=75)
    played = offline.play(env, offline.teacher_for("Pong", env.action_space), 1, max_steps=40)
    offline.save(played, tmp_path / "data", env.observation_space, env.action_space)
    Config = runpy.run_path(str(DQN))["Config"]
    run = Run(Config.for_env("Pong", dataset=str(tmp_path / "data"), device="cpu"))
    monkeypatch.setattr(envs, "make_many", lambda *args, **more: pytest.fail("An env was made."))
    dataset, encoder = run.load_dataset(), run.encoder(())
    buffer = dataset.buffer(0.99, storage=run.storage(), observe=run.env_options["observe"])
    batch = buffer.sample_batch(8)
    (screens,) = (episode.observations[:-1] for episode in dataset)
    assert batch.states == encoder.first.pack(screens[batch.indices])
    assert np.array_equal(encoder.first.background, np.median(screens[::4], 0).astype(np.uint8))


def test_the_default_data_is_what_the_recorder_writes(recorded, tmp_path):
    run_script(DQN, BRIEF, "--steps 25 --out", tmp_path / "own")
    run_script(DQN, BRIEF, "--steps 25 --dataset", recorded, "--out", tmp_path / "given")
    assert outcome(tmp_path / "own") == outcome(tmp_path / "given")
    assert result(tmp_path / "own")["pass_mark"] == offline.load(recorded).mean_return


def test_a_run_uses_its_whole_budget_unless_it_is_given_a_mark(tmp_path):
    flags = BRIEF, "--env tests.toys:Match-vector-v0 --steps 60 --pass-mark"
    run_script(DQN, *flags, "0 --out", tmp_path / "marked")
    run_script(DQN, *flags, "None --out", tmp_path / "plain")
    assert [result(tmp_path / run)["steps"] for run in ("marked", "plain")] == [20, 60]


def test_a_resume_follows_a_dataset_that_moved_and_refuses_one_that_changed(
    recorded, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    run_script(DQN, BRIEF, "--steps 5 --dataset data --out run")
    monkeypatch.chdir(run := tmp_path / "run")
    run_script(DQN, "--resume . --steps 6")
    recorded.rename(tmp_path / "moved")
    assert "There is no dataset" in refusal(capsys, DQN, "--resume . --steps 7")
    run_script(DQN, "--play .")
    run_script(RECORD, "--steps 100 --seed 1 --no-progress --out", recorded)
    assert "no longer has the steps" in refusal(capsys, DQN, "--resume . --steps 7")
    assert result(run)["steps"] == 6
    run_script(DQN, "--resume . --steps 7 --dataset ../moved")
    assert result(run)["steps"] == 7


def test_a_trained_policy_is_recorded_on_its_own_env(tmp_path, capsys):
    run_script(SAC, BRIEF, "--steps 1 --out", tmp_path / "run")
    flags = "--steps 1 --std 0.3 --no-progress --policy", tmp_path / "run", "--out"
    run_script(RECORD, *flags, tmp_path / "data")
    actions = np.concatenate([episode.actions for episode in offline.load(tmp_path / "data")])
    assert (actions.shape, actions.std()) == ((800, 1), pytest.approx(0.6, abs=0.06))
    assert "plays Pendulum-v1" in refusal(capsys, RECORD, "--env Pong", *flags, tmp_path / "b")


@pytest.mark.parametrize(
    ("script", "flags", "cause"),
    [
        (DQN, "--env Pendulum-v1", "needs discrete actions"),
        (DISCRETE, "--env Pendulum-v1", "needs discrete actions"),
        (SAC, "--env CartPole-v1", "needs continuous actions"),
        (DQN, "--env Acrobot-v1 --dataset data", "It was recorded on 'CartPole-v1'"),
        (DQN, "--dataset nowhere-v0", "Nothing is downloaded"),
        (DQN, "--cql-weight -1", "--cql-weight must be"),
        (DQN, "--cql-temperature 0", "--cql-temperature must be"),
        (DQN, "--cql-weight 0 --cql-budget 1", "must start above 0"),
        (DISCRETE, "--entropy-share 2", "--entropy-share must be"),
        (CLONE, "--warmup 5", "no flag --warmup"),
        (RECORD, "--epsilon 2", "epsilon must be"),
    ],
    ids=name,
)
def test_bad_input_is_named_before_training(script, flags, cause, recorded, monkeypatch, capsys):
    monkeypatch.chdir(recorded.parent)
    assert cause in refusal(capsys, script, flags, "--out run")
    assert not (recorded.parent / "run").exists()


@pytest.mark.parametrize(
    ("script", "env", "steps"),
    [(DQN, "Match-dict-v0", 200), (DISCRETE, "Match-tuple-v0", 200), (SAC, "Aim-v0", 500)],
    ids=name,
)
def test_each_cql_method_solves_a_toy_from_random_play(script, env, steps, tmp_path):
    flags = f"--steps {steps} --data-steps 1000 --hidden 32 32 --batch-size 64 --lr 0.005"
    flags += " --cql-weight 0.1 --eval-episodes 50 --no-progress"
    run_script(script, f"--env tests.toys:{env}", flags, "--out", tmp_path)
    assert result(tmp_path)["eval_mean"] >= gym.spec(env).reward_threshold


@pytest.mark.slow
@pytest.mark.parametrize("script", [DQN, pytest.param(DISCRETE, marks=pytest.mark.long)], ids=name)
def test_cql_beats_its_data_and_its_version_without_the_penalty(script, tmp_path):
    cql, plain_version = tmp_path / "cql", tmp_path / "plain"
    run_script(script, "--steps 3000 --no-progress --out", cql)
    run_script(script, "--steps 3000 --cql-weight 0 --no-progress --out", plain_version)
    assert result(cql)["eval_mean"] > result(cql)["pass_mark"] > result(plain_version)["eval_mean"]


@pytest.mark.slow
def test_cql_sac_beats_its_data_with_its_own_defaults(tmp_path):
    run_script(SAC, "--no-progress --out", tmp_path)
    assert result(tmp_path)["last_eval_mean"] > result(tmp_path)["pass_mark"]


@pytest.mark.slow
def test_the_dataset_benchmark_runs():
    output = brief_benchmark("datasets")
    assert [output.count(row) for row in ("| 2,000 steps |", "| compressed |")] == [3, 1]
