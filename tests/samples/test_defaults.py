import csv

import pytest

from tests.commands import run_script, sample

STUDY = sample("defaults/study")


@pytest.mark.slow
def test_the_study_scores_an_env_and_goes_on_from_its_results(tmp_path, capsys):
    flags = "--agents rainbow sac --envs Dosing --seeds 0 --results", tmp_path / "results.csv"
    for _ in range(2):
        run_script(STUDY, *flags)
        (row,) = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
        assert float(row["share"]) > 0.9
        assert f"| Dosing | {float(row['share']):.2f} |" in capsys.readouterr().out


def test_an_unknown_env_is_named(capsys):
    with pytest.raises(SystemExit, match="2"):
        run_script(STUDY, "--envs Prising")
    assert "'Prising'" in capsys.readouterr().err
