"""MiniWoB in a real Chromium."""

import contextlib
import os
import signal
import time

import numpy as np
import psutil
import pytest
from clicking import browser, demonstrations, grid, person
from clicking.env import ClickEnv
from clicking.page import Page
from clicking.scripted import TASKS, ScriptedAgent

from ptan2 import checkpoint
from ptan2.errors import InputError
from ptan2.evaluate import play_episodes
from tests.commands import outcome, result, run_script, sample, start, wait_until

pytestmark = pytest.mark.slow


def script(number, *args):
    return run_script(sample(f"web_navigation/0{number}"), *args)


def family(pid):
    return psutil.Process(pid).children(recursive=True)


def right_cell(env):
    return ScriptedAgent(env)(None)[0][0]


@pytest.fixture
def browsers(monkeypatch, alive):
    """Each browser that the test starts. None of their processes may outlive it."""
    made, processes, begin = [], [], browser.Browser.__init__

    def noting(self, *args):
        begin(self, *args)
        made.append(self)
        processes.extend(family(self.keeper.pid))

    monkeypatch.setattr(browser.Browser, "__init__", noting)
    yield made
    assert processes
    assert not alive(processes)


def test_an_unknown_task_gets_a_hint():
    with pytest.raises(InputError, match="Did you mean click-dialog"):
        Page("click-dailog")


@pytest.mark.parametrize("task", TASKS)
def test_the_script_solves_its_tasks(task, browsers):
    with contextlib.closing(Page(task)) as page:
        env = ClickEnv(page, 2)
        assert play_episodes(env, ScriptedAgent(env), 3) == [1, 1, 1]


def test_a_problem_looks_the_same_whatever_came_before(dialog):
    dialog.close()
    env = ClickEnv(dialog, 5)
    first, _ = env.reset(seed=0)
    other, _ = env.reset(seed=1)
    env.step(right_cell(env))
    np.testing.assert_equal(env.reset(seed=0)[0], first)
    assert not np.array_equal(other["pixels"], first["pixels"])


def test_a_wrong_button_ends_the_episode_with_nothing(dialog):
    env = ClickEnv(dialog, 5)
    env.reset(seed=0)
    wrong = "Cancel" if "OK" in env.view.instruction else "OK"
    env.view = type(env.view)(f'"{wrong}"', env.view.screen)
    assert env.step(right_cell(env))[1:3] == (0, True)


def test_a_slow_player_is_neither_timed_out_nor_paid_less(dialog):
    dialog.ask(0, [], "core.EPISODE_MAX_TIME = 20")
    env = ClickEnv(dialog, 5)
    env.reset(seed=2)
    time.sleep(0.2)
    assert env.step(right_cell(env))[1:3] == (1, True)


@pytest.mark.parametrize("victim", ["--type=renderer", "--port=0"])
def test_a_crash_loses_nothing_of_the_episode(victim, browsers):
    with contextlib.closing(Page("click-button-sequence")) as page:
        env = ClickEnv(page, 5)
        env.reset(seed=0)
        env.step(right_cell(env))
        second = right_cell(env)
        for process in family(page.browser.keeper.pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                if victim in " ".join(process.cmdline()):
                    process.kill()
        with pytest.warns(UserWarning, match="Restarting the browser"):
            assert env.step(second)[1:3] == (1, True)
    assert len(browsers) == 2


def test_a_hung_browser_is_restarted(browsers):
    with contextlib.closing(Page("click-test")) as page:
        before = page.view(1, [])
        page.browser._driver.command_executor.client_config.timeout = 1
        family(page.browser.keeper.pid)[1].suspend()
        with pytest.warns(UserWarning, match="Restarting the browser"):
            np.testing.assert_equal(page.view(1, []).screen, before.screen)


@pytest.mark.filterwarnings("ignore:Restarting")
@pytest.mark.parametrize("variable", ["MINIWOB_CHROME_BINARY", "MINIWOB_CHROMEDRIVER"])
def test_a_program_that_cannot_start_is_given_up_on(variable, monkeypatch, capsys):
    monkeypatch.setenv(variable, "false")
    with pytest.raises(SystemExit, match="1"):
        script(5)
    assert "error: Giving up after 3 attempts." in capsys.readouterr().err


def test_a_long_temporary_folder_does_not_stop_the_browser(tmp_path, monkeypatch):
    (folder := tmp_path / ("long" * 20)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    with contextlib.closing(browser.Browser(browser.Programs.find(), "about:blank", (50, 50))) as b:
        assert b.run("return 1 + 1") == 2


def test_a_silent_driver_is_given_up_on(tmp_path, monkeypatch):
    (driver := tmp_path / "driver").write_text("#!/bin/sh\nexec sleep 600\n")
    driver.chmod(0o755)
    monkeypatch.setattr(browser, "_PATIENCE_SECONDS", 1)
    with pytest.raises(browser.BrowserError, match="did not open a port"):
        browser.Browser(browser.Programs("chromium", str(driver)), "about:blank", (50, 50))


def test_demonstrations_teach_a_real_task(browsers, tmp_path):
    script(2, "--no-progress --steps 128 --eval-episodes 20 --eval-every 64 --out", tmp_path)
    assert result(tmp_path)["passed"]


def test_a_run_resumes_exactly_and_plays(browsers, tmp_path, capsys):
    flags = "--no-progress --rollout 3 --scripted 3 --eval-episodes 1 --eval-every 3 --pass-mark 2"
    script(3, flags, "--steps 6 --out", tmp_path / "whole")
    script(3, flags, "--steps 3 --out", tmp_path / "cut")
    script(3, "--steps 6 --resume", tmp_path / "cut")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")
    script(3, "--play", tmp_path / "cut", "--video", tmp_path / "play.gif")
    assert "of 10 episodes" in capsys.readouterr().out


def test_an_exception_leaves_no_browser(browsers, monkeypatch, tmp_path):
    monkeypatch.setattr("ptan2.returns.estimate", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        script(1, "--no-progress --rollout 1 --out", tmp_path)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_browser_and_no_profile(stop, alive, tmp_path):
    flags = "--no-progress --rollout 2 --eval-every 9999 --out"
    process = start(sample("web_navigation/01"), flags, tmp_path)
    try:
        wait_until((tmp_path / "checkpoint.ptan2").exists, process)
        processes = family(process.pid)
        profile = processes[0].cmdline()[3]
        assert os.path.isdir(profile)
        os.killpg(process.pid, stop)
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert len(processes) > 3
    assert not alive(processes)
    assert not os.path.exists(profile)
    assert "Restarting" not in output
    if stop != signal.SIGKILL:
        assert (process.returncode, "Saved at step" in output) == (128 + stop, True)


@pytest.mark.parametrize("ending", ["Ctrl-C", "closing the window"])
def test_a_persons_clicks_are_kept(ending, browsers, monkeypatch, tmp_path):
    """The mouse events are real ones, sent to a window that is merely not on a screen."""
    aimed = []

    class Played(person.Person):
        def __init__(self, env, signals):
            super().__init__(env, signals, window=False)
            run = self.browser.run

            def clicking_first(code, *args):
                if "nextClick" in code:
                    self.act(env, run)
                return run(code, *args)

            self.browser.run = clicking_first

        def act(self, env, run):
            if len(demonstrations.files_in(tmp_path)) < 2:
                # On the instruction, then on a blank corner, and then on what is asked for.
                cell = [None, 255][len(aimed)] if len(aimed) < 2 else right_cell(env)
                x, y = (20, 20) if cell is None else grid.centre(cell)
                self.browser.click((x + 3) * person.ZOOM, (y - 3) * person.ZOOM)
                self.browser.click(5, 200)  # Too late: it was aimed at the same picture.
                aimed.append(cell)
            elif ending == "Ctrl-C":
                signal.raise_signal(signal.SIGINT)
            else:
                self.browser._driver.close()

    monkeypatch.setattr(person, "Person", Played)
    monkeypatch.setenv("WAYLAND_DISPLAY", str(tmp_path / "none"))
    ends = pytest.raises(SystemExit, match="130")
    with ends if ending == "Ctrl-C" else contextlib.nullcontext():
        script(4, "--seed 0 --out", tmp_path)
    saved = list(map(checkpoint.read, demonstrations.files_in(tmp_path)))
    assert [s["episode"]["actions"].tolist() for s in saved] == [aimed[1:3], aimed[3:]]
    assert [s["episode"]["rewards"].tolist() for s in saved] == [[0, 1], [1]]
    assert {s["by"] for s in saved} == {"person"}
