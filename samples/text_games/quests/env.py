"""A set of games as one env, with text for observations and a command's place for an action."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

from ptan2.errors import InputError
from quests.game import Game, Scene

__all__ = ["FIELDS", "Observation", "QuestEnv", "commands_of"]

FIELDS = ("objective", "room", "inventory")
Observation = dict[str, str]
"""The `FIELDS`, and under "commands" the admissible ones, one on each line."""


def commands_of(observation: Observation) -> list[str]:
    return observation["commands"].split("\n")


class QuestEnv:
    """Deals its games in turn, so as many episodes as there are games play each one once.

    The score is 1 for a win and otherwise 0.

    Args:
        hints: Reward +1 for a step that shortens TextWorld's plan, and -1 for any other, which is
            a slip. A source still reports the score.
        slips: With hints, this many lose the episode. A mere time limit would bootstrap from
            scenes that are never played, whose values nothing corrects.
    """

    def __init__(
        self, games: Sequence[Game], turns: int, hints: bool = False, slips: float = math.inf
    ) -> None:
        self._games, self._turns, self._hints, self._slips = games, turns, hints, slips
        self._index, self._slipped = -1, 0
        self._played: tuple[str, ...] = ()

    def reset(self, *, seed: int | None = None) -> tuple[Observation, dict[str, Any]]:
        self._index = (self._index + 1 if seed is None else seed) % len(self._games)
        self._played, self._slipped = (), 0
        return _observe(self._scene()), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        before = self._scene()
        if not 0 <= action < len(before.commands):
            raise InputError(f"There are {len(before.commands)} commands, so no action {action}.")
        self._played += (before.commands[action],)
        scene = self._scene()
        reward = score = float(scene.won)
        if self._hints:
            reward = 1.0 if _closer(before, scene) else -1.0
            self._slipped += reward < 0
        over = scene.won or scene.lost or self._slipped >= self._slips
        cut = not over and len(self._played) >= self._turns
        return _observe(scene), reward, over, cut, {"ptan2_raw_reward": score}

    def state_dict(self) -> dict[str, Any]:
        episode = {"index": self._index, "played": list(self._played), "slipped": self._slipped}
        return {"games": self._digest(), **episode}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["games"] != self._digest():
            raise InputError("This run began on other games, perhaps of another TextWorld.")
        self._index, self._played = state["index"], tuple(state["played"])
        self._slipped = state["slipped"]

    def _scene(self) -> Scene:
        return self._games[self._index].after(self._played)

    def _digest(self) -> int:
        return zlib.crc32(repr([game.after(()) for game in self._games]).encode())


def _observe(scene: Scene) -> Observation:
    return {name: getattr(scene, name) for name in FIELDS} | {"commands": "\n".join(scene.commands)}


def _closer(before: Scene, after: Scene) -> bool:
    if before.distance is None or after.distance is None:
        # A step that cannot be undone, such as eating what the quest needs, ends the plan.
        return after.won
    return after.distance < before.distance
