"""What earlier releases stored opens whole. Never make these fixtures anew.

`recipes-0.2.0` has a run of each recipe, and in expected.ptan2 what that release made of each: its
policy's actions, and its weights after a resume to 260 steps. `study-0.2.0` has a sweep and a
search, beside the files that they were given.
"""

import json
import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ptan2 import __version__, checkpoint, study, train
from ptan2._data import _migrations
from ptan2.evaluate import load_policy
from ptan2.recipes import recipe_for
from ptan2.run import read_config
from tests.commands import ROOT, learned, part, ptan2, result, rows

FIXTURES = ROOT / "tests/fixtures"
RECIPES = pytest.mark.parametrize("recipe", ["dqn", "btr", "pqn", "ppo", "sac", "td3"])


def expected(recipe):
    return checkpoint.read(FIXTURES / "recipes-0.2.0/expected.ptan2")[recipe]


def copy_of(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / "copy")


@RECIPES
def test_a_recipes_folder_resumes_to_the_weights_that_its_release_reached(recipe, tmp_path):
    folder = copy_of(f"recipes-0.2.0/{recipe}", tmp_path)
    episodes = rows(folder)
    for steps in (230, 260):  # The second resume starts from today's format.
        ptan2(f"train --steps {steps} --resume", folder)
    # These two have running statistics, which are now updated in another way.
    slack = 0.02 if recipe in ("ppo", "sac") else 1e-4
    reached = learned(expected(recipe)["weights_at_260"])
    assert_close(learned(part(folder, "net")), reached, rtol=1e-3, atol=slack)
    assert rows(folder)[: len(episodes)] == episodes
    assert read_config(folder)["format_version"] == result(folder)["format_version"] == 2


@RECIPES
def test_a_recipes_policy_acts_plays_and_exports_as_it_did(recipe, tmp_path, capsys):
    folder, known = FIXTURES / "recipes-0.2.0" / recipe, expected(recipe)
    policy = load_policy(folder)
    actions = np.array([policy(observation) for observation in known["observations"]])
    assert actions == pytest.approx(np.array(known["actions"]), abs=1e-5)
    ptan2("train --play", folder)
    assert "Scores: " in capsys.readouterr().out
    ptan2("export", folder, "--out", tmp_path / "policy.pt2")
    exported = torch.export.load(tmp_path / "policy.pt2").module()
    observations = torch.from_numpy(np.array(known["observations"]))
    assert exported(observations).detach().numpy() == pytest.approx(actions, abs=1e-5)


@RECIPES
def test_a_recipes_old_run_and_a_new_seed_of_it_differ_only_by_release(recipe, tmp_path):
    old = FIXTURES / "recipes-0.2.0" / recipe
    fields = recipe_for(recipe).Config.__dataclass_fields__
    saved = _migrations.settings_of(read_config(old), fields)
    settings = {name: saved[name] for name in saved.keys() & fields.keys() - {"store"}}
    train(**settings | {"seed": 1, "out": tmp_path})
    labels = {row["group"] for row in study.compare([old, tmp_path]).rows}
    name = saved.get("agent", recipe)
    assert labels == {f"{name}, ptan2 {version}" for version in ("0.2.0", __version__)}


def test_folders_of_each_release_compare_in_one_table(tmp_path):
    folders = [FIXTURES / "run-v1", FIXTURES / "recipes-0.2.0/dqn", tmp_path / "today"]
    ptan2("train --steps 10 --eval-episodes 2 --no-progress --out", folders[-1])
    scores = {
        row["group"].rpartition("ptan2 ")[2]: row["iqm"]
        for row in study.compare(folders, "best").rows
    }
    assert scores == {
        version: result(folder)["eval_mean"]
        for version, folder in zip(("0.1.0.dev0", "0.2.0", __version__), folders, strict=True)
    }


def test_a_sweep_goes_on_and_keeps_a_seed_with_new_defaults_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(copy_of("study-0.2.0", tmp_path))
    plan, first = tmp_path / "copy/study.toml", tmp_path / "copy/sweep/lr=0.01-0"
    before = (first / "checkpoint.ptan2").read_bytes()
    text = plan.read_text().replace("[0, 1]", "[0, 1, 2]").replace("[0.001, 0.01]", "[0.01]")
    plan.write_text(text)
    ptan2("sweep study.toml --out sweep")
    assert (first / "checkpoint.ptan2").read_bytes() == before
    assert sorted(row["runs"] for row in study.compare("sweep").rows) == [1, 2, 2]


def test_a_search_that_has_ended_gives_its_winner_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(folder := copy_of("study-0.2.0", tmp_path))
    best = (folder / "tuned/best.toml").read_text()
    flags = "--trials 2 --steps 80 --seeds 2 --config fixed.toml --space space.toml --out tuned"
    ptan2("tune CartPole-v1 --agent dqn", flags)
    assert "tuned, trial-1" in capsys.readouterr().out
    assert (folder / "tuned/best.toml").read_text() == best
    versions = {
        json.loads(path.read_text())["format_version"] for path in folder.rglob("result.json")
    }
    assert versions == {1}  # Nothing was run again.
