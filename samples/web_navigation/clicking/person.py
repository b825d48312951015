"""A person as the player. A window shows them the env's screenshot, enlarged, to click on.

They never touch the task's own page, so a demonstration holds just what an agent would have seen
and done: no hovering, no other pixel density, and no click between two screenshots.
"""

import base64
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from clicking import grid
from clicking.browser import Browser, BrowserError
from clicking.env import ClickEnv
from ptan2.agent import BaseAgent

__all__ = ["ZOOM", "Finished", "Person"]

ZOOM = 3
_WINDOW = (grid.SQUARE * ZOOM + 20, (grid.TOP + grid.SQUARE) * ZOOM + 130)


class Finished(Exception):
    """The person has closed the window, or pressed Ctrl-C."""


class Person(BaseAgent):
    """Plays `env` alone, and waits for each click until something is put in `signals`.

    Attributes:
        status: A line of text to show below the task.
    """

    def __init__(self, env: ClickEnv, signals: Sequence[int], window: bool = True) -> None:
        self._env, self._signals, self.status = env, signals, ""
        url = Path(__file__).with_name("person.html").resolve().as_uri()
        self.browser = Browser(env.page.programs, url, _WINDOW, window)

    def __call__(self, states: Any, agent_states: Any = None) -> tuple[Any, Any]:
        png = io.BytesIO()
        Image.fromarray(self._env.view.screen).save(png, "PNG")
        picture = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
        layout = {"zoom": ZOOM, "cell": grid.CELL}
        try:
            while True:
                self.browser.run("return show(...arguments)", picture, self.status, layout)
                while not (point := self.browser.run("return nextClick()")):
                    if self._signals:
                        raise Finished
                if (cell := grid.cell_at(*point)) is not None:
                    return [cell], agent_states
        except BrowserError as error:
            print(f"The window is gone. {error}", file=sys.stderr)  # Closed, or perhaps crashed.
            raise Finished from error

    def close(self) -> None:
        self.browser.close()
