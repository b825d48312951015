import multiprocessing
import re
import runpy
from functools import partial

import pytest

from ptan2.run._config import names_in
from tests.commands import (
    SCRIPTS,
    brief_benchmark,
    median_passes,
    outcome,
    part,
    ptan2,
    result,
    run_script,
    sample,
    trains,
)
from tests.toys import DEVICES, TAXI, plain

# These folders have data or envs of their own, and tests of their own.
APART = (
    "offline",
    "trading",
    "multi_agent",
    "rubiks_cube",
    "human_feedback",
    "self_play",
    "text_games",
    "web_navigation",
)
TRAINERS = [s for s in SCRIPTS if trains(s) and s.parent.name not in APART]
SMALL = dict(
    warmup=100, batch_size=16, hidden=16, eval_episodes=2, rollout=10, episodes=4, epochs=2,
    collect=100, pairs=3, population=6, trial_steps=40, n_envs=2, actors=1,
)  # fmt: skip
BRIEF = "--env CartPole-v1 --warmup 100 --batch-size 16 --hidden 16 --eval-episodes 2 --no-progress"
CONTINUOUS = ("continuous/", "trust_region/")
TABLES = ("value_iteration/", "q_learning/01")
# Most of their time goes to starting processes.
WITH_WORKERS = ("black_box/03", "black_box/04", "actor_critic/02", "speedup/04", "distributed/01")


def name(path):
    return f"{path.parent.name}/{path.stem}"


def settings_of(script):
    config = runpy.run_path(str(script))["Config"]
    return config.__dataclass_fields__.keys() - names_in(config, "unused")


def brief(script):
    """Flags for a tiny run of any trainer, on a real env whose state can be saved."""
    env = "Pendulum-v1" if name(script).startswith(CONTINUOUS) else "CartPole-v1"
    env = TAXI if name(script).startswith(TABLES) else env
    has = settings_of(script)
    flags = [f"--{key.replace('_', '-')} {value}" for key, value in SMALL.items() if key in has]
    return f"--env {env} --no-progress {' '.join(flags)}"


def slow_with_workers(script):
    marks = pytest.mark.slow if name(script).startswith(WITH_WORKERS) else ()
    return pytest.param(script, marks=marks)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("script", [slow_with_workers(script) for script in TRAINERS], ids=name)
def test_every_trainer_trains_resumes_exactly_and_plays(script, device, tmp_path, capsys):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    run_script(script, brief(script), "--device", device, "--steps 700 --out", whole)
    run_script(script, brief(script), "--device", device, "--steps 200 --out", cut)
    # A genetic algorithm's best member may hold its place.
    learner = "population" if name(script).startswith("black_box/02") else "net"
    halfway = plain(part(cut, learner))
    run_script(script, "--steps 700 --resume", cut)
    assert plain(part(cut, learner)) != halfway
    assert all(weight.isfinite().all() for weight in part(cut, "net").values())
    assert device != "cpu" or outcome(cut) == outcome(whole)
    files = {"config.json", "episodes.csv", "evaluations.csv", "result.json", "policy.ptan2"}
    assert files <= {path.name for path in cut.iterdir()}
    assert not multiprocessing.active_children()
    capsys.readouterr()
    run_script(script, "--play", cut, "--video", tmp_path / "a.gif")
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF")
    ptan2("play", cut, "--device", device)
    by_script, by_command = capsys.readouterr().out.splitlines()
    assert by_script.startswith(by_command)


@pytest.mark.parametrize(
    ("script", "env"),
    [
        *((script, "Match-discrete-v0") for script in TRAINERS if name(script).startswith(TABLES)),
        *((script, "Aim-v0") for script in TRAINERS if name(script).startswith(CONTINUOUS)),
        *(
            (sample(s), "Match-vector-v0")
            for s in ("cross_entropy/03", "q_learning/02", "actor_critic/02")
        ),
        *((sample(f"policy_gradient/0{i}"), "Match-tuple-v0") for i in (1, 2, 3)),
        *((sample(f"black_box/0{i}"), "Match-vector-v0") for i in (1, 2)),
        *((sample(f"trust_region/0{i}"), "Match-dict-v0") for i in (1, 2)),
        *((sample(s), "Match-image-v0") for s in ("actor_critic/01", "trust_region/03")),
        (sample("cross_entropy/01"), "Aim-v0"),
        *((sample(f"rainbow/0{i}"), "Match-vector-v0") for i in (3, 4, 6)),
        (sample("tour/06"), "Match-vector-v0"),
        (sample("beyond_rainbow/02"), "Match-dict-v0"),
        (sample("beyond_rainbow/06"), "Recall-v0"),
        *((sample(f"exploration/0{i}"), "Match-vector-v0") for i in (2, 3)),
    ],
    ids=lambda value: value if isinstance(value, str) else name(value),
)
def test_each_method_learns_a_toy(script, env, tmp_path):
    flags = "--hidden 32 32 --warmup 200" if "warmup" in settings_of(script) else ""
    flags += " --pass-margin 0.15" if env == "Aim-v0" else ""
    flags += " --steps 60000 --eval-every 400 --eval-episodes 50 --no-progress"
    run_script(script, f"--env tests.toys:{env}", flags, "--out", tmp_path)
    assert result(tmp_path)["passed"]


@pytest.mark.parametrize(
    ("script", "flags", "cause"),
    [
        *(
            (s, "--env CartPole-v1", "needs continuous actions")
            for s in ("continuous/01", "continuous/02", "continuous/03", "trust_region/04")
        ),
        ("q_learning/01", "--env Pendulum-v1", "needs discrete actions"),
        ("q_learning/02", "--env Pendulum-v1", "needs discrete actions"),
        ("value_iteration/01", "--env CartPole-v1", "states that are numbered"),
        (
            "trust_region/01",
            "--lam 2",
            "--lam must be between 0 and 1",
        ),
        ("trust_region/02", "--env tests.toys:Match-image-v0", "takes no images"),
        ("trust_region/03", "--layer-norm", "not this LayerNorm"),
        ("trust_region/01", "--env tests.toys:Aim-multi-v0", "discrete or continuous actions"),
        *(
            (s, "--env tests.toys:Aim-whole-v0", "integer-array")
            for s in ("trust_region/01", "trust_region/04", "black_box/01", "cross_entropy/01")
        ),
        ("black_box/02", "--lr 5", "no flag --lr"),
        ("black_box/03", "--workers 0", "--workers must be"),
    ],
)
def test_a_script_that_does_not_fit_says_so_before_training(script, flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_script(sample(script), flags, "--out", tmp_path / "run")
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("way", ["--bonus rnd --noisy", "--bonus icm --learn-from curiosity"])
@pytest.mark.parametrize("script", [sample("exploration/02"), sample("exploration/03")], ids=name)
def test_each_way_to_explore_resumes_exactly(script, way, tmp_path):
    run_script(script, brief(script), way, "--steps 300 --out", tmp_path / "whole")
    run_script(script, brief(script), way, "--steps 160 --out", tmp_path / "cut")
    run_script(script, "--steps 300 --resume", tmp_path / "cut")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")


def test_a_bonus_gets_further_up_the_river_than_random_actions(capsys):
    run_script(sample("exploration/01"), "--seeds 2")
    rows = capsys.readouterr().out.splitlines()[2:]
    random, epsilon, bonus, hopeful = (float(row.split("|")[-2].strip(" %")) for row in rows)
    assert max(random, epsilon) < 1 < min(bonus, hopeful)


def test_d4pg_warns_of_a_support_that_is_too_narrow(tmp_path):
    script = sample("continuous/03")
    with pytest.warns(UserWarning, match="Widen v_min and v_max"):
        run_script(script, brief(script), "--v-min -1 --v-max 1 --steps 450 --out", tmp_path)


def test_the_baseline_keeps_the_gradient_and_lowers_its_variance(capsys):
    run_script(sample("policy_gradient/04"))
    lines = capsys.readouterr().out.splitlines()[2:]
    (length, variance), (new_length, new_variance) = (
        map(float, line.split("|")[2:4]) for line in lines
    )
    assert new_length == pytest.approx(length, rel=0.25)
    assert new_variance < 0.8 * variance


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        sample("rainbow/01"),
        *(pytest.param(sample(f"rainbow/0{i}"), marks=pytest.mark.long) for i in range(2, 8)),
        sample("rainbow/08"),
    ],
    ids=name,
)
def test_the_median_of_three_seeds_passes_cartpole(script, tmp_path):
    assert median_passes(partial(run_script, script), tmp_path)
    assert result(tmp_path / "0")["pass_mark"] == 475


@pytest.mark.slow
@pytest.mark.parametrize(
    "script", [pytest.param("exploration/02", marks=pytest.mark.long), "exploration/03"]
)
def test_the_median_of_three_seeds_passes_mountain_car(script, tmp_path):
    assert median_passes(partial(run_script, sample(script)), tmp_path)


@pytest.mark.slow
@pytest.mark.long
def test_apex_passes_cartpole_with_an_actor_killed_on_the_way(tmp_path):
    def train(*flags):
        with pytest.warns(UserWarning, match="A new actor takes its place"):
            run_script(sample("distributed/01"), "--kill-at 1200", *flags)

    assert median_passes(train, tmp_path)


@pytest.mark.slow
def test_the_fast_script_improves_on_real_pong(tmp_path):
    run_script(
        sample("speedup/05"), "--steps 50000 --eval-episodes 4 --no-progress --out", tmp_path
    )
    assert result(tmp_path)["eval_mean"] > -17  # Random play scores about -20.5.


@pytest.mark.slow
def test_the_benchmark_runs_and_finds_the_work_equal():
    output = brief_benchmark("prioritized collect dqn rollouts ppo scaling frames actors")
    assert len(re.findall(r"^\| ptan2.*\| 1\.00 \|$", output, re.MULTILINE)) == 12


@pytest.mark.slow
@pytest.mark.long
def test_the_benchmarks_of_whole_scripts_find_the_work_equal():
    output = brief_benchmark("nature sac small-sac")
    assert len(re.findall(r"^\| ptan2 \|.*\| 1\.00 \|$", output, re.MULTILINE)) == 3


@pytest.mark.slow
@pytest.mark.long
def test_the_memory_benchmark_has_a_row_for_each_storage():
    storages = re.findall(r"^\| Pong, (\w+) \|", brief_benchmark("memory"), re.MULTILINE)
    assert {"frames", "compressed", "patches"} <= set(storages)


@pytest.mark.parametrize("old", ["old\n", ""])
def test_an_experiments_table_is_rebuilt_from_its_runs(tmp_path, old):
    for variant in ("01_tabular_q", "02_dqn"):
        out = tmp_path / "q_learning" / f"{variant}-0"
        run_script(sample("rainbow/01"), BRIEF, "--steps 120 --eval-every 110 --out", out)
    rest = "<!-- end -->\nb\n<!-- another -->\n<!-- end -->\n"
    (page := tmp_path / "page.md").write_text(f"a\n<!-- q_learning -->\n{old}{rest}")
    run_script(sample("reproduce"), "q_learning --seeds 1 --runs", tmp_path, "--docs", tmp_path)
    assert f"| 02_dqn | 0 of 1 | {result(out)['eval_mean']:.1f} |" in page.read_text()
    assert re.fullmatch(rf"(?s)a\n.*\.png\)\n\n{rest}", page.read_text())
    assert "\nold\n" not in page.read_text()
    assert (tmp_path / "figures" / "q_learning.png").exists()


def test_a_sample_finds_an_env_module_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_envs.py").write_text(
        "import gymnasium as g\ng.register('Mine-v0', 'tests.toys:Toy')"
    )
    run_script(sample("rainbow/01"), BRIEF, "--env my_envs:Mine-v0 --steps 120 --out run")
    assert result(tmp_path / "run")["eval_mean"] == 10
