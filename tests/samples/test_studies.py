"""The studies of the book's experiments, which are too long to run here."""

import re
import runpy

import pytest

from ptan2.run import plot_logged
from ptan2.study import read_study
from ptan2.study._process import flags_for
from tests.commands import ROOT, ptan2, result, run_script, sample


@pytest.mark.parametrize(
    ("name", "rows", "seeds"),
    [
        ("chapter-8-minatar", 16, 5),
        ("chapter-15-cheetah", 4, 3),
        ("chapter-15-ant", 4, 3),
        ("chapter-16-robots", 8, 3),
        ("chapter-16-sac", 2, 3),
        ("chapter-17-cheetah", 3, 3),
        pytest.param("chapter-18-seaquest", 5, 3, marks=[pytest.mark.slow, pytest.mark.long]),
    ],
)
def test_each_method_builds_on_each_env_and_has_a_row(name, rows, seeds, tmp_path, capsys):
    study = read_study(ROOT / "samples" / "studies" / f"{name}.toml")
    results = runpy.run_path(str(sample("reproduce")))["results_of"](study, tmp_path)
    assert [len(runs) for runs in results.values()] == [seeds] * rows
    named = [row for one in study.notes.get("logged", {}).values() for row in one.get("rows", [])]
    assert {*named, *study.notes.get("published", {})} <= results.keys()
    for job in study.jobs()[:rows]:  # Those of the first seed.
        flags = [*flags_for(job.settings), "--dry-run"]
        command, first = (run_script, job.script) if job.script else (ptan2, "train")
        with pytest.raises(SystemExit, match="0"):
            command(first, *flags)
    assert capsys.readouterr().out.count("The settings are in order") == rows


def test_a_study_that_ranks_publishes_the_last_policies_with_an_interval(tmp_path):
    reproduce = runpy.run_path(str(sample("reproduce")))
    brief = "--warmup 100 --batch-size 16 --hidden 16 --eval-episodes 2 --no-progress"
    folders = [tmp_path / f"dqn-{seed}" for seed in (0, 1)]
    for seed, out in enumerate(folders):
        run_script(
            sample("rainbow/01"), brief, f"--steps 120 --eval-every 110 --seed {seed} --out", out
        )
    (page := tmp_path / "page.md").write_text("<!-- ranked -->\n<!-- end -->\n")
    results = {"dqn": [{**result(folder), "folder": folder} for folder in folders]}
    notes = reproduce["Notes"](compared=True, published={"dqn": 50}, by_time=True)
    reproduce["publish"]("ranked", results, notes, tmp_path, tmp_path)
    row = next(line for line in page.read_text().splitlines() if "| 120 |" in line).split(" | ")
    low, high = sorted(result(folder)["last_eval_mean"] for folder in folders)
    assert float(row[3]) == pytest.approx((low + high) / 2, abs=0.06)
    # Tables give Student's t as 12.706 for one degree of freedom.
    interval = [(low + high + sign * 12.706 * (high - low)) / 2 for sign in (-1, 1)]
    assert list(map(float, row[4].split(" to "))) == pytest.approx(interval, abs=0.06)
    assert {path.stem for path in tmp_path.glob("figures/*.png")} == {"ranked", "ranked-time"}
    assert f"| dqn | {(low + high) / 2:.0f} | 50 | {low + high:.0f}% |" in page.read_text()


def test_a_chapters_page_gets_the_table_and_the_diagnostics_of_the_rows_it_names(tmp_path):
    reproduce = runpy.run_path(str(sample("reproduce")))
    brief = "--steps 2600 --eval-episodes 1 --no-stop-early --no-progress --out"
    run_script(sample("policy_gradient/03"), brief, out := tmp_path / "run")
    run_script(sample("policy_gradient/03"), "--lr 0.01", brief, other := tmp_path / "other")
    (page := tmp_path / "samples" / "chapter" / "README.md").parent.mkdir(parents=True)
    page.write_text("<!-- pg -->\nold\n<!-- end -->\n")
    results = {folder.name: [{**result(folder), "folder": folder}] for folder in (out, other)}
    logged = {"spread": {"names": ["entropy"], "rows": ["run"]}}
    notes = reproduce["Notes"](picture="curves", logged=logged)
    reproduce["publish"]("pg", results, notes, tmp_path, tmp_path / "docs")
    assert f"| {result(out)['eval_mean']:.1f} |" in page.read_text()
    link = "../../docs/figures/pg.png"
    assert page.read_text().endswith(f"]({link})\n\n<!-- end -->\n")
    assert (page.parent / link).exists()
    plot_logged([out], ["entropy"], alone := tmp_path / "alone.png")
    assert (tmp_path / "docs" / "figures" / "pg-spread.png").read_bytes() == alone.read_bytes()


def test_the_manual_shows_each_picture_of_diagnostics():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("samples/*/README.md"))
    for path in ROOT.glob("samples/studies/*.toml"):
        for key in read_study(path).notes.get("logged", {}):
            assert f"figures/{path.stem}-{key}.png)" in manual


def test_a_study_that_has_runs_names_a_variant_as_reproduce_needs():
    studies = {path.stem: read_study(path) for path in ROOT.glob("samples/studies/*.toml")}
    assert [name for name, study in studies.items() if study.grid and not study.variants] == []


def test_each_study_has_one_place_in_the_manual():
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("samples/*/README.md")]
    manual = "".join(page.read_text("utf-8") for page in pages)
    places = sorted(re.findall(r"^<!-- (?!end )(\S+) -->$", manual, re.M))
    assert places == sorted(path.stem for path in ROOT.glob("samples/studies/*.toml"))
