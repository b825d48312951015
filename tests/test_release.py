"""Earlier releases, taken from git history, against today's library and scripts.

The programs of the last release's manual and samples still run, and the folders of every release
still go on.
"""

import functools
import importlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
from torch.testing import assert_close

import ptan2
from tests.commands import ROOT, part, result, rows, trains, words

FIRST, LAST = "2b2e213", "4ac26f9"
# Running statistics are not updated as they were, so test_stored.py resumes those within a margin.
NO_STATISTICS = "--no-normalize-states --no-normalize-rewards"
# One script for each kind of run, and each whose method has changed: its flags, and two budgets.
RUNS = {
    "q_learning/01_tabular_q.py": ("", 500, 900),
    "cross_entropy/01_cross_entropy.py": ("", 1000, 2500),
    "rainbow/08_dqn_rainbow.py": ("--v-min 0 --v-max 100", 1100, 1400),
    "beyond_rainbow/05_munchausen_iqn.py": ("", 1100, 1400),
    "exploration/03_ppo.py": (f"--noisy --bonus rnd {NO_STATISTICS}", 2000, 4000),
    "actor_critic/02_a3c.py": ("", 500, 1000),
    "continuous/03_d4pg.py": ("--v-min -700 --v-max 0", 1030, 1100),
    "black_box/02_genetic_algorithm.py": ("", 500, 2500),
    "offline/03_cql_dqn.py": ("--data-steps 1000", 30, 60),
    "train": ("CartPole-v1 --agent noisy_duelingiqn+per+munchausen", 1100, 1300),
    "trading/02_dqn_feed_forward.py": ("--n-envs 2 --warmup 50 --steps-per-update 8", 100, 200),
    "rubiks_cube/01_autodidactic_iteration.py": ("--hidden 8 --search 50", 400, 1200),
}
# The other runs are long tests.
USUALLY_RESUMED = {
    FIRST: ("rainbow", "continuous", "offline", "train"),
    LAST: ("q_learning", "rainbow", "exploration", "trading"),
}
# For each chapter, or each script in it, what makes a short run that still has updates.
BRIEF = {
    "actor_critic": "--steps 300",
    "beyond_rainbow": "--env CartPole-v1 --warmup 100 --steps 200",
    "black_box": "--trial-steps 20 --steps 300",
    "continuous/01": "--steps 300",
    "continuous": "--warmup 100 --steps 120",
    "cross_entropy": "--steps 1000",
    "distributed": "--actors 1 --warmup 100 --steps 300",
    "exploration/02": "--warmup 100 --steps 200",
    "exploration/03": "--rollout 8 --steps 200",
    "human_feedback": "--steps 300",
    "multi_agent": "--map-size 20 --cycles 40 --warmup 100 --steps 300",
    "offline": "--data-steps 500 --steps 10",
    "policy_gradient": "--steps 1000",
    "q_learning/01": "--steps 200",
    "q_learning/02": "--warmup 100 --steps 200",
    "rainbow": "--warmup 100 --steps 200 --returns-every 20",
    "rubiks_cube": "--hidden 8 --search 50 --steps 400",
    "self_play": "--simulations 2 --steps 1000",
    "speedup": "--n-envs 2 --warmup 50 --replay-size 500 --steps 100 --eval-max-steps 5",
    "text_games": "--games 2 --warmup 40 --batch-size 8 --steps 60",
    "tour": "--warmup 100 --steps 200",
    "trading": "--n-envs 2 --warmup 50 --steps 100",
    "trust_region/04": "--warmup 100 --steps 120",
    "trust_region": "--rollout 16 --steps 300",
    "value_iteration": "--steps 400",
    "web_navigation": "--rollout 4 --epochs 1 --channels 4 --steps 4",
}
# It runs several commands in one process, as importing torch is slow.
DRIVER = """
import json, runpy, sys
import ptan2
library, commands = sys.argv[1], json.loads(sys.argv[2])
if not ptan2.__file__.startswith(library):
    sys.exit(f"{ptan2.__file__} is not in {library}.")
for script, *flags in commands:
    print(script, file=sys.stderr)
    if not script.endswith(".py"):
        from ptan2.cli import main
        main([script, *flags])
    else:
        sys.argv, sys.path[0] = [script, *flags], script.rpartition("/")[0]
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise
        for name, module in list(sys.modules.items()):  # Each release has its own helper packages.
            if (vars(module).get("__file__") or "").startswith(sys.path[0]):
                del sys.modules[name]
"""
# A page that seeds nothing now and then wins CartPole at once, and stops before its test expects.
SEEDING = """
import pytest
from gymnasium.utils import seeding
from ptan2._data._random import seed_globals

@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    seed_globals(0)
    generator = seeding.np_random
    monkeypatch.setattr(seeding, "np_random", lambda seed=None: generator(seed or 0))
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    @functools.cache
    def extract(commit):
        found = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        if found.returncode:
            pytest.skip(f"This checkout's history lacks {commit}.")
        folder = tmp_path_factory.mktemp("release")
        with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
            archive.extractall(folder, filter="data")
        return folder

    return extract


def run_all(library, commands, cwd):
    done = subprocess.run(
        [sys.executable, "-c", DRIVER, str(library), json.dumps(commands)],
        env={**os.environ, "PYTHONPATH": str(library)},
        cwd=cwd,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def scores_of(folder):
    """Of an evaluation only the step counts, since those releases played other games in each."""
    evaluated = [step for step, _ in rows(folder, "evaluations.csv")]
    return rows(folder), evaluated, result(folder)["eval_mean"]


def pages_of(release):
    patterns = ("README.md", "docs/*.md", "samples/**/README.md")
    return [path for pattern in patterns for path in sorted(release.glob(pattern))]


@pytest.mark.parametrize(
    ("script", "commit"),
    [
        pytest.param(script, commit, marks=() if script.startswith(usual) else pytest.mark.long)
        for commit, usual in USUALLY_RESUMED.items()
        for script in RUNS
    ],
)
def test_a_releases_folder_goes_on_as_it_would_have(script, commit, checkout, tmp_path):
    release, (flags, halfway, steps) = checkout(commit), RUNS[script]
    flags += " --eval-episodes 2 --device cpu --no-progress"
    old, new = (script if script == "train" else r / "samples" / script for r in (release, ROOT))
    cut, whole, today = (tmp_path / name for name in ("cut", "whole", "today"))
    then = [
        words(old, flags, f"--steps {halfway} --out", cut),
        words(old, flags, f"--steps {steps} --out", whole),
    ]
    run_all(release, then, tmp_path)
    assert result(cut)["steps"] < result(whole)["steps"]

    now = [words(new, "--play", cut), words(new, f"--steps {steps} --resume", cut)]
    now.append(words("compare", cut, whole))
    # A policy needs its spaces or an env's id to be exported.
    if not script.startswith(("rubiks_cube", "trading") if commit == FIRST else "rubiks_cube"):
        now.append(words("export", whole, "--out policy.pt2"))
    if script_is_promised := commit == LAST and script != "train":
        now.append(words(old, flags, f"--steps {steps} --out", today))
    run_all(ROOT, now, tmp_path)
    # RND always has a Normalizer. Today's goes on from an old one's statistics, up to rounding,
    # but gathers other ones from a fresh start.
    rnd = "--bonus rnd" in flags
    for folder in (cut, today) if script_is_promised and not rnd else (cut,):
        assert scores_of(folder) == scores_of(whole)
        assert_close(part(folder, "net"), part(whole, "net"), rtol=0, atol=1e-5 if rnd else 0)


@pytest.mark.parametrize("chapter", sorted({name.partition("/")[0] for name in BRIEF}))
def test_the_last_releases_samples_run_today(chapter, checkout, tmp_path):
    for extra in {"text_games": ["textworld"], "web_navigation": ["miniwob"]}.get(chapter, ()):
        pytest.importorskip(extra)
    scripts = sorted(checkout(LAST).glob(f"samples/{chapter}/*.py"))
    commands = [words(script, "--help") for script in scripts if not trains(script)]
    trainers = list(filter(trains, scripts))
    for script in trainers:
        flags = BRIEF.get(f"{chapter}/{script.name[:2]}") or BRIEF[chapter]
        flags += "" if chapter == "text_games" else " --eval-episodes 2"
        commands.append(words(script, flags, "--no-progress --out", tmp_path / script.stem))
    run_all(ROOT, commands, tmp_path)
    assert trainers
    assert all(result(tmp_path / script.stem)["steps"] for script in trainers)


def test_the_last_releases_copied_recipes_run_today(checkout, tmp_path):
    runs = {
        "rainbow": "--warmup 100 --steps 200",
        "btr": "CartPole-v1 --warmup 100 --steps 200",
        "pqn": "--steps 1024",
        "ppo+memory": "--steps 1024",
        "sac": "--warmup 100 --steps 120",
        "td3": "--warmup 100 --steps 120",
    }
    (scripts := tmp_path / "scripts").mkdir()
    copies = [words("copy", name, scripts / f"my_{name}.py") for name in runs]
    run_all(checkout(LAST), copies, tmp_path)
    commands = [
        words(scripts / f"my_{name}.py", flags, "--eval-episodes 2 --out", name)
        for name, flags in runs.items()
    ]
    run_all(ROOT, commands, tmp_path)
    assert all(result(tmp_path / name)["steps"] for name in runs)


def test_the_last_releases_manual_runs_today(checkout, tmp_path):
    """By that release's own test of its pages, which checks what each program makes."""
    release = shutil.copytree(checkout(LAST), tmp_path / "release")
    for name in ("ptan2", "tests/conftest.py"):  # The second uses a private module of the first.
        (release / name).rename(tmp_path / name.replace("/", "-"))
    (release / "tests/conftest.py").write_text(SEEDING)
    scratch = f"--basetemp={tmp_path / 'scratch'}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "tests/test_docs.py", "-k", "not every_command", scratch],
        env={**os.environ, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"},
        cwd=release,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_name_that_the_last_manual_shows_is_still_there(checkout):
    text = "".join(page.read_text("utf-8") for page in pages_of(checkout(LAST)))
    modules = "|".join(name for name in ptan2.__all__ if name not in ("train", "run", "records"))
    shown = set(re.findall(rf"`(?:ptan2\.)?({modules})\.(?!ptan2)(\w+)", text))
    assert len(shown) > 80
    missing = {
        f"{module}.{name}"
        for module, name in shown
        if not hasattr(importlib.import_module(f"ptan2.{module}"), name)
    }
    assert missing == {"ignite.distributed"}  # That one is Ignite's own.
