import os
import random
import shutil
import signal
import time

import gymnasium as gym
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ptan2.evaluate import load_policy
from tests.commands import (
    ROOT,
    outcome,
    part,
    ptan2,
    result,
    rows,
    run_script,
    sample,
    start,
    wait_until,
)
from tests.toys import Match, plain

GENTLER_SIGNALS = [
    pytest.param(number, marks=pytest.mark.slow)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
]
RAINBOW = sample("rainbow/08")
SMALL = "--warmup 300 --replay-size 700 --batch-size 16 --hidden 16 --eval-every 400"
SMALL += " --eval-episodes 3 --pass-mark 999 --device cpu --no-progress"


def logged(folder):
    return [
        (e.step, e.value) for e in EventAccumulator(str(folder)).Reload().Scalars("episodes/reward")
    ]


def interrupt_and_compare(tmp_path, steps, signals, seed):
    whole, cut, rng = tmp_path / "whole", tmp_path / "cut é", random.Random(seed)
    flags = (SMALL, f"--steps {steps} --seed {seed} --out")
    run_script(RAINBOW, *flags, whole)
    marks = sorted(rng.sample(range(1, int(0.7 * len(rows(whole)))), len(signals)))
    for number, mark in zip(signals, marks, strict=True):
        how = ("--resume", cut) if cut.exists() else (*flags, cut)
        process = start(RAINBOW, *how, "--checkpoint-seconds 0")
        assert str(cut) in process.stdout.readline()
        wait_until(lambda mark=mark: len(rows(cut)) >= mark, process)
        time.sleep(rng.uniform(0, 0.05))
        if number == signal.SIGKILL and rng.random() < 0.4:  # In the middle of a save.
            wait_until((cut / "checkpoint.ptan2.partial").exists, process)
        process.send_signal(number)
        output = process.communicate()[0]
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number), output
    run_script(RAINBOW, "--resume", cut)
    assert outcome(cut) == outcome(whole)
    assert logged(cut) == logged(whole)


def test_rainbow_resumes_exactly_after_each_signal(tmp_path):
    interrupt_and_compare(tmp_path, 4000, [signal.SIGINT, signal.SIGKILL, signal.SIGTERM], seed=0)


@pytest.mark.slow
def test_rainbow_resumes_exactly_after_many_kills_at_random_moments(tmp_path):
    interrupt_and_compare(tmp_path, 12_000, [signal.SIGKILL] * 8, seed=1)


@pytest.mark.parametrize("agent", ["rainbow", "dqn --tau 0.1 --updates-per-collect 3"])
@pytest.mark.parametrize("pause", [100, 400, 650])
def test_a_longer_budget_goes_on_as_if_it_had_been_given_at_first(tmp_path, agent, pause):
    flags = ("train CartPole-v1", SMALL, "--eps-steps 500 --agent", agent)
    ptan2(*flags, "--steps 1000 --out", tmp_path / "whole")
    ptan2(*flags, f"--steps {pause} --out", tmp_path / "cut")
    ptan2("train --steps 1000 --resume", tmp_path / "cut")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")


def test_resuming_a_finished_run_changes_nothing(tmp_path):
    ptan2("train", SMALL, "--steps 650 --out", tmp_path)
    before = outcome(tmp_path)
    ptan2("train --resume", tmp_path)
    assert outcome(tmp_path) == before


def refusal(capsys, command, *args):
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        command(*args)
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_a_wrong_use_of_a_folder_is_refused_and_loses_nothing(tmp_path, capsys):
    ptan2("train", SMALL, "--steps 350 --out", tmp_path)
    checkpoint = tmp_path / "checkpoint.ptan2"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-99])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "not empty" in refusal(capsys, ptan2, "train --out", tmp_path)
    assert "--gamma is 0.99" in refusal(capsys, ptan2, "train --gamma 0.5 --resume", tmp_path)
    assert "made by ptan2 train" in refusal(capsys, run_script, RAINBOW, "--resume", tmp_path)
    assert "truncated" in refusal(capsys, ptan2, "train --resume", tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("number", [signal.SIGKILL, *GENTLER_SIGNALS])
def test_a_live_folder_is_refused_and_no_actor_outlives_its_run(tmp_path, capsys, number):
    script = sample("speedup/05")
    process = start(script, "--env CartPole-v1", SMALL, "--steps 9999999 --out", tmp_path)
    wait_until(lambda: len(rows(tmp_path)) > 30, process)
    assert "Another process" in refusal(capsys, run_script, script, "--resume", tmp_path)
    children = psutil.Process(process.pid).children(recursive=True)
    (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
    output = process.communicate(timeout=60)[0]  # The pipe closes when its last writer ends.
    assert children
    assert "Traceback" not in output
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number, output
        assert part(tmp_path, "episodes")["episode"] == len(rows(tmp_path))


class Poisoned(Match):
    steps = 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        return observation, float("nan") if self.steps == 700 else reward, *rest


gym.register("Poisoned-v0", Poisoned)


@pytest.mark.parametrize("agent", ["dqn", "rainbow"])
def test_a_nan_stops_the_run_at_its_step_and_keeps_the_checkpoint(tmp_path, capsys, agent):
    flags = "--steps 600 --n-envs 1 --steps-per-update 1 --agent"
    ptan2("train Poisoned-v0", SMALL, flags, agent, "--out", tmp_path)
    with pytest.raises(SystemExit, match="2"), pytest.warns(UserWarning, match="restart"):
        ptan2("train --steps 9000 --resume", tmp_path)
    assert "gave a reward of nan at step 1" in capsys.readouterr().err
    assert 600 <= part(tmp_path, "source")["env_steps"] < 1300
    assert all(weight.isfinite().all() for weight in part(tmp_path, "net").values())


def test_a_run_in_format_1_opens_whole(tmp_path):
    """Made by `ptan2 train` with the settings in its config.json. Never make it anew."""
    folder = shutil.copytree(ROOT / "tests/fixtures/run-v1", tmp_path / "run")
    episodes, summary = rows(folder), result(folder)
    stored = {name: plain(part(folder, name)) for name in ("net", "optimizer", "buffer", "source")}
    ptan2("train --resume", folder)
    again = {name: plain(part(folder, name)) for name in stored}
    for layers in again["source"]["envs"]:
        for layer in layers:
            del layer["settings"]  # Release 0.1.0 did not note what an env was made with.
    assert again == stored
    ptan2("train --steps 400 --resume", folder)
    assert rows(folder)[: len(episodes)] == episodes
    assert result(folder)["steps"] > summary["steps"]
    assert load_policy(ROOT / "tests/fixtures/run-v1")([0.0] * 4) in (0, 1)


def test_a_missing_or_another_runs_checkpoint_is_refused(tmp_path, capsys):
    for seed in "01":
        ptan2("train", SMALL, "--steps 100 --seed", seed, "--out", tmp_path / seed)
    episodes = rows(tmp_path / "0")
    (tmp_path / "0/checkpoint.ptan2").replace(tmp_path / "1/checkpoint.ptan2")
    assert "has lost its checkpoint" in refusal(capsys, ptan2, "train --resume", tmp_path / "0")
    assert "seed 0, but this one has 1" in refusal(capsys, ptan2, "train --resume", tmp_path / "1")
    assert rows(tmp_path / "0") == episodes


def test_minutes_lift_a_step_budget_that_is_spent(tmp_path):
    ptan2("train", SMALL, "--steps 100 --out", tmp_path)
    ptan2(f"train --minutes {(result(tmp_path)['wall_seconds'] + 2) / 60} --resume", tmp_path)
    assert result(tmp_path)["steps"] > 100


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"gamma": 0.99', '"gamma": null', "gamma cannot be None"),
        ('"n_envs": 2', '"n_envs": "2"', "n_envs cannot be '2'"),
        ('"pixels": "conv"', '"pixels": "Conv"', "pixels cannot be 'Conv'"),
        ('"gamma"', '"gama"', "lacks: gama"),
        ('"format_version": 1', '"format_version": 3', "Upgrade"),
        ("}", "", "damaged"),
    ],
)
def test_a_spoilt_config_names_its_fault(tmp_path, capsys, old, new, cause):
    text = (ROOT / "tests/fixtures/run-v1/config.json").read_text()
    (tmp_path / "config.json").write_text(text.replace(old, new))
    assert cause in refusal(capsys, ptan2, "train --resume", tmp_path)
