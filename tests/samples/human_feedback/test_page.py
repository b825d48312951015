"""The labelling page in a real browser, whose window is that of a small laptop."""

import contextlib
import os
import re
import shutil
import signal
import sqlite3
import threading

import pytest
from feedback.server import LabelServer
from feedback.store import Label, Labels

from tests.commands import sample, start

pytestmark = pytest.mark.slow

LEFT, RIGHT, DOWN = "\ue012", "\ue014", "\ue015"  # WebDriver's arrow keys.


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1366,650"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in (*flags.split(), offline, profile):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class Tab:
    def __init__(self, browser, url):
        browser.switch_to.new_window("tab")
        self.browser, self.handle = browser, browser.current_window_handle
        browser.get(url)

    def find(self, selector):
        self.browser.switch_to.window(self.handle)
        return self.browser.find_element("css selector", selector)

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.browser, 120, 0.1).until(lambda _: condition())

    def shows(self, selector, pattern):
        """Wait for that text, which must then be in the window with no scrolling."""
        element = self.find(selector)
        self.until(lambda: re.search(pattern, element.text))
        box = self.browser.execute_script("return arguments[0].getBoundingClientRect()", element)
        assert 0 <= box["top"] < box["bottom"] <= self.browser.execute_script("return innerHeight")

    def ready(self, name="skip"):
        button = self.find("#undo" if name == "undo" else f"[data-choice={name}]")
        self.until(lambda: button.get_attribute("aria-disabled") == "false")
        return button

    def press(self, key):
        self.ready()
        self.find("body").send_keys(key)

    def click(self, name):
        """By script, since WebDriver's clicks count as a double one if they come close together."""
        self.browser.execute_script("arguments[0].click()", self.ready(name))


@contextlib.contextmanager
def serving(folder, port=0):
    with LabelServer(folder, port) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://{server.hosts[0]}/"
        finally:
            server.shutdown()


def choices(folder):
    return [label.choice for label in Labels(folder).all()]


def test_a_person_labels_and_neither_a_suspension_nor_a_kill_loses_anything(browser, folder):
    process = start(sample("human_feedback/02"), folder, "--port 0")
    try:
        tab = Tab(browser, re.search(r"http\S+", process.stdout.readline())[0])
        for key, done in ((LEFT, 1), (RIGHT, 2), ("u", 1), (DOWN, 2), ("s", 3)):
            tab.press(key)
            tab.shows("#count", f"{done} of 5")
        button = tab.ready("right")
        process.send_signal(signal.SIGSTOP)
        button.click()
        tab.shows("#status", "not answered yet.*suspended")
        process.send_signal(signal.SIGCONT)
        tab.shows("#status", "Saved pair 4: right")
        tab.shows("#undo", "Undo pair 4: right")
        left, right = tab.find("#left"), tab.find("#right")
        assert right.get_property("naturalWidth") == 300
        assert right.get_attribute("src").endswith("/clips/9.gif")
        assert left.rect["y"] == right.rect["y"]
        assert left.rect["x"] + left.rect["width"] < right.rect["x"]
    finally:
        process.kill()
        process.communicate()
    assert choices(folder) == ["left", "equal", "skip", "right"]
    tab.press(LEFT)
    tab.shows("#status", "Not saved.*cannot be reached")


def test_undo_in_one_tab_leaves_the_labels_of_another(browser, folder):
    with serving(folder) as url:
        first = Tab(browser, url)
        first.click("left")
        first.shows("#count", "1 of 5")
        second = Tab(browser, url)
        for done in (2, 3):
            second.click("right")
            second.shows("#count", f"{done} of 5")
        first.click("undo")
        first.shows("#status", "Not undone.*another tab since pair 1")
        first.shows("#undo", "Undo pair 3: right")
        first.click("equal")
        first.shows("#count", "4 of 5")
        second.click("left")
        second.shows("#status", "Not saved. Pair 4 was labelled in another tab")
    assert choices(folder) == ["left", "right", "right", "equal"]


@pytest.mark.parametrize(("name", "left"), [("right", 3), ("undo", 1)])
def test_a_double_click_counts_once_however_slow_it_is(browser, folder, name, left):
    Labels(folder).add(Label(0, "left", "person"), Label(1, "left", "person"))
    with serving(folder) as url:
        tab = Tab(browser, url)
        for count in (1, 2):
            box = tab.ready(name).rect
            mouse = {"x": box["x"] + 9, "y": box["y"] + 9, "button": "left", "clickCount": count}
            for kind in ("mousePressed", "mouseReleased"):
                browser.execute_cdp_cmd("Input.dispatchMouseEvent", mouse | {"type": kind})
            tab.shows("#count", f"{left} of 5")
        tab.ready()
    assert len(choices(folder)) == left


def test_a_key_that_comes_just_as_a_pair_appears_does_not_label_it(browser, folder):
    press_on_saving = """
        const press = () => document.dispatchEvent(new KeyboardEvent("keydown", {key: "s"}));
        new MutationObserver(() => setTimeout(press)).observe(arguments[0], {childList: true});
    """
    with serving(folder) as url:
        tab = Tab(browser, url)
        tab.ready()
        browser.execute_script(press_on_saving, tab.find("#status"))
        tab.press(LEFT)
        tab.shows("#status", "Saved")
        tab.ready()
    assert choices(folder) == ["left"]


def test_a_tab_goes_on_after_a_restart_but_only_in_its_own_folder(browser, folder, tmp_path):
    other = shutil.copytree(folder, tmp_path / "<b>other")
    with serving(folder) as url:
        tab = Tab(browser, url)
        tab.ready()
    port = int(url.rstrip("/").rpartition(":")[2])
    with serving(other, port):
        tab.click("left")
        tab.shows("#status", "Not saved. The script now serves .*<b>other")
        tab.shows("#folder", re.escape(str(folder)))
    with serving(folder, port):
        tab.click("right")
        tab.shows("#status", "Saved pair 1")
    assert (choices(folder), choices(other)) == (["right"], [])


def test_a_locked_database_is_named_and_the_last_screen_has_the_whole_command(
    browser, folder, monkeypatch
):
    monkeypatch.setattr("feedback.store._LOCK_SECONDS", 0)
    Labels(folder).add(*(Label(pair, "left", "scripted") for pair in range(4)))
    with serving(folder) as url:
        tab = Tab(browser, url)
        tab.ready()
        with contextlib.closing(sqlite3.connect(folder / "labels.sqlite")) as db:
            db.execute("BEGIN EXCLUSIVE")
            tab.click("right")
            tab.shows("#status", "Not saved.*labels.sqlite: database is locked")
            Tab(browser, url).shows("#status", "^Cannot use .*labels.sqlite: database is locked")
        tab.click("right")
        tab.shows("#command", f"03_fit_reward.py {re.escape(str(folder))}$")
        tab.shows("#count", "5 of 5 labelled, 4 of them by --scripted")


def test_a_pair_whose_clip_is_missing_or_damaged_can_only_be_skipped(browser, folder):
    (folder / "clips" / "0.gif").unlink()
    (folder / "clips" / "3.gif").write_text("no picture")
    with serving(folder) as url:
        tab = Tab(browser, url)
        for cause in ("Pair 1 cannot .*0.gif is missing", "Saved .*Pair 2 .*3.gif is damaged"):
            tab.shows("#status", cause)
            tab.press(LEFT)
            tab.press("s")
        tab.ready("left")
    assert choices(folder) == ["skip", "skip"]


def test_an_undo_and_its_correction_work_at_once(browser, folder):
    with serving(folder) as url:
        tab = Tab(browser, url)
        tab.press(LEFT + "u" + RIGHT)
        tab.shows("#status", "Saved pair 1: right")
    assert choices(folder) == ["right"]


def test_the_end_screen_says_what_is_true(browser, folder):
    Labels(folder).add(*(Label(pair, "skip", "person") for pair in range(5)))
    with serving(folder) as url:
        tab = Tab(browser, url)
        tab.shows("#command", "01_record_clips.py")
        Labels(folder).undo()  # As another tab would.
        tab.shows("#count", "4 of 5")
        assert not tab.find("#finished").is_displayed()


def test_a_clip_that_is_cut_short_is_not_shown_as_whole(browser, folder):
    clip = folder / "clips/0.gif"
    clip.write_bytes(clip.read_bytes()[:-100])
    with serving(folder) as url:
        Tab(browser, url).shows("#status", "0.gif is damaged or cut short")
