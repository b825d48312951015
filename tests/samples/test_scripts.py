import re
from functools import partial

import pytest

from tests.commands import ROOT, median_passes, outcome, part, result, run_script, sample, start
from tests.toys import DEVICES, plain

SCRIPTS = sorted(path for path in ROOT.glob("samples/**/*.py") if path.parent.name != "bench")
TRAINERS = [path for path in SCRIPTS if "run.train(" in path.read_text("utf-8")]
BRIEF = "--env CartPole-v1 --warmup 100 --batch-size 16 --hidden 16 --eval-episodes 2 --no-progress"


def name(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("script", SCRIPTS, ids=name)
def test_every_script_has_help(script, capsys, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    with pytest.raises(SystemExit, match="0"):
        run_script(script, "--help")
    assert "usage" in capsys.readouterr().out


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("script", TRAINERS, ids=name)
def test_every_trainer_trains_resumes_exactly_and_plays(script, device, tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    run_script(script, BRIEF, "--device", device, "--steps 600 --out", whole)
    run_script(script, BRIEF, "--device", device, "--steps 300 --out", cut)
    halfway = plain(part(cut, "net"))
    run_script(script, "--steps 600 --resume", cut)
    assert plain(part(cut, "net")) != halfway
    assert device != "cpu" or outcome(cut) == outcome(whole)
    run_script(script, "--play", cut, "--video", tmp_path / "a.gif")
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF")


@pytest.mark.slow
@pytest.mark.parametrize(
    "script", [*sorted(ROOT.glob("samples/rainbow/0*")), sample("tour/06")], ids=name
)
def test_the_median_of_three_seeds_passes_cartpole(script, tmp_path):
    assert median_passes(partial(run_script, script), tmp_path)
    assert result(tmp_path / "0")["pass_mark"] == 475


@pytest.mark.slow
def test_the_fast_recipe_improves_on_real_pong(tmp_path):
    run_script(
        sample("speedup/05"), "--steps 50000 --eval-episodes 4 --no-progress --out", tmp_path
    )
    assert result(tmp_path)["eval_mean"] > -17  # Random play scores about -20.5.


@pytest.mark.slow
def test_the_benchmark_runs_and_finds_the_work_equal():
    works = "prioritized collect dqn scaling frames memory ladder --scale 0.005 --repeats 1"
    process = start(sample("speedup/benchmark"), works)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert len(re.findall(r"^\| ptan2.*\| 1\.00 \|$", output, re.MULTILINE)) == 7


@pytest.mark.parametrize("old", ["old\n", ""])
def test_an_experiments_table_is_rebuilt_from_its_runs(tmp_path, old):
    for count in (1, 2, 4, 8, 16):
        out = tmp_path / "envs-cartpole" / f"{count}-0"
        run_script(sample("rainbow/01"), BRIEF, "--n-envs 1 --steps 120 --out", out)
    rest = "<!-- end -->\nb\n<!-- another -->\n<!-- end -->\n"
    (page := tmp_path / "page.md").write_text(f"a\n<!-- envs-cartpole -->\n{old}{rest}")
    run_script(sample("reproduce"), "envs-cartpole --seeds 1 --runs", tmp_path, "--docs", tmp_path)
    assert f"| 16 | 0 of 1 | {result(out)['eval_mean']:.1f} |" in page.read_text()
    assert re.fullmatch(rf"(?s)a\n.*\.png\)\n\n{rest}", page.read_text())
    assert "\nold\n" not in page.read_text()
    assert (tmp_path / "figures" / "envs-cartpole.png").exists()


def test_a_sample_finds_an_env_module_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_envs.py").write_text(
        "import gymnasium as g\ng.register('Mine-v0', 'tests.toys:Toy')"
    )
    run_script(sample("rainbow/01"), BRIEF, "--env my_envs:Mine-v0 --steps 120 --out run")
    assert result(tmp_path / "run")["eval_mean"] == 10
