"""One TextWorld game, as a function from the commands so far to the scene that they lead to."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptan2.errors import InputError
from quests.making import import_textworld

__all__ = ["Game", "Scene"]

# These change nothing, and the room and the inventory are shown at every turn.
_IDLE = re.compile(r"(look|inventory|examine .*)")
_SCENES_KEPT = 5000


@dataclass(frozen=True)
class Scene:
    objective: str
    room: str
    inventory: str
    commands: tuple[str, ...]
    won: bool
    lost: bool
    distance: int | None
    """The commands still needed by TextWorld's own plan, or None if it has none left."""


class Game:
    """A game is deterministic and a move costs milliseconds, so scenes are remembered."""

    def __init__(self, path: Path) -> None:
        textworld = import_textworld()
        wanted = "objective description inventory admissible_commands policy_commands won lost"
        infos = textworld.EnvInfos(**dict.fromkeys(wanted.split(), True))
        try:
            _check_story(path.read_bytes())
            self._engine = textworld.start(str(path), infos)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} or its .json is damaged. Delete both.") from error
        self._played: tuple[str, ...] = ()
        self._scenes: dict[tuple[str, ...], Scene] = {(): _scene(self._engine.reset())}

    def after(self, commands: tuple[str, ...]) -> Scene:
        if commands not in self._scenes:
            if len(self._scenes) >= _SCENES_KEPT:
                self._scenes = {(): self._scenes[()]}
            if commands[: len(self._played)] != self._played or commands == self._played:
                self._engine.reset()
                self._played = ()
            for command in commands[len(self._played) :]:
                self._played += (command,)
                self._scenes[self._played] = _scene(self._engine.step(command)[0])
        return self._scenes[commands]


def _check_story(story: bytes) -> None:
    """The interpreter ends the whole process on a bad file, so test its header's checksum."""
    length, checksum = int.from_bytes(story[26:28]) * 8, int.from_bytes(story[28:30])
    if story[:1] != b"\x08" or len(story) < length or sum(story[64:length]) % 2**16 != checksum:
        raise ValueError("This is no whole version 8 story file.")


def _scene(state: Any) -> Scene:
    commands = tuple(c for c in state["admissible_commands"] if not _IDLE.fullmatch(c))
    return Scene(
        state["objective"],
        re.sub(r"\s*\n\s*", "\n", state["description"]),
        state["inventory"],
        commands or ("look",),
        state["won"],
        state["lost"],
        0 if state["won"] else len(state["policy_commands"]) or None,
    )
