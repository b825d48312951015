"""A MiniWoB task in a browser, where an episode is a problem's number and a list of clicks.

The pages and their verdicts are the `miniwob` package's. Its own env is not used, as that gives
Chromium no flags of ours, always turns the sandbox off, and plays against the wall clock.
"""

import difflib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from clicking import grid
from clicking.browser import Browser, BrowserError, Programs, import_web
from ptan2.errors import InputError

__all__ = ["Page", "View"]

Answer = TypeVar("Answer")

_ATTEMPTS = 3
# Some tasks place their widgets by the window, so it is larger than they are, as MiniWoB's is.
_WINDOW = (500, 240)

# What moves by itself would make a screenshot depend on when it was taken. A click on the cover
# of a finished task would start another.
_PREPARE = """
core.cover_div.onclick = null;
if (window.jQuery) jQuery.fx.off = true;
document.head.appendChild(document.createElement("style")).textContent =
  "* { caret-color: transparent !important; transition: none !important }";
"""
# The page would fail the episode after ten seconds. It gives a verdict only while it has that
# timer's id, so the timer is cancelled and its id is left.
_BEGIN = """
core.endEpisode(0);
document.activeElement.blur();
core.setDataMode("train");
Math.seedrandom(arguments[0]);
core.startEpisodeReal();
clearTimeout(core.EP_TIMER);
core.clearTimer();
return new Promise(function wait(go) { WOB_TASK_READY ? go() : setTimeout(wait, 10, go); });
"""
# It waits for icons, which load when first shown. The raw reward is not scaled by the time taken.
_READ = """
const said = core.getUtterance();
const icons = [...document.querySelectorAll("body *")].flatMap(element =>
  getComputedStyle(element).backgroundImage.match(/url[(]"(.+?)"/)?.[1] ?? []);
const load = src => new Promise(go => Object.assign(new Image(), {onload: go, onerror: go, src}));
return Promise.all(icons.map(load)).then(() =>
  [said.utterance ?? said, WOB_DONE_GLOBAL, WOB_RAW_REWARD_GLOBAL]);
"""


@dataclass(frozen=True)
class View:
    """`screen` is [210, 160, 3]. It is empty once the task is over, when the page is covered."""

    instruction: str
    screen: np.ndarray
    over: bool = False
    solved: bool = False


class Page:
    """Since any episode can be replayed, envs can share one, and a crash loses nothing.

    Attributes:
        browser: None until it is first needed.
    """

    def __init__(self, task: str) -> None:
        folder = Path(import_web("miniwob").__file__).with_name("html") / "miniwob"
        tasks = [path.stem for path in folder.glob("*.html")]
        if task not in tasks:
            close = difflib.get_close_matches(task, tasks, n=1, cutoff=0.5)
            hint = f"Did you mean {close[0]}?" if close else "Try click-dialog."
            raise InputError(f"MiniWoB has no task {task!r}. {hint}")
        self.task, self.programs = task, Programs.find()
        self._url = (folder / f"{task}.html").as_uri()
        self.browser: Browser | None = None
        self._shown: list[int] = []

    def view(self, problem: int, clicks: Sequence[int]) -> View:
        """What the problem looks like after clicks on these cells."""
        return self._at([problem, *clicks], _look)

    def ask(self, problem: int, clicks: Sequence[int], script: str, *arguments: Any) -> Any:
        """What some JavaScript returns there. It must not change the page."""
        return self._at([problem, *clicks], lambda browser: browser.run(script, *arguments))

    def close(self) -> None:
        browser, self.browser, self._shown = self.browser, None, []
        if browser is not None:
            browser.close()

    def _at(self, episode: list[int], read: Callable[[Browser], Answer]) -> Answer:
        failures = 0
        while True:
            try:
                return read(self._replay(episode))
            except BrowserError as error:
                self.close()
                if (failures := failures + 1) == _ATTEMPTS:
                    raise BrowserError(f"Giving up after {failures} attempts. {error}") from error
                warnings.warn(f"Restarting the browser. {error}", stacklevel=2)

    def _replay(self, episode: list[int]) -> Browser:
        """Make only the clicks that are still missing, which in ordinary play is the last one."""
        if self.browser is None:
            self.browser = Browser(self.programs, self._url, _WINDOW)
            self.browser.run(_PREPARE)
        shown, self._shown = self._shown, []  # If this is interrupted, what it shows is unknown.
        if not shown or shown != episode[: len(shown)]:
            self.browser.run(_BEGIN, str(episode[0]))
            shown = episode[:1]
        for cell in episode[len(shown) :]:
            self.browser.click(*grid.centre(cell))
        self._shown = episode
        return self.browser


def _look(browser: Browser) -> View:
    instruction, over, reward = browser.run(_READ)
    if over:
        return View(instruction, np.zeros(0, np.uint8), over=True, solved=reward == 1)
    return View(instruction, browser.screenshot()[: grid.TOP + grid.SQUARE, : grid.SQUARE])
