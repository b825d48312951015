import importlib.util
import json
import sys

import pytest
from market import packaged, report, synthetic
from market.options import FileOptions

from tests.commands import median_passes, outcome, part, result, rows, run_script, sample
from tests.toys import DEVICES, plain

PRICES, FEED_FORWARD, CONV, COMPARE = (sample(f"trading/0{i}") for i in (1, 2, 3, 4))
BRIEF = "--n-envs 2 --warmup 50 --batch-size 16 --steps-per-update 8 --hidden 8 --no-progress"
BRIEF += " --episode-bars 30 --eval-every 100 --target-period 5 --lr-steps 300"
trainers = pytest.mark.parametrize("script", [FEED_FORWARD, CONV], ids=lambda path: path.stem)


def write_prices(path, changed_from=200):
    """200 bars, of which 120 are for training, 40 for validation and 40 for the test."""
    ours, others = (synthetic.generate(200, 0.005, seed)[0] for seed in (0, 1))
    lines = ["Date,Open,High,Low,Close,Volume"]
    for row in range(200):
        bars = ours if row < changed_from else others
        lines.append(",".join(str(column[row]) for column in vars(bars).values()))
    path.write_text("\n".join(lines))
    return path


def refusal(capsys, script, *args):
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        run_script(script, *args)
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_the_first_script_says_what_it_read(tmp_path, capsys):
    (path := tmp_path / "a.csv").write_text(
        "Datum;Schluss\n02.01.2024;1.234,5\n01.02.2024;1.250,75"
    )
    assert "--date-order dmy" in refusal(capsys, PRICES, path)
    run_script(PRICES, path, "--date-order dmy")
    lines = capsys.readouterr().out.splitlines()
    assert lines == ["bars: 2", "first: 2024-01-02", "last: 2024-02-01", "last close: 1250.75"]


def test_the_packaged_prices_need_no_file_but_do_need_the_extra(capsys, monkeypatch):
    run_script(PRICES, "--ticker MSFT")
    printed = capsys.readouterr().out
    assert printed.startswith(
        "bars: 3270\nfirst: 2000-03-01\nlast: 2013-03-01\nlast close: 27.95\n"
    )
    # Run folders hold this digest, and refuse to resume if it changes.
    assert packaged.read(FileOptions()).adjusted.digest() == "52cafe8ec67648fb"
    monkeypatch.setitem(sys.modules, "bokeh_sampledata", None)
    assert importlib.util.find_spec("bokeh_sampledata") is None
    assert all(
        'pip install "ptan2[trading]"' in refusal(capsys, script) for script in (PRICES, CONV)
    )


def test_a_file_of_prices_needs_the_extra(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert 'pip install "ptan2[trading]"' in refusal(
        capsys, PRICES, write_prices(tmp_path / "a.csv")
    )


@pytest.mark.parametrize("device", DEVICES)
@trainers
def test_each_trainer_trains_resumes_exactly_and_plays(
    script, device, tmp_path, capsys, monkeypatch
):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    monkeypatch.chdir(write_prices(tmp_path / "a.csv").parent)
    flags = f"{BRIEF} --prices a.csv --device {device}"
    run_script(script, flags, "--steps 300 --out", whole)
    run_script(script, flags, "--steps 130 --out", cut)
    halfway = plain(part(cut, "net"))
    monkeypatch.chdir(whole)
    capsys.readouterr()
    run_script(script, "--steps 300 --resume", cut)
    assert plain(part(cut, "net")) != halfway
    assert device != "cpu" or (outcome(cut), report.load(cut)) == (
        outcome(whole),
        report.load(whole),
    )
    assert result(cut)["eval_mean"] == pytest.approx(report.load(cut)["traders"]["agent"]["profit"])
    assert (cut / "equity.png").read_bytes().startswith(b"\x89PNG")

    trained = capsys.readouterr().out
    run_script(script, "--play", cut, "--video", tmp_path / "a.gif")
    _, played = capsys.readouterr().out.split("\n", 1)
    assert "buy-and-hold" in played
    assert played in trained
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF")

    assert "--seed cannot change" in refusal(capsys, script, "--seed 1 --play", cut)
    write_prices(tmp_path / "a.csv", changed_from=199)
    assert all("have changed" in refusal(capsys, script, f, cut) for f in ("--resume", "--play"))
    assert (cut / "backtest.json").exists()


@pytest.mark.parametrize(
    ("flags", "header", "separator", "encoding"),
    [
        ("--separator spaces", "Trade Date,Open,High,Low,Close,Volume", "   ", "utf-8"),
        ("--encoding cp1251", "Дата,Откр.,Макс.,Мин.,Цена,Объём", ",", "cp1251"),
    ],
    ids=["separator", "encoding"],
)
def test_a_run_goes_on_when_its_file_has_come_to_need_a_flag(
    flags, header, separator, encoding, tmp_path, capsys
):
    prices, whole, cut = write_prices(tmp_path / "a.csv"), tmp_path / "whole", tmp_path / "cut"
    run_script(FEED_FORWARD, BRIEF, "--steps 200 --prices", prices, "--out", whole)
    run_script(FEED_FORWARD, BRIEF, "--steps 130 --prices", prices, "--out", cut)
    saved = json.loads((cut / "config.json").read_text())
    del saved["settings"]["separator"]  # Release 0.2.0 had no such setting.
    (cut / "config.json").write_text(json.dumps(saved | {"format_version": 1}))

    def export(changed_from):
        _, bars = write_prices(prices, changed_from).read_text().split("\n", 1)
        prices.write_text(f"{header}\n{bars}".replace(",", separator), encoding)

    export(changed_from=199)
    assert "have changed" in refusal(capsys, FEED_FORWARD, flags, "--resume", cut)
    export(changed_from=200)
    assert flags.split()[0] in refusal(capsys, FEED_FORWARD, "--resume", cut)
    run_script(FEED_FORWARD, flags, "--play", cut)
    assert report.describe(report.load(cut)) in capsys.readouterr().out
    run_script(FEED_FORWARD, flags, "--steps 160 --resume", cut)
    run_script(FEED_FORWARD, "--steps 200 --resume", cut)  # The folder has kept the flag.
    assert plain(part(cut, "net")) == plain(part(whole, "net"))
    assert report.load(cut) == report.load(whole)


@trainers
@pytest.mark.parametrize(("flags", "layers"), [("", 2), ("--stream-layers 0", 1)])
def test_each_dueling_stream_has_a_hidden_layer_by_default(script, flags, layers, tmp_path):
    prices, out = write_prices(tmp_path / "a.csv"), tmp_path / "run"
    run_script(script, BRIEF, flags, "--steps 60 --prices", prices, "--out", out)
    matrices = [name for name, weight in part(out, "net").items() if weight.dim() == 2]
    for stream in (".value.", ".advantage."):
        assert sum(stream in name for name in matrices) == layers


def test_later_dates_change_neither_the_training_nor_the_choice_of_policy(tmp_path):
    def train(changed_from):
        prices, out = write_prices(tmp_path / "a.csv", changed_from), tmp_path / str(changed_from)
        run_script(FEED_FORWARD, BRIEF, "--steps 300 --prices", prices, "--out", out)
        learned = rows(out), plain(part(out, "net"))
        chosen = rows(out, "evaluations.csv"), outcome(out)[2]
        return learned, chosen, result(out)["eval_mean"]

    same, new_test, new_validation = map(train, (200, 160, 120))
    assert [a == b for a, b in zip(same, new_test, strict=True)] == [True, True, False]
    assert [a == b for a, b in zip(same, new_validation, strict=True)][:2] == [True, False]


def test_runs_are_compared_with_their_yardsticks(tmp_path, capsys):
    flags = f"{BRIEF} --steps 60 --validation 0.002 --test 0.002 --eval-episodes 4"
    for env in ("Planted-v0", "RandomWalk-v0"):
        run_script(CONV, flags, "--env", env, "--out", tmp_path / env)
    traders = report.load(tmp_path / "Planted-v0")["traders"]
    share = traders["agent"]["profit"] / traders["oracle"]["profit"]
    assert result(tmp_path / "Planted-v0")["eval_mean"] == pytest.approx(share)
    assert result(tmp_path / "Planted-v0")["pass_mark"] == 0.7
    capsys.readouterr()
    run_script(COMPARE, tmp_path, "--out", tmp_path / "a.png")
    planted, walk = capsys.readouterr().out.splitlines()[2:]
    assert planted.startswith(
        f"| Planted-v0 | 03_dqn_conv | 1 | {traders['agent']['profit']:.1f} |"
    )
    assert f"{share:.0%} of the oracle" in planted
    assert "standard errors" in walk
    assert (tmp_path / "a.png").stat().st_size > 5000
    (path := tmp_path / "Planted-v0" / "backtest.json").write_text(
        json.dumps({"format_version": 2})
    )
    assert "format version 2" in refusal(capsys, COMPARE, path.parent)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--env CartPole-v1", "--env must be Prices-v0"),
        ("--env Planted-v0 --prices a.csv", "no use for --prices"),
        ("--prices nothing.csv", "nothing.csv: No such file"),
        ("--ticker FB --window 150", "leaves 0 for training"),
        ("--window 4", "--window at least"),
        ("--commission -1", "--commission must be"),
        ("--test 0.9", "under 1 together"),
        ("--env Planted-v0 --commission 5 --test 0.01 --validation 0.01", "Even the oracle loses"),
        ("--ram", "no flag --ram"),
        ("--pixels patches", "no use for --pixels"),
        ("--clip-reward", "no use for --clip-reward"),
    ],
)
def test_bad_input_is_one_line_before_any_training(flags, cause, tmp_path, capsys):
    assert cause in refusal(capsys, CONV, flags, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "script", [pytest.param(FEED_FORWARD, marks=pytest.mark.long), CONV], ids=lambda path: path.stem
)
def test_the_median_of_three_seeds_earns_70_percent_of_the_oracles_profit(script, tmp_path):
    assert median_passes(lambda *args: run_script(script, "--env Planted-v0", *args), tmp_path)


@pytest.mark.slow
def test_there_is_no_profit_on_a_random_walk(tmp_path):
    run_script(CONV, "--env RandomWalk-v0 --steps 20000 --no-progress --out", tmp_path)
    assert report.significance(report.load(tmp_path)["traders"]["agent"]) < 2
