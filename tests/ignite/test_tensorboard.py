"""TensorBoard's files on a full disk, and across resumes."""

import shutil
import threading

import psutil
import pytest
from ignite.engine import Engine
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from ptan2 import ignite
from ptan2._runs._board import read_logged
from tests.commands import ROOT, ptan2
from tests.run.test_logs import room_for


def served(folder, tag):
    """The steps that TensorBoard's server shows. It purges by other rules than `read_logged`."""
    return [point.step for point in EventAccumulator(str(folder)).Reload().Tensors(tag)]


def engine_in(folder, process=lambda engine, batch: float(batch)):
    engine, board = Engine(process), ignite.TensorBoard(folder, every=1)
    board.attach(engine)
    return engine, board


def assert_nothing_is_open(folder, threads_before):
    for thread in set(threading.enumerate()) - threads_before:
        thread.join(10)
        assert not thread.is_alive()
    assert not [file for file in psutil.Process().open_files() if str(folder) in file.path]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("room", [0, 100, 400])
def test_a_full_disk_costs_one_warning_and_only_the_later_points(tmp_path, room):
    threads = set(threading.enumerate())
    engine, board = engine_in(tmp_path)
    with room_for(room), pytest.warns(UserWarning, match=tmp_path.name) as caught:  # noqa: PT031
        engine.run(range(200))
        board.write("train", {"loss": 1}, 201)
        board.close()
    assert sum("TensorBoard" in str(warning.message) for warning in caught) == 1
    assert engine.state.iteration == 200
    assert_nothing_is_open(tmp_path, threads)
    points = read_logged(tmp_path).get("loss", [])
    assert points == [(i + 1, i) for i in range(len(points))]
    assert bool(points) == (room == 400)


def test_resumes_within_a_second_hide_the_stale_points_and_no_others(tmp_path):
    threads = set(threading.enumerate())

    def resumed(process):
        engine, board = engine_in(tmp_path, process)
        ignite.Checkpointer(tmp_path / "state", {}).attach(engine)
        return engine, board

    with pytest.raises(ZeroDivisionError):
        resumed(lambda engine, i: 1 / (6 - i))[0].run(iter(range(9)))
    engine, board = resumed(lambda engine, i: 7.0)
    engine.run(iter(range(2)))
    board.write("train", {"loss": 8}, 4)  # As a last evaluation does, after the engine's end.
    board.close()
    assert served(tmp_path, "train/loss") == [1, 2, 3, 4]
    assert [value for _, value in read_logged(tmp_path)["loss"]][1:] == [7, 7, 8]
    assert_nothing_is_open(tmp_path, threads)


def test_a_folder_of_0_2_0_keeps_its_points_and_gains_the_new_ones(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/recipes-0.2.0/dqn", tmp_path / "run")
    before = served(folder, "episodes/reward")
    for steps in (300, 450):
        ptan2(f"train --steps {steps} --resume", folder)
    lines = (folder / "episodes.csv").read_text().splitlines()[1:]
    logged = sorted({int(line.split(",")[1]) for line in lines})
    assert sorted(served(folder, "episodes/reward")) == logged
    assert 0 < len(before) < len(logged)
