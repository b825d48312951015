import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import ptan2
from ptan2.evaluate import load_policy
from tests.commands import ROOT, outcome, result, rows, start

OF_PTAN = {
    *("AgentStates", "CPU_DEVICE", "NNAgent", "Preprocessor", "float32_preprocessor"),
    *("Experience", "ExperienceSourceBuffer", "discount_with_dones", "vector_rewards"),
}


def private_uses(code, path):
    """The private names of ptan2 that the file at `path` uses, if it is one that people copy."""
    home = path.removesuffix(".py").split("/")
    nodes, imported, used = list(ast.walk(ast.parse(code))), {}, set()
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                used.add(alias.name)
                root = alias.name.partition(".")[0]
                imported[alias.asname or root] = alias.name if alias.asname else root
        elif isinstance(node, ast.ImportFrom):
            module = [*(home[: -node.level] if node.level else []), *filter(None, [node.module])]
            for alias in node.names:
                used.add(name := ".".join([*module, alias.name]))
                imported[alias.asname or alias.name] = name
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root, _, rest = ast.unparse(node).partition(".")
            if root in imported and rest.replace(".", "_").isidentifier():
                used.add(f"{imported[root]}.{rest}")
    return sorted(name for name in used if is_out_of_bounds(name.split("."), home))


def is_out_of_bounds(name, home):
    if name[0] != "ptan2" or not (home[0] == "samples" or is_a_recipe(home)):
        return False
    return any(is_private(owner, part) for owner, part in pairwise(name))


def is_a_recipe(home):
    return home[:2] == ["ptan2", "recipes"] and not home[-1].startswith("_")


def is_private(owner, part):
    of_a_named_tuple = owner[0].isupper() and part in ("_asdict", "_fields", "_make", "_replace")
    return part.startswith("_") and not part.endswith("__") and not of_a_named_tuple


def test_no_sample_or_recipe_uses_a_private_name():
    files = [*ROOT.glob("ptan2/**/*.py"), *ROOT.glob("samples/**/*.py")]
    paths = [file.relative_to(ROOT).as_posix() for file in files]
    assert len(paths) > 100
    found = {
        path: names
        for path in paths
        if (names := private_uses((ROOT / path).read_text("utf-8"), path))
    }
    assert found == {}


@pytest.mark.parametrize(
    ("path", "code", "expected"),
    [
        ("samples/a/b.py", "from ptan2.envs._make import make", ["ptan2.envs._make.make"]),
        ("samples/a/b.py", "import ptan2.envs._make", ["ptan2.envs._make"]),
        ("samples/a/b.py", "from ptan2 import devices as d; d._CPU", ["ptan2.devices._CPU"]),
        ("samples/a/b.py", "import ptan2; ptan2.devices._CPU", ["ptan2.devices._CPU"]),
        ("samples/a/b.py", "import os, ptan2; os._exit; ptan2.nets.__all__", []),
        ("samples/a/b.py", "from ptan2.collect import Step; Step._make", []),
        ("ptan2/recipes/b.py", "from ..nets import _blueprint", ["ptan2.nets._blueprint"]),
        ("ptan2/recipes/_b.py", "from ptan2.nets import _blueprint", []),
    ],
)
def test_what_counts_as_a_private_use(path, code, expected):
    assert private_uses(code, path) == expected


def test_each_public_name_is_ptans_or_is_shown_by_a_page_a_sample_or_a_recipe():
    patterns = "README.md docs/*.md samples/**/*.md samples/**/*.py ptan2/recipes/[!_]*.py"
    files = [path for pattern in patterns.split() for path in ROOT.glob(pattern)]
    shown = set(re.findall(r"\w+", " ".join(path.read_text("utf-8") for path in files)))
    modules = [getattr(ptan2, name) for name in ptan2.__all__ if name not in ("common", "train")]
    assert {name for module in modules for name in module.__all__} - shown - OF_PTAN == set()


def test_a_bare_import_has_every_module_and_the_atari_ids_but_loads_little(tmp_path):
    (script := tmp_path / "bare.py").write_text(
        "import sys, gymnasium, ptan2\n"
        "print([name in sys.modules for name in ('ignite', 'tensorboard', 'matplotlib')])\n"
        "print('PongNoFrameskip-v4' in gymnasium.registry, ptan2.common.utils.SMAQueue(1))\n"
        "names = [getattr(ptan2, name).__name__.removeprefix('ptan2.') for name in ptan2.__all__]\n"
        "print(names == ptan2.__all__)\n"
    )
    lines = start(script).communicate()[0].splitlines()
    assert lines == ["[False, False, False]", "True SMAQueue(size=1, len=0)", "True"]


class Install:
    """ptan2 in a new virtual environment, and a folder to use it in, away from the checkout."""

    def __init__(self, tmp_path):
        self.home = tmp_path / "a folder é"
        venv.create(self.home / "venv", with_pip=True)
        self._programs = self.home / "venv" / ("Scripts" if os.name == "nt" else "bin")
        # A copy, so that the build litters nothing and uncommitted work is tested too.
        source, ignored = tmp_path / "source", shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "ptan2", source / "ptan2", ignore=ignored)
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, source)
        self._run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, source)
        self.pip_install(next(tmp_path.glob("ptan2-*.whl")))
        shutil.rmtree(source / "ptan2")

    def pip_install(self, package):
        self.python("-m", "pip", "install", "-c", ROOT / "constraints.txt", package)

    def python(self, *args):
        return self._run(self._programs / "python", *args)

    def ptan2(self, line, status=0):
        return self._run(self._programs / "ptan2", *shlex.split(line), status=status)

    def _run(self, *command, status=0):
        """What it printed, or what it complained of if it is meant to fail."""
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=self.home, env=clean, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr if status else done.stdout


@pytest.fixture
def install(tmp_path):
    installed = Install(tmp_path)
    yield installed
    shutil.rmtree(installed.home / "venv")


def check_that_it_resumes_plays_and_plots(install):
    home = install.home
    install.ptan2("train CartPole-v1 --steps 1200 --out dqn")
    before = rows(home / "dqn")
    install.ptan2("train --resume dqn --steps 1500")
    assert rows(home / "dqn")[: len(before)] == before
    assert result(home / "dqn")["steps"] >= 1500
    assert "Scores: " in install.ptan2("play dqn")
    install.ptan2("plot dqn --out curves.png")
    assert (home / "curves.png").stat().st_size > 5000


FROM_PYTHON = """
import gymnasium, ptan2
settings = dict(agent="ppo", steps=1000, eval_episodes=2, progress=False)
ptan2.train("Pendulum-v1", env_kwargs={"g": 2.0}, out="called", **settings)
ptan2.train(lambda: gymnasium.make("Pendulum-v1", g=2.0), out="function", **settings)
print(ptan2.__path__[0])
"""
FROM_BOTH_FILES = """
import os, sys
sys.modules["ptan2"], os.environ["ORT_DISABLE_TELEMETRY"] = None, "1"
import onnxruntime, torch
observations = torch.tensor([[0.6, 0.8, -3.0]])
print(torch.export.load("p.pt2").module()(observations).item())
session = onnxruntime.InferenceSession("p.onnx")
print(session.run(None, {"observation": observations.numpy()})[0].item())
"""


@pytest.mark.slow
def test_a_wheel_trains_scores_copies_and_exports(install):
    check_that_it_resumes_plays_and_plots(install)  # One test, since installing takes a minute.
    home = install.home
    flags = """--env-kwargs '{"g": 2.0}' --steps 1000 --eval-episodes 2"""
    install.ptan2(f"train Pendulum-v1 --agent ppo {flags} --out run")
    install.ptan2("copy ppo mine.py")
    install.python("mine.py", "Pendulum-v1", *shlex.split(flags), "--out", "copied")
    package = Path(install.python("-c", FROM_PYTHON).splitlines()[-1])
    assert package.is_relative_to(home)
    assert (package / "py.typed").exists()
    assert outcome(home / "run")[:2] == outcome(home / "copied")[:2] == outcome(home / "called")[:2]

    scored = json.loads(install.ptan2("eval run --episodes 3 --json"))
    assert len(scored["scores"]) == 3
    assert scored["low"] < scored["mean"] < scored["high"]

    install.ptan2("export function --out p.pt2")
    advice = install.ptan2("export function --out p.onnx", status=2)
    assert advice.endswith('pip install "ptan2[export]"\n')
    install.pip_install("ptan2[export]")
    install.ptan2("export function --out p.onnx")
    expected = load_policy(home / "function")(np.float32([0.6, 0.8, -3.0])).item()
    torques = list(map(float, install.python("-c", FROM_BOTH_FILES).split()))
    assert torques == pytest.approx([expected] * 2, abs=1e-5)

    (home / "shop.py").write_text((ROOT / "tests/simulators.py").read_text("utf-8"), "utf-8")
    own = "--workers 2 --encoder shop:Net --handlers shop:Curriculum --eval-env shop:make_shop"
    install.ptan2(f"train shop:Shop --agent ppo {own} --steps 1000 --out own")
    assert (
        json.loads(install.ptan2("eval own --baseline shop:rule --json"))["baseline"]["mean"] == 15
    )
