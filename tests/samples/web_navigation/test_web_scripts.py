"""The scripts on a drawn page. test_web_browser.py runs them on real ones."""

import signal
import sys

import pytest
from clicking import demonstrations, page, task
from PIL import Image

from tests.commands import outcome, result, run_script, sample

BRIEF = "--no-progress --rollout 4 --epochs 1 --channels 4 --eval-episodes 2 --eval-every 4"


def script(number, *args):
    return run_script(sample(f"web_navigation/0{number}"), *args)


@pytest.fixture
def pages(drawn, monkeypatch):
    made = []

    def make(name):
        made.append(drawn(name))
        return made[-1]

    monkeypatch.setattr(task, "Page", make)
    monkeypatch.setattr(page, "Page", make)
    yield made
    assert all(each.closed for each in made)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_trainer_resumes_exactly_and_plays(number, pages, tmp_path, capsys):
    flags = f"{BRIEF} --env click-test --pass-mark 2" + " --scripted 3" * (number > 1)
    whole, cut, video = tmp_path / "whole", tmp_path / "cut", tmp_path / "play.gif"
    script(number, flags, "--steps 8 --out", whole)
    script(number, flags, "--steps 4 --out", cut)
    script(number, "--steps 8 --resume", cut)
    assert outcome(cut) == outcome(whole)
    script(number, "--play", cut, "--video", video)
    assert "of 10 episodes" in capsys.readouterr().out
    assert Image.open(video).size == (160, 210)


def test_recorded_demonstrations_add_up_and_teach(pages, tmp_path):
    shown = tmp_path / "shown"
    for seed in (0, 1):
        script(4, f"--env click-test --scripted --episodes 2 --seed {seed} --out", shown)
    assert len(demonstrations.files_in(shown)) == 4
    flags = "--env click-test --no-progress --steps 16 --eval-episodes 10 --dataset"
    script(2, flags, shown, "--out", tmp_path / "run")
    assert result(tmp_path / "run")["passed"]
    with pytest.raises(SystemExit, match="2"):
        script(4, "--env click-tab --scripted --out", shown)
    assert len(demonstrations.files_in(shown)) == 4


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_just_after_the_solving_click_loses_nothing(
    stop, pages, drawn, monkeypatch, tmp_path
):
    view, handler = drawn.view, signal.getsignal(stop)

    def signalling(self, problem, clicks):
        if clicks:
            signal.raise_signal(stop)
        return view(self, problem, clicks)

    monkeypatch.setattr(drawn, "view", signalling)
    with pytest.raises(SystemExit, match=str(128 + stop)):
        script(4, "--env click-test --scripted --out", tmp_path)
    assert len(demonstrations.files_in(tmp_path)) == 1
    assert signal.getsignal(stop) == handler


def test_one_random_click_hits_as_often_as_the_button_is_large(pages, capsys):
    script(5, "--env click-test --episodes 400 --max-clicks 1")
    share = float(capsys.readouterr().out.split("|")[-2])
    assert share == pytest.approx(16 / 256, abs=0.035)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems always have a display.")
def test_recording_without_a_display_says_so(pages, monkeypatch, capsys, tmp_path):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with pytest.raises(SystemExit, match="2"):
        script(4, "--out", tmp_path)
    assert "no display" in capsys.readouterr().err


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5])
def test_a_missing_extra_is_one_line(number, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "miniwob", None)
    with pytest.raises(SystemExit, match="2"):
        script(number)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith('pip install "ptan2[web]"')
