"""How one job of a sweep is begun and stopped. The checks before that are stood in for."""

import argparse
import contextlib
import threading
import time

import psutil
import pytest
from filelock import FileLock

from ptan2 import study
from ptan2._runs import _folder
from ptan2.errors import InputError
from ptan2.recipes import dqn
from ptan2.run import make_config, peek
from ptan2.run._script import parse
from ptan2.study._help import Help
from ptan2.study._process import Command, flags_for
from ptan2.study._sweep import threads
from ptan2.study._workspace import Workspace
from tests.commands import ptan2, run_script, sample


@pytest.fixture
def train_help(capsys):
    with pytest.raises(SystemExit):
        ptan2("train --agent dqn --help")
    return Help(capsys.readouterr().out)


def begin(path, known, stopping=None, **settings):
    workspace = Workspace(path)
    workspace._help[None] = known
    return workspace.begin(study.Job("run", None, settings, "a"), stopping or threading.Event())


def plain_help():
    parser = argparse.ArgumentParser()
    for flag in ("--out", "--resume", "--name", "--learning_rate", "--size"):
        parser.add_argument(flag)
    parser.add_argument("--use_gae", action="store_true")
    parser.add_argument("--anneal", action=argparse.BooleanOptionalAction)
    return Help(parser.format_help())


def test_flags_are_given_as_an_argparse_script_spells_them():
    settings = {"learning_rate": -1.5, "use_gae": False, "anneal": False, "size": False}
    words = ["--learning_rate=-1.5", "--no-anneal", "--no-size"]  # The check refuses the last.
    assert plain_help().respell(flags_for(settings)) == words
    assert plain_help().respell(flags_for({"use_gae": True})) == ["--use_gae"]


def test_a_flag_that_a_script_has_no_use_for_is_not_taken_for_one_of_its_own(capsys):
    with pytest.raises(SystemExit):
        run_script(sample("offline/01"), "--help")
    known = Help(capsys.readouterr().out)
    assert known.of_ptan2
    assert known.flags & {"--resume", "--minutes", "--seed"} == {"--seed"}


@pytest.mark.parametrize("name", ["model.pt", "result.json"])
def test_a_plain_script_keeps_its_files_and_gets_only_the_studys_flags(tmp_path, name):
    first = begin(tmp_path, plain_help(), size=3)
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).touch()
    assert begin(tmp_path, plain_help(), size=3) == first
    assert first.flags == ["--size", "3", "--out", str(tmp_path / "run")]
    assert (tmp_path / "run" / name).exists()


def test_a_folder_that_was_there_before_is_never_cleared(tmp_path, train_help):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "thesis.txt").touch()
    for _ in range(2):
        with pytest.raises(InputError, match="not this study's"):
            begin(tmp_path, train_help)
    assert (tmp_path / "run" / "thesis.txt").exists()


def test_a_resumed_run_keeps_its_tracker_and_both_budgets(tmp_path, train_help):
    settings = {"agent": "dqn", "steps": 500, "minutes": 2, "track": "mlflow"}
    folder = _folder.Folder(tmp_path / "run", new=True)
    folder.write_config("ptan2 train", vars(make_config(dqn.Config, **settings)))
    folder.close()
    (folder.path / _folder.CHECKPOINT).touch()
    flags = begin(tmp_path, train_help, **settings).flags
    config, _ = parse(dqn.Config, None, flags, "ptan2 train")
    assert peek(flags).folder == folder.path
    assert {name: getattr(config, name) for name in settings} == settings


def test_stopping_leaves_alone_a_folder_that_is_still_in_use(tmp_path, train_help):
    begin(tmp_path, train_help)
    (stopping := threading.Event()).set()
    with FileLock(lock := tmp_path / "run" / ".lock"):
        with pytest.raises(InputError, match="still running"):
            begin(tmp_path, train_help, stopping)
        assert lock.exists()


def test_a_study_and_a_run_cannot_hold_one_folder_at_once(tmp_path):
    with _folder.hold(tmp_path), pytest.raises(InputError, match="still running"):
        _folder.Folder(tmp_path, new=True)
    folder = _folder.Folder(tmp_path, new=True)
    with pytest.raises(InputError, match="still running"):
        _folder.hold(tmp_path)
    folder.close()


@pytest.mark.parametrize("text", ['{"format_version": 1, "set', '{"format_version": 1}', "[]"])
def test_a_damaged_record_of_a_job_says_how_to_go_on(tmp_path, text):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "run.json").write_text(text)
    with pytest.raises(InputError, match=r"run\.json .*damaged .*Delete it to go on\.$"):
        Workspace(tmp_path).is_finished(study.Job("run", None, {}))


def test_a_stopped_script_has_not_finished_and_leaves_no_worker(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import signal, subprocess, sys, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))\n"
        "worker = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'])\n"
        "print(worker.pid)\n"
        "time.sleep(60)\n"
    )
    log, workers = tmp_path / "log", []

    def has_a_worker():
        if (text := log.read_text()).endswith("\n"):
            workers.append(psutil.Process(int(text)))
        return bool(workers)

    assert Command(script, [], log, 1, tmp_path).run(has_a_worker) == 143
    deadline = time.monotonic() + 30
    with contextlib.suppress(psutil.NoSuchProcess):
        while workers[0].status() != "zombie":
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_failures_status_is_not_taken_for_a_signal(tmp_path):
    begin(tmp_path, plain_help()).log.write_text("No such file.\n")
    assert Workspace(tmp_path).end(study.Job("run", None, {}), 255) == "No such file."


def test_ctrl_c_says_what_is_waited_for(capsys):
    with pytest.raises(KeyboardInterrupt), threads(1) as (_, stopping):
        raise KeyboardInterrupt
    assert stopping.is_set()
    assert "once the runs have saved" in capsys.readouterr().err


@pytest.mark.slow
def test_a_file_in_the_current_folder_does_not_stand_in_for_a_package(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit(7)")
    assert Command(None, ["--help"], tmp_path / "log", 1, tmp_path).run() == 0
