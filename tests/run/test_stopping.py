"""Whatever stops a run, the best policy and a checkpoint are on disk, or the message says so."""

import errno
import io
import os
import shlex
import signal
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from ptan2 import agent, checkpoint, experience
from ptan2.checkpoint import _checkpoint
from ptan2.errors import InputError
from ptan2.run import quote_path
from tests.commands import SCRIPTS, outcome, part, ptan2, result, rows, run_script, sample
from tests.toys import plain

SMALL = "--warmup 100 --batch-size 16 --hidden 16 --eval-episodes 2 --no-progress --device cpu"


class Fragile(CartPoleEnv):
    """Calls `trouble` at the `due`th step that any of its kind takes."""

    steps, due, trouble = 0, None, None

    def step(self, action):
        Fragile.steps += 1
        if Fragile.steps == Fragile.due:
            Fragile.trouble()
        return super().step(action)


gym.register("Fragile-v0", Fragile, max_episode_steps=50)


@pytest.fixture
def at_step(monkeypatch):
    # The trial of whether copies share a state would take steps too.
    monkeypatch.setattr("ptan2.envs._copies._FEWEST_STEPS", 0)
    monkeypatch.setattr("ptan2.envs._copies._MOST_STEPS", 0)

    def arrange(step, trouble):
        for name, value in dict(steps=0, due=step, trouble=trouble).items():
            monkeypatch.setattr(Fragile, name, value)

    return arrange


def burn():
    raise ZeroDivisionError("The env's own error.")


@pytest.mark.filterwarnings("ignore:.*restart")
@pytest.mark.parametrize(
    ("script", "flags", "saved"),
    [
        ("rainbow/01", SMALL, range(440, 451)),
        ("beyond_rainbow/03", SMALL + " --warmup 600", range(440, 451)),
        ("actor_critic/01", "--eval-episodes 2 --no-progress", range(384, 451)),
        ("rainbow/01", SMALL + " --eval-every 440", [440]),  # Here it is an evaluation's env.
    ],
)
def test_an_env_that_raises_is_saved_first(script, flags, saved, at_step, tmp_path, capsys):
    at_step(450, burn)
    with pytest.raises(ZeroDivisionError, match="own error"):
        run_script(sample(script), flags, "--env Fragile-v0 --steps 700 --out", tmp_path)
    steps = part(tmp_path, "source")["env_steps"]
    assert steps in saved
    assert f"Saved at step {steps}" in capsys.readouterr().err
    run_script(sample(script), "--resume", tmp_path)
    assert result(tmp_path)["steps"] >= 700
    assert [int(row[0]) for row in rows(tmp_path)] == list(range(1, len(rows(tmp_path)) + 1))


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no SIGHUP.")
@pytest.mark.parametrize("nohup", [False, True])
def test_a_closed_terminal_saves_the_run_unless_it_is_under_nohup(nohup, at_step, tmp_path):
    at_step(300, lambda: signal.raise_signal(signal.SIGHUP))
    handler = signal.SIG_IGN if nohup else lambda *_: pytest.fail("The run did not catch it.")
    before, code = signal.signal(signal.SIGHUP, handler), 0
    try:
        flags = "--n-envs 1 --steps-per-update 1 --steps 400 --out"
        ptan2("train Fragile-v0 --agent dqn", SMALL, flags, tmp_path)
    except SystemExit as stop:
        code = stop.code
    finally:
        assert signal.signal(signal.SIGHUP, before) is handler
    assert code == (0 if nohup else 129)
    steps = part(tmp_path, "source")["env_steps"]
    assert steps == pytest.approx(400 if nohup else 300, abs=2)  # A record takes several steps.


def test_a_disk_with_room_for_only_the_policy_gets_the_best_one(tmp_path, capsys):
    flags = ("train CartPole-v1 --agent dqn", SMALL, "--eval-every 300 --steps 600 --out")
    ptan2(*flags, tmp_path / "roomy")
    folder, write = tmp_path / "tight", _checkpoint.write

    def only_the_first(path, state):
        if path.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, state)

    with (
        mock.patch.object(_checkpoint, "write", only_the_first),
        mock.patch("ptan2._util._files.FULL_DISK_SECONDS", 0),
        pytest.warns(UserWarning, match="best policy is saved"),
        pytest.raises(SystemExit, match="1"),
    ):
        ptan2(*flags, folder)
    assert "checkpoint.ptan2 was not written (No space" in capsys.readouterr().err.splitlines()[-1]
    best = plain(checkpoint.read(folder / "policy.ptan2"))
    assert best == outcome(tmp_path / "roomy")[2]

    ptan2("train --steps 50 --resume", folder)  # It goes on from its untrained checkpoint.
    (aside,) = folder.glob("policy-before-resume-*.ptan2")
    assert plain(checkpoint.read(aside)) == best
    ptan2("train --steps 700 --resume", tmp_path / "roomy")
    assert not list((tmp_path / "roomy").glob("policy-before-*"))


@pytest.mark.parametrize("also", [[], ["result.json"]])
def test_a_folder_that_has_lost_both_files_keeps_its_logs(also, tmp_path, capsys):
    ptan2("train", SMALL, "--steps 150 --out", tmp_path)
    episodes = rows(tmp_path)
    for name in ("checkpoint.ptan2", "policy.ptan2", *also):
        (tmp_path / name).unlink()
    with pytest.raises(SystemExit, match="2"):
        ptan2("train --resume", tmp_path)
    assert "has lost its checkpoint" in capsys.readouterr().err
    assert rows(tmp_path) == episodes != []


@pytest.mark.filterwarnings("ignore:.*restart")
@pytest.mark.parametrize("name", ["-dash", "--two", "it's here"])
def test_the_printed_resume_command_can_be_pasted(name, at_step, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    at_step(20, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit, match="130"):
        ptan2("train Fragile-v0", SMALL, "--n-envs 1 --steps 40", Path(f"--out={name}"))
    flag, folder = shlex.split(capsys.readouterr().err.partition("Go on with ")[2])
    ptan2("train", flag, mock.Mock(__str__=lambda _: folder))
    ptan2("train --steps 60", Path(f"--resume={name}"))
    assert result(tmp_path / name)["steps"] == 60


@pytest.mark.parametrize(("path", "word"), [(r"runs\a", r"runs\a"), ("a b&c", '"a b&c"')])
def test_a_path_is_quoted_for_cmd_on_windows(path, word):
    path = Path(path)
    with mock.patch.object(sys, "platform", "win32"):
        assert quote_path(path) == word


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_help_goes_into_a_windows_pipe(script):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with mock.patch.object(sys, "stdout", pipe), pytest.raises(SystemExit, match="0"):
        run_script(script, "--help")
    assert b"--help" in pipe.buffer.getvalue()


def test_an_env_that_raises_in_a_trial_keeps_the_generations_before(at_step, tmp_path):
    flags = "--env Fragile-v0 --pairs 2 --eval-episodes 1 --no-progress --steps 400 --out"
    at_step(1000 + 390, burn)  # Random play comes first, and shows the observations' units.
    with pytest.raises(ZeroDivisionError):
        run_script(sample("black_box/01"), flags, tmp_path)
    assert part(tmp_path, "source")["env_steps"] >= 390 - 4 * 50


@pytest.mark.parametrize("reward", [1e39, np.float64(-1e39), np.float32(3e38)])
def test_a_reward_that_float32_cannot_sum_is_refused(reward):
    env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: next(rewards))
    rewards = iter([type(reward)(1), reward])
    with pytest.raises(InputError, match=r"reward of .* at step 2"):
        list(experience.ExperienceSourceFirstLast(env, agent.RandomAgent(env.action_space), 1, 2))
