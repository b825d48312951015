import contextlib
import http.client
import json
import os
import re
import shutil
import sqlite3
import threading

import pytest
import torch
from feedback import scripted
from feedback.server import LabelServer
from feedback.store import Clips, Label, Labels
from PIL import Image

from ptan2.errors import InputError
from tests.commands import outcome, result, run_script, sample, start

RECORD, LABEL, FIT, TUNE = (sample(f"human_feedback/0{number}") for number in "1234")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feedback")
    flags = "--env CartPole-v1 --steps 64 --rollout 8 --eval-episodes 1 --no-progress --out"
    run_script(sample("trust_region/01"), flags, folder / "base")
    run_script(RECORD, folder, "--pairs 5 --length 6")
    return folder


@pytest.fixture
def folder(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "feedback")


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
def test_the_automatic_run_moves_the_cart_to_the_right(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    run_script(TUNE, "--no-progress --out run")
    assert "scripted labeller, not a person" in capfd.readouterr().out
    assert result(tmp_path / "run")["figures"]["Held-out pairs right"] >= 0.8
    assert result(tmp_path / "run")["passed"]


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1000,760"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in (*flags.split(), offline, f"--user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.mark.slow
def test_a_person_labels_in_a_real_browser_and_a_kill_loses_nothing(browser, folder, tmp_path):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.wait import WebDriverWait

    def wait_for(name, text):
        WebDriverWait(browser, 60, 0.05).until(
            lambda _: text in browser.find_element("id", name).text
        )

    def press(key, done):
        browser.find_element("tag name", "body").send_keys(key)
        wait_for("count", f"{done} of 5")

    process = start(LABEL, folder, "--port 0")
    try:
        browser.get(re.search(r"http\S+", process.stdout.readline())[0])
        wait_for("count", "0 of 5")
        for key, done in ((Keys.LEFT, 1), (Keys.RIGHT, 2), ("u", 1), (Keys.DOWN, 2), ("s", 3)):
            press(key, done)
        browser.find_element("css selector", "[data-choice=right]").click()
        wait_for("status", "Saved pair 4")
        left, right = (browser.find_element("id", side) for side in ("left", "right"))
        WebDriverWait(browser, 60).until(lambda _: right.get_property("naturalWidth") == 300)
        assert right.get_attribute("src").endswith("/clips/9.gif")
        assert left.rect["y"] == right.rect["y"]
        assert left.rect["x"] + left.rect["width"] < right.rect["x"]
        browser.save_screenshot(tmp_path / "page.png")
    finally:
        process.kill()
        process.communicate()
    assert [label.choice for label in Labels(folder).all()] == ["left", "equal", "skip", "right"]
    press(Keys.LEFT, 4)
    wait_for("status", "Not saved")
