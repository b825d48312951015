import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.commands import ROOT, result, rows, start


def test_a_bare_import_has_every_module_and_the_atari_ids_but_loads_little(tmp_path):
    (script := tmp_path / "bare.py").write_text(
        "import sys, gymnasium, ptan2\n"
        "print([name in sys.modules for name in ('ignite', 'tensorboard', 'matplotlib')])\n"
        "print('PongNoFrameskip-v4' in gymnasium.registry, ptan2.common.utils.SMAQueue(1))\n"
        "print(all(getattr(ptan2, name).__name__ == 'ptan2.' + name for name in ptan2.__all__))\n"
    )
    lines = start(script).communicate()[0].splitlines()
    assert lines == ["[False, False, False]", "True SMAQueue(size=1, len=0)", "True"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_outside_the_checkout_trains_resumes_plays_and_plots(kind, tmp_path):
    home = tmp_path / "a folder é"
    venv.create(home / "venv", with_pip=True)
    programs = home / "venv" / ("Scripts" if os.name == "nt" else "bin")
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, cwd=home):
        done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # A copy, so that the build litters nothing and uncommitted work is tested too.
    source = tmp_path / "source"
    shutil.copytree(ROOT / "ptan2", source / "ptan2", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if kind == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, source)
        package = next(tmp_path.glob("ptan2-*.whl"))
    else:
        run("git", "init", cwd=source)
        run("git", "add", ".", cwd=source)
        run("git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m.", cwd=source)
        package = f"git+{source.as_uri()}"
    run(programs / "python", "-m", "pip", "install", "-c", ROOT / "constraints.txt", package)
    shutil.rmtree(source / "ptan2")

    run(programs / "ptan2", "train", "CartPole-v1", "--steps", "1200", "--out", "run")
    before = rows(home / "run")
    run(programs / "ptan2", "train", "--resume", "run", "--steps", "1500")
    assert rows(home / "run")[: len(before)] == before
    assert result(home / "run")["steps"] >= 1500
    assert "Scores: " in run(programs / "ptan2", "play", "run")
    run(programs / "ptan2", "plot", "run", "--out", "curves.png")
    assert (home / "curves.png").stat().st_size > 5000
    installed = run(programs / "python", "-c", "import ptan2; print(ptan2.__path__[0])").strip()
    assert (Path(installed) / "py.typed").exists()
    shutil.rmtree(home / "venv")
