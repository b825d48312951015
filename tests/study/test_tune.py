import os
import signal
import sys
import threading
import tomllib
from types import SimpleNamespace

import pytest
import tomli_w

from ptan2 import study
from ptan2.errors import InputError
from ptan2.recipes import dqn
from ptan2.run import make_config, read_config
from ptan2.study._process import flags_for
from ptan2.study._space import default_space, extremes, suggest
from ptan2.study._trials import Search
from ptan2.study._tune import _for_toml, _refuse_another_search
from ptan2.study._workspace import Workspace
from tests.commands import ptan2, rows, start, wait_until

optuna = pytest.importorskip("optuna")


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({}, "empty"),
        ({"lr": 0.1}, "list of values, or a range"),
        ({"lr": {"low": 1, "high": 2, "lgo": True}}, "list of values, or a range"),
        ({"lr": {"low": "a", "high": 2}}, "must be numbers"),
        ({"lr": {"low": 0, "high": 2, "log": True}}, "above 0"),
        ({"steps": [1, 2]}, "the same in every trial"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_made(tmp_path, space, cause):
    with pytest.raises(InputError, match=cause):
        study.tune("CartPole-v1", "dqn", 2, 100, tmp_path / "out", space=space)
    assert not (tmp_path / "out").exists()


def test_a_missing_optuna_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(InputError, match=r'pip install "ptan2\[tune\]"'):
        study.tune("CartPole-v1", "dqn", 2, 100, tmp_path)


@pytest.mark.parametrize(
    "agent", ["rainbow", "dqn+per", "btr", "pqn", "ppo", "ppo+memory", "sac", "td3"]
)
def test_each_recipe_takes_every_value_of_its_space(tmp_path, agent):
    env = "Pendulum-v1" if agent in ("sac", "td3") else "CartPole-v1"
    options = {name: extremes(name, values) for name, values in default_space(agent).items()}
    for i in range(max(map(len, options.values()))):
        flags = flags_for({name: values[i % len(values)] for name, values in options.items()})
        with pytest.raises(SystemExit) as stop:
            ptan2("train", env, "--agent", agent, *flags, "--dry-run --out", tmp_path)
        assert not stop.value.code


@pytest.mark.parametrize(
    ("fixed", "cause"), [({"script": "mine.py"}, "no script"), ({"eval_every": 101}, "above")]
)
def test_settings_that_would_fail_every_trial_are_refused_at_once(tmp_path, fixed, cause):
    with pytest.raises(InputError, match=cause):
        study.tune("CartPole-v1", "dqn", 2, 100, tmp_path, **fixed)


@pytest.mark.parametrize("unset", [None, "None"])
def test_trials_get_a_period_even_if_the_settings_leave_it_open(unset, tmp_path, monkeypatch):
    def search(optuna, workspace, fixed, *rest):
        raise KeyError(fixed["eval_every"])

    monkeypatch.setattr(study._tune, "Search", search)
    with pytest.raises(KeyError) as caught:
        study.tune(
            env="CartPole-v1", agent="ppo", steps=3000, trials=2, out=tmp_path, eval_every=unset
        )
    assert caught.value.args == (3000 // study._tune._EVALUATIONS,)


def test_a_narrow_range_is_searched_between_its_ends():
    search = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    space = {"gamma": {"low": 0.999, "high": 0.9999}}
    values = {suggest(search.ask(), space)["gamma"] for _ in range(10)}
    assert len({value for value in values if 0.999 < value < 0.9999}) > 5


def test_a_range_of_floats_is_checked_with_one_that_no_count_would_take():
    assert not extremes("n_steps", {"low": 1.0, "high": 9.0})[-1].is_integer()
    assert extremes("n_steps", {"low": 1, "high": 9}) == [1, 9]


def test_a_search_goes_on_only_with_the_settings_that_it_began_with(tmp_path):
    path, search = tmp_path / "tune.json", {"steps": 3000, "hidden": (4, 4), "dataset": tmp_path}
    _refuse_another_search(path, search)
    _refuse_another_search(path, search)
    with pytest.raises(InputError, match="has steps = 3000, and cannot change to 4000"):
        _refuse_another_search(path, search | {"steps": 4000})
    path.write_text(path.read_text()[:-5])
    with pytest.raises(InputError, match=r"tune\.json is truncated or damaged"):
        _refuse_another_search(path, search)


def test_the_winners_file_gives_back_nulls_and_paths(tmp_path):
    best = {"env": "Pong", "eval_from": None, "env_kwargs": {"mode": None}, "out": tmp_path}
    (file := tmp_path / "best.toml").write_text(tomli_w.dumps(_for_toml(best)))
    assert make_config(dqn.Config, config=file) == make_config(dqn.Config, config=file, **best)


@pytest.fixture
def seeds(monkeypatch):
    """Each trial's run is replaced by a curve whose height is known: it peaks at x = 3."""
    seeds = []

    def begin(workspace, job, stopping):
        seeds.append(job.settings["seed"])
        folder, score = workspace.folder(job), -abs(job.settings["x"] - 3)
        folder.mkdir()
        lines = [f"{step},{score},0\n" for step in (10, 20, 30, 31)]
        (folder / "evaluations.csv").write_text("".join(["step,reward,seconds\n", *lines]))
        return SimpleNamespace(run=lambda should_stop: 143 if should_stop() else 0)

    monkeypatch.setattr(Workspace, "begin", begin)
    return seeds


def search_in(folder, seed=0):
    fixed, space = {"steps": 30, "eval_every": 10}, {"x": {"low": -10.0, "high": 10.0}}
    return Search(optuna, Workspace(folder), fixed, space, seed)


def test_a_kill_just_after_a_trial_has_ended_does_not_lose_it(tmp_path, seeds):
    search = search_in(tmp_path)
    search._tell = lambda *_: None
    search.run_trial(threading.Event())
    resumed = search_in(tmp_path)
    assert (resumed.ended, resumed.best()[0]) == (1, "trial-0")


def test_a_damaged_or_lost_journal_is_not_mixed_up_with_the_old_trials(tmp_path, seeds):
    search_in(tmp_path).run_trial(threading.Event())
    journal = tmp_path / "optuna.log"
    journal.write_text("Not JSON.\n" + journal.read_text())
    with pytest.raises(InputError, match=r"optuna\.log is damaged"):
        search_in(tmp_path)
    journal.unlink()
    with pytest.raises(InputError, match="trial-0 was run with"):
        search_in(tmp_path, seed=1).run_trial(threading.Event())


def test_the_search_climbs_prunes_poor_trials_and_seeds_each_apart(tmp_path, seeds):
    for _ in range(2):  # The second one resumes.
        search = search_in(tmp_path)
        for _ in range(15):
            search.run_trial(threading.Event())
    assert seeds == list(range(30))
    assert search.best()[1]["x"] == pytest.approx(3, abs=0.5)
    assert set(search.outcomes().values()) == {"finished", "pruned"}


@pytest.mark.slow
def test_a_killed_search_goes_on_and_its_winner_trains(tmp_path, capsys):
    (space := tmp_path / "space.toml").write_text("lr = {low = 1e-4, high = 1e-2, log = true}\n")
    space.write_text(space.read_text() + "hidden = [[4], [8, 8]]")
    (config := tmp_path / "fixed.toml").write_text("warmup = 50\nbatch-size = 8\neval_episodes = 2")
    out = tmp_path / "out"
    command = ["tune CartPole-v1 --agent dqn --trials 2 --seeds 1 --jobs 2 --space", space]
    command += ["--config", config, "--out", out]
    process = start("-m ptan2", *command, "--steps 3000")
    wait_until(lambda: len(rows(out / "trials" / "trial-1")) > 10, process)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()

    ptan2(*command, "--steps 3000")
    assert "| defaults | 1 |" in capsys.readouterr().out
    assert sorted(path.name for path in out.glob("trials/trial-*")) == ["trial-0", "trial-1"]
    assert "Resuming" in (out / "trials" / "logs" / "trial-1.log").read_text()
    best = tomllib.loads((out / "best.toml").read_text())
    (fresh,) = out.glob("fresh/tuned*")
    settings = read_config(fresh)["settings"]
    assert best == {name: settings[name] for name in best}
    assert settings["seed"] == 1_000_000
    ptan2("train --config", out / "best.toml", "--steps 100 --out", tmp_path / "run")
    assert read_config(tmp_path / "run")["settings"]["lr"] == best["lr"]

    with pytest.raises(SystemExit, match="2"):
        ptan2(*command, "--steps 4000")
    assert "has steps = 3000" in capsys.readouterr().err
