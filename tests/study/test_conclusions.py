"""What a comparison states is true, and it pools only the runs of one experiment."""

import json
import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from ptan2 import study, train
from ptan2.errors import InputError
from ptan2.study._compare import _rank
from ptan2.study._process import _least_busy_gpu
from ptan2.study._statistics import iqm, iqm_interval, p_value
from tests.commands import ptan2

PPO = dict(agent="ppo", steps=16, n_envs=1, rollout=8, hidden=[4], eval_episodes=1, device="cpu")
DRAWS = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.lognormal(size=size),
    "capped": lambda random, size: np.minimum(random.normal(450, 100, size), 500),
    "whole": lambda random, size: random.normal(size=size).round(),
}


def verdicts(groups):
    """`groups` has for each group its scores by env."""
    table = [
        {"group": str(i), "scores": dict(enumerate(runs)), "iqm": iqm(runs), "unit": "score"}
        for i, runs in enumerate(groups)
    ]
    return " ".join(_rank("Here", table)), table


@pytest.mark.parametrize("kind", ["normal", "whole"])
@pytest.mark.parametrize(("groups", "seeds"), [(2, 4), (2, 10), (3, 7), (8, 10), (12, 3)])
def test_equal_groups_seldom_have_a_winner(kind, groups, seeds):
    random, studies = np.random.default_rng(0), 400 // groups
    found = [verdicts(DRAWS[kind](random, (groups, 1, seeds)))[0] for _ in range(studies)]
    winners = sum("is better" in text for text in found)
    assert winners <= stats.binom.ppf(0.99, studies, 0.05)


def test_a_clear_winner_among_many_is_named_and_too_few_seeds_name_none():
    scores = np.random.default_rng(0).normal(size=(8, 1, 10))
    scores[3] += 9
    assert '"3" is better than' in verdicts(scores)[0]
    assert "whatever the scores. It would take 7 each" in verdicts(scores[:, :, :5])[0]


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_covers_the_true_iqm(kind, seeds):
    random = np.random.default_rng(0)
    truth = iqm([DRAWS[kind](random, 100_000)])
    intervals = [iqm_interval([runs]) for runs in DRAWS[kind](random, (250, seeds))]
    misses = sum(not low <= truth <= high for low, high in filter(None, intervals))
    assert misses <= stats.binom.ppf(0.999, 250, 0.05)


def test_three_runs_have_students_interval_and_equal_ones_have_none():
    runs = [1.0, 2.0, 6.0]
    assert iqm_interval([runs]) == pytest.approx(stats.ttest_1samp(runs, 0).confidence_interval())
    assert iqm_interval([[500] * 5]) is None


def test_ties_count_as_in_scipys_permutation_test():
    assert p_value([[500] * 5], [[500, 410, 330, 270, 120]]) == pytest.approx(2 * 6 / 252)
    random, exact = np.random.default_rng(0), stats.PermutationMethod(np.inf)
    for _ in range(10):
        first, second = (random.integers(4, size=random.integers(3, 6)) for _ in range(2))
        expected = stats.mannwhitneyu(first, second, method=exact).pvalue
        assert p_value([first], [second]) == pytest.approx(expected)
    first, second = random.integers(5, size=(2, 40))
    expected = stats.mannwhitneyu(first, second, use_continuity=False).pvalue
    assert p_value([first], [second]) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_no_envs_units_change_the_pooled_order(unit):
    noise = np.array([0, 0.01, 0.02])
    worse = [1 + noise, 1 + noise, unit * (100 + noise)]
    better = [9 + noise, 9 + noise, unit * (96 + noise)]
    assert [row["group"] for row in verdicts([worse, better])[1]] == ["1", "0"]


def sizes(folder):
    return sorted(row["runs"] for row in study.compare(folder).rows if len(row["scores"]) == 1)


def test_an_env_with_other_arguments_is_ranked_apart(tmp_path):
    def pendulum(g):
        return lambda: gym.make("Pendulum-v1", g=g, max_episode_steps=2)

    ways = {
        "closure": lambda g: dict(env=pendulum(g)),
        "partial": lambda g: dict(env=partial(gym.make, "Pendulum-v1", g=g, max_episode_steps=2)),
        "flag": lambda g: dict(env="Pendulum-v1", env_kwargs=dict(g=g, max_episode_steps=2)),
    }
    for name, way in ways.items():
        for seed, g in enumerate([1.6, 9.8, 1.6]):
            train(**way(g), **PPO, seed=seed, out=tmp_path / name / str(seed))
        assert sizes(tmp_path / name) == [1, 2]
        assert not any(
            row["probability_of_improvement"] for row in study.compare(tmp_path / name).rows
        )


class FromAFile(gym.Wrapper):
    def __init__(self, data, log):
        super().__init__(gym.make("CartPole-v1"))
        with open(log, "a") as file:
            file.write("made\n")


def test_a_file_that_the_env_reads_counts_and_one_that_it_writes_does_not(tmp_path):
    files = dict(data=str(tmp_path / "prices.csv"), log=str(tmp_path / "log.txt"))
    for seed, prices in enumerate(["1,2", "1,2", "1,3"]):
        (tmp_path / "prices.csv").write_text(prices)
        train(FromAFile, **PPO, env_kwargs=files, seed=seed, out=tmp_path / str(seed))
    assert sizes(tmp_path) == [1, 2]
    shutil.copytree(tmp_path / "0", tmp_path / "copy")
    assert sizes(tmp_path) == [1, 2]


def test_files_count_wherever_the_envs_arguments_name_them(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for way, data in dict(folder=str(folder), nested={"a": [str(folder / "prices.csv")]}).items():
        for seed, prices in enumerate(["1,2", "1,2", "1,3"]):
            (folder / "prices.csv").write_text(prices)
            files = dict(data=data, log=str(tmp_path / "log.txt"))
            train(FromAFile, **PPO, env_kwargs=files, seed=seed, out=tmp_path / way / str(seed))
        assert sizes(tmp_path / way) == [1, 2]


def test_an_env_that_pays_otherwise_is_ranked_apart_whatever_has_changed(tmp_path):
    def make():
        wage = float((tmp_path / "wage").read_text())
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: wage)

    for seed, wage in enumerate("119"):
        (tmp_path / "wage").write_text(wage)
        train(make, **PPO, seed=seed, out=tmp_path / str(seed))
    assert sizes(tmp_path) == [1, 2]
    first, second, *_ = study.compare(tmp_path).rows
    assert first["env"] != second["env"]


def test_a_changed_registration_is_another_experiment(tmp_path, monkeypatch):
    for seed, limit in enumerate([5, 5, 6]):
        monkeypatch.setattr(gym.registry["MountainCar-v0"], "max_episode_steps", limit)
        train("MountainCar-v0", **PPO, seed=seed, out=tmp_path / str(seed))
    assert sizes(tmp_path) == [1, 2]


@pytest.mark.slow
def test_a_sweep_refuses_stale_runs_and_finishes_one_that_lost_its_result(tmp_path):
    script, helper, settings = tmp_path / "mine.py", tmp_path / "helper.py", tmp_path / "a.toml"
    ptan2("copy ppo", script)
    script.write_text(script.read_text().replace("import warnings", "import warnings, helper"))
    helper.write_text("RATE = 1")
    settings.write_text("lr = 0.1")

    def sweep(seed, out):
        plan = study.Study(PPO | dict(script=str(script), config=str(settings)), {"seed": [seed]})
        return study.sweep(plan, tmp_path / out, progress=False)

    assert sweep(0, "old").finished == ["run-0"]
    lost = tmp_path / "old/run-0/result.json"
    score = json.loads(lost.read_bytes())["eval_mean"]
    lost.unlink()
    assert sweep(0, "old").finished == sweep(0, "old").skipped == ["run-0"]
    assert json.loads(lost.read_bytes())["eval_mean"] == score
    for file in (helper, settings, script):
        file.write_text(file.read_text() + "\n")
        with pytest.raises(InputError, match=f"{file.name} has changed"):
            sweep(0, "old")
    sweep(1, "new")
    assert sizes(tmp_path) == [1, 1]


def test_runs_are_spread_over_the_visible_gpus(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with _least_busy_gpu(True) as first:
        with _least_busy_gpu(True) as second, _least_busy_gpu(False) as on_the_cpu:
            assert [*first.values(), *second.values(), *on_the_cpu.values()] == ["3", "5"]
        with _least_busy_gpu(True) as third:
            assert third == second
