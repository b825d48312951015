import contextlib
import http.client
import json
import re
import shlex
import sqlite3
import sys
import threading
from pathlib import Path

import pytest
import torch
from feedback import scripted
from feedback.server import LabelServer
from feedback.store import Clips, Label, Labels
from PIL import Image

from ptan2.errors import InputError
from tests.commands import outcome, result, run_script, sample

RECORD, LABEL, FIT, TUNE = (sample(f"human_feedback/0{number}") for number in "1234")


@pytest.fixture
def server(folder):
    with LabelServer(folder, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def ask(server, path, body=None, **headers):
    headers = {"Origin": f"http://{server.hosts[0]}"} | headers
    with contextlib.closing(http.client.HTTPConnection(server.hosts[0])) as connection:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, data, {k: v for k, v in headers.items() if v})
        reply = connection.getresponse()
        return reply.status, reply.read()


def test_a_clip_is_steps_in_a_row_and_has_a_video(folder):
    clips = Clips.load(folder)
    assert (clips.states.shape, clips.actions.shape) == ((10, 6, 4), (10, 6))
    place, speed = clips.states[..., 0], clips.states[..., 1]
    torch.testing.assert_close(place.diff(dim=1), 0.02 * speed[:, :-1])
    assert torch.equal(speed.diff(dim=1) > 0, clips.actions[:, :-1] == 1)
    with Image.open(folder / "clips" / "9.gif") as video:
        assert video.size == (300, 200)


def test_a_confirmed_label_is_on_disk_and_can_be_undone(server, folder):
    assert server.server_address[0] == "127.0.0.1"
    for pair, choice in enumerate(["left", "equal"]):
        status, progress = ask(server, "/label", {"pair": pair, "choice": choice})
        assert (status, json.loads(progress)["pair"]) == (200, pair + 1)
        assert Labels(folder).all()[-1] == (pair, choice, "person")
    assert ask(server, "/label", {"pair": 0, "choice": "right"})[0] == 409
    assert json.loads(ask(server, "/undo", {})[1])["pair"] == 1
    assert scripted.label(folder) == 4
    assert [label.labeller for label in Labels(folder).all()] == ["person", *["scripted"] * 4]
    assert Labels(folder).all()[0].choice == "left"


def test_a_write_that_comes_twice_does_no_more_than_once(server, folder):
    first, second = ({"folder_id": server.folder_id, "pair": n, "choice": "left"} for n in (0, 1))
    for body in (first, second, second):
        assert ask(server, "/label", body)[0] == 200
    assert [ask(server, "/undo", second)[0] for _ in range(2)] == [200, 200]
    assert Labels(folder).all() == [(0, "left", "person")]


def test_undo_takes_back_only_the_label_that_it_names(server, folder):
    labels = [Label(0, "left", "person"), Label(1, "right", "person"), Label(2, "left", "scripted")]
    Labels(folder).add(*labels)
    for pair in range(3):
        assert ask(server, "/undo", {"pair": pair, "choice": "left"})[0] == 409
    assert Labels(folder).all() == labels


@pytest.mark.parametrize("path", ["/label", "/undo"])
def test_a_write_for_other_clips_is_refused(server, folder, path):
    Labels(folder).add(mine := Label(0, "left", "person"))
    body = {"pair": int(path == "/label"), "choice": "left"}
    assert ask(server, path, body | {"folder_id": "another"})[0] == 412
    assert ask(server, path, body, **{"Sec-Fetch-Site": "same-origin"})[0] == 412
    Clips.load(folder).save(folder)
    assert b"replaced" in ask(server, path, body | {"folder_id": server.folder_id})[1]
    assert Labels(folder).all() == [mine]


def test_labels_that_are_locked_or_gone_are_named_as_the_cause(server, folder, monkeypatch):
    monkeypatch.setattr("feedback.store._LOCK_SECONDS", 0)
    with contextlib.closing(sqlite3.connect(folder / "labels.sqlite")) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert re.match(b"Cannot use .* locked. Close", ask(server, "/progress")[1])
        assert re.match(
            b"Not saved.* locked", ask(server, "/label", {"pair": 0, "choice": "left"})[1]
        )
    (folder / "labels.sqlite").unlink()
    assert b"moved or deleted" in ask(server, "/progress")[1]
    assert not (folder / "labels.sqlite").exists()


def test_labels_as_release_0_1_0_stored_them_open_whole(folder):
    stored = [(3, "skip", "person"), (0, "equal", "person"), (1, "right", "scripted")]
    with contextlib.closing(sqlite3.connect(folder / "labels.sqlite")) as db, db:
        db.execute("CREATE TABLE labels (pair UNIQUE, choice, labeller)")
        db.execute("PRAGMA user_version = 1")
        db.executemany("INSERT INTO labels VALUES (?, ?, ?)", stored)
    with LabelServer(folder, 0) as server:
        progress = server.progress()
    assert (progress["pair"], progress["scripted"], progress["latest"]["pair"]) == (2, 1, 0)
    assert Labels(folder).all() == stored


def test_each_step_gives_a_command_that_goes_on_with_the_persons_labels(
    folder, tmp_path, monkeypatch, capsys
):
    folder = folder.rename(tmp_path / "Ann's clips")
    Labels(folder).add(*(Label(pair, "left", "person") for pair in range(4)))
    monkeypatch.chdir(tmp_path)
    with LabelServer(Path(folder.name), 0) as server:
        python, script, *arguments = shlex.split(server.progress()["command"])
    assert python == sys.executable
    monkeypatch.chdir(folder / "base")
    run_script(Path(script), *map(Path, arguments), "--epochs 1")
    counts, following = capsys.readouterr().out.splitlines()
    assert counts == "Labels: 4 by a person, and 0 scripted."
    flags = [str(TUNE), "--env", "CartPole-v1", "--feedback", str(folder)]
    assert shlex.split(following)[-5:] == flags


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": None},
        {"Host": "other.invalid", "Origin": "http://other.invalid"},
    ],
)
def test_another_origin_can_neither_label_nor_undo(server, folder, headers):
    Labels(folder).add(mine := Label(0, "left", "person"))
    assert ask(server, "/label", {"pair": 1, "choice": "left"}, **headers)[0] == 403
    assert ask(server, "/undo", {}, **headers)[0] == 403
    assert Labels(folder).all() == [mine]


def test_bad_labels_are_refused(server, folder):
    bad = [[], {}, {"pair": 0}, {"pair": 5, "choice": "left"}, {"pair": True, "choice": "left"}]
    for body in [*bad, {"pair": 0, "choice": "up"}, {"pair": 0, "choice": []}]:
        assert ask(server, "/label", body)[0] == 400
    assert Labels(folder).all() == []


def test_only_clips_are_served(server, folder):
    (folder / "clips" / "77.gif").symlink_to(folder / "labels.sqlite")
    assert ask(server, "/clips/3.gif") == (200, (folder / "clips" / "3.gif").read_bytes())
    assert ask(server, "/clips/3.gif", Host="other.invalid")[0] == 403
    for path in (
        "/labels.sqlite",
        "/clips/../clips.ptan2",
        "/clips/",
        "/clips/77.gif",
        "/store.py",
    ):
        assert ask(server, path)[0] == 404


def test_newer_or_damaged_labels_are_left_alone(folder):
    with contextlib.closing(sqlite3.connect(folder / "labels.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="version 2"):
        Labels(folder)
    (folder / "labels.sqlite").write_text("not a database, but long enough to look at")
    with pytest.raises(InputError, match="Cannot use"):
        Labels(folder)


@pytest.mark.parametrize(
    ("script", "flags", "cause"),
    [
        (RECORD, "", "has clips already"),
        (FIT, "", "no labels"),
        (TUNE, "--feedback", "03_fit_reward"),
    ],
)
def test_a_step_out_of_order_says_so(script, flags, cause, folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_script(script, flags, folder)
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--pass-margin 1", "--no-stop-early", "--init-from other"])
def test_fine_tuning_refuses_a_flag_that_would_do_nothing(flags, folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_script(TUNE, flags, "--feedback", folder)
    assert f"no use for {flags.split()[0]}" in capsys.readouterr().err


def test_the_reward_learns_the_labels_but_not_the_held_out_ones(folder, capsys):
    states = torch.randn(200, 6, 4, generator=torch.Generator().manual_seed(0))
    Clips("CartPole-v1", states, torch.zeros(200, 6, dtype=torch.int64)).save(folder)
    run_script(LABEL, folder, "--scripted")
    run_script(FIT, folder, "--epochs 60")
    said = capsys.readouterr().out
    assert "scripted labeller, not a person" in said
    right = int(re.search(r"with (\d+) of 20", said)[1])
    assert right >= 17
    with contextlib.closing(sqlite3.connect(folder / "labels.sqlite")) as db, db:
        db.execute(
            "UPDATE labels SET choice = iif(choice = 'left', 'right', 'left') WHERE pair % 5 = 4"
        )
    run_script(FIT, folder, "--epochs 60")
    assert f"with {20 - right} of 20" in capsys.readouterr().out


def test_fine_tuning_resumes_exactly_and_plays(folder, tmp_path, capsys):
    run_script(LABEL, folder, "--scripted")
    run_script(FIT, folder, "--epochs 2")
    flags = "--rollout 8 --n-envs 4 --eval-episodes 2 --no-progress --feedback", folder
    run_script(TUNE, *flags, "--steps 200 --out", tmp_path / "whole")
    run_script(TUNE, *flags, "--steps 60 --out", tmp_path / "cut")
    run_script(TUNE, "--steps 200 --resume", tmp_path / "cut")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")
    run_script(TUNE, "--play", tmp_path / "cut")
    assert "Scores: " in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.long
def test_the_automatic_run_moves_the_cart_to_the_right(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    run_script(TUNE, "--no-progress --out run")
    assert "scripted labeller, not a person" in capfd.readouterr().out
    assert result(tmp_path / "run")["figures"]["Held-out pairs right"] >= 0.8
    assert result(tmp_path / "run")["passed"]


def test_a_reward_of_older_labels_is_refused(folder, tmp_path, capsys):
    Labels(folder).add(Label(0, "left", "person"))
    run_script(FIT, folder, "--epochs 2")
    Labels(folder).add(Label(1, "right", "person"))
    with pytest.raises(SystemExit, match="2"):
        run_script(TUNE, "--feedback", folder, "--out", tmp_path / "run")
    assert "labels have changed" in capsys.readouterr().err
