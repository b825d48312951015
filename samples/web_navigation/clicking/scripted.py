"""Scripted demonstrations, by a player that looks up the right element in the page's DOM."""

import re
from typing import Any

from clicking import grid
from clicking.env import ClickEnv
from ptan2.agent import BaseAgent
from ptan2.errors import InputError

__all__ = ["TASKS", "ScriptedAgent"]

_CLOSE = "//button[contains(@class, 'ui-dialog-titlebar-close')]"
# A pattern for what the instruction names, and an XPath for each click, with {0} for that name.
_RECIPES = {
    "click-button": (r'"(\w+)"', ["//button[.='{0}']"]),
    "click-button-sequence": ("()", ["//*[@id='subbtn']", "//*[@id='subbtn2']"]),
    "click-color": (r"the (\w+)", ["//*[@data-color='{0}']"]),
    "click-dialog": ("()", [_CLOSE]),
    "click-dialog-2": (r'"(\w+)"', [f"//button[.='{{0}}'] | {_CLOSE}['{{0}}'='x']"]),
    "click-tab": (r"#(\d)", ["//a[@href='#tabs-{0}']"]),
    "click-test": ("()", ["//*[@id='subbtn']"]),
    "click-test-2": ("()", ["//*[@id='subbtn']"]),
}
TASKS = tuple(_RECIPES)

# Of the points where a click would reach the element, the index of the nearest to its middle.
_AIM = """
const [path, points] = arguments;
const element = document.evaluate(path, document).iterateNext();
const box = element.getBoundingClientRect();
const distances = points.map(([x, y]) =>
  element.contains(document.elementFromPoint(x, y))
    ? Math.hypot(x - box.x - box.width / 2, y - box.y - box.height / 2)
    : Infinity);
return distances.indexOf(Math.min(...distances));
"""


class ScriptedAgent(BaseAgent):
    """Plays `env` alone. It fails where the element is so covered that no cell reaches it."""

    def __init__(self, env: ClickEnv) -> None:
        if env.page.task not in _RECIPES:
            raise InputError(
                f"No script plays {env.page.task}, only {', '.join(TASKS)}. "
                "Record it yourself, with 04_record_demonstrations.py."
            )
        self._env = env

    def __call__(self, states: Any, agent_states: Any = None) -> tuple[Any, Any]:
        env = self._env
        pattern, paths = _RECIPES[env.page.task]
        path = paths[len(env.clicks) % len(paths)]
        path = path.format(re.findall(pattern, env.view.instruction)[0])
        points = [grid.centre(cell) for cell in range(grid.CELLS)]
        return [env.page.ask(env.problem, env.clicks, _AIM, path, points)], agent_states
