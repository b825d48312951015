"""Generating TextWorld games, and keeping them on disk."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ptan2.errors import InputError
from ptan2.run import import_extra

__all__ = ["EXTRA", "Recipe", "game_file", "import_textworld"]

EXTRA = "text-games"
# Raise it when a recipe and a number no longer give the same game.
_FORMAT_VERSION = 1
_TRIES = 20


@dataclass(frozen=True)
class Recipe:
    rooms: int
    objects: int
    quest_length: int


def import_textworld() -> Any:
    return import_extra("textworld", "Playing text games", EXTRA)


def game_file(recipe: Recipe, number: int) -> Path:
    """The story file of that game. It is generated the first time that it is asked for."""
    root = Path(os.environ.get("TEXT_GAMES_DIR") or Path.home() / ".cache/ptan2/text_games")
    folder = root / f"v{_FORMAT_VERSION}-textworld-{import_textworld().__version__}"
    path = folder / f"r{recipe.rooms}-o{recipe.objects}-q{recipe.quest_length}-{number}.z8"
    if not _is_whole(path):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_whole(path):  # Another run may have made it in the meantime.
                print(f"Generating {path}", file=sys.stderr, flush=True)
                _compile(*_design(recipe, number), path)
    return path


def _is_whole(path: Path) -> bool:
    return path.exists() and path.with_suffix(".json").exists()


def _design(recipe: Recipe, number: int) -> tuple[Any, Any]:
    """A game and its options. Some seeds give no quest, and some give one with a short cut."""
    textworld = import_textworld()
    generator = textworld.generator
    for attempt in range(_TRIES):
        options = textworld.GameOptions()
        options.seeds = number * _TRIES + attempt
        options.nb_rooms, options.nb_objects = recipe.rooms, recipe.objects
        options.quest_length = recipe.quest_length
        try:
            game = generator.make_game(options)
        except generator.QuestGenerationError:
            continue
        if len(generator.game.GameProgression(game).winning_policy or ()) == recipe.quest_length:
            return game, options
    raise InputError(
        f"TextWorld found no quest of {recipe.quest_length} steps in {_TRIES} tries. "
        "Lower --quest-length, or raise --rooms."
    )


def _compile(game: Any, options: Any, path: Path) -> None:
    """The story file arrives last, so a kill leaves nothing that looks like a whole game."""
    generator = import_textworld().generator
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        options.path = str(Path(scratch, path.name))
        try:
            made = Path(generator.compile_game(game, options))
        except generator.inform7.CouldNotCompileGameError as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"Inform could not compile {path.name}: {cause}") from error
        made.with_suffix(".json").replace(path.with_suffix(".json"))
        made.replace(path)
