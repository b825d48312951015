import contextlib
import sys
import time

import numpy as np
import psutil
import pytest

from tests.commands import ROOT

sys.path.insert(0, str(ROOT / "samples" / "web_navigation"))

from clicking import grid
from clicking.page import Page, View


class DrawnPage:
    """Stands in for a `Page` where there is no browser: a black button among white cells."""

    def __init__(self, task="click-test"):
        self.task, self.closed = task, False

    @staticmethod
    def button(problem):
        corner = problem % 13 * grid.SIDE + problem // 13 % 13
        return [corner + row * grid.SIDE + column for row in range(4) for column in range(4)]

    def view(self, problem, clicks):
        if set(clicks) & set(self.button(problem)):
            return View("Click it.", np.zeros(0, np.uint8), over=True, solved=True)
        screen = np.full((210, 160, 3), 255, np.uint8)
        for x, y in map(grid.centre, self.button(problem)):
            screen[y - 5 : y + 5, x - 5 : x + 5] = 0
        return View("Click it.", screen)

    def ask(self, problem, clicks, *script):
        return self.button(problem)[5]

    def close(self):
        self.closed = True


@pytest.fixture
def drawn():
    return DrawnPage


@pytest.fixture(scope="module")
def dialog():
    """A real page, where only the instruction says which of three buttons is right."""
    with contextlib.closing(Page("click-dialog-2")) as page:
        yield page


@pytest.fixture
def alive():
    """Which of some processes still run, once they have had time to die."""

    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    def survivors(processes):
        for _ in range(300):
            if not (processes := list(filter(running, processes))):
                break
            time.sleep(0.1)
        return processes

    return survivors
