"""Solved episodes: playing them, and a folder with one file for each."""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path

from clicking.env import ClickEnv
from ptan2 import checkpoint, offline
from ptan2.agent import BaseAgent
from ptan2.errors import InputError

__all__ = ["files_in", "load", "save", "solved_episodes"]

_VERSION = 1
_FAILURES = 20


def solved_episodes(
    env: ClickEnv, player: BaseAgent, seed: int | None
) -> Iterator[offline.Episode]:
    """Each as soon as it ends. It is an error to fail 20 times in a row."""
    failures = 0
    for episode in offline.play(env, player, 10**9, seed):
        failures = 0 if episode.score else failures + 1
        if episode.score:
            yield episode
        elif failures == _FAILURES:
            raise InputError(f"{failures} episodes in a row were not solved. Raise --max-clicks.")


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("demonstration-*.ptan2"))


def save(folder: Path, task: str, by: str, episode: offline.Episode) -> None:
    """Add a file, which is whole or absent however the script ends. `by` is person or scripted."""
    saved = {"version": _VERSION, "task": task, "by": by, "episode": dataclasses.asdict(episode)}
    checkpoint.write(folder / f"demonstration-{time.time_ns()}.ptan2", saved)


def load(folder: Path, env: ClickEnv) -> offline.Dataset:
    """All that the folder has. They must be of `env`'s task."""
    if not (paths := files_in(folder)):
        raise InputError(
            f"{folder} has no demonstrations. Make some with 04_record_demonstrations.py."
        )
    episodes = [_read(path, env.page.task) for path in paths]
    return offline.Dataset(episodes, env.observation_space, env.action_space, str(folder))


def _read(path: Path, task: str) -> offline.Episode:
    saved = checkpoint.read(path)
    try:
        if saved["version"] != _VERSION:
            raise InputError(f"{path} has format version {saved['version']!r}, not {_VERSION}.")
        if saved["task"] != task:
            raise InputError(f"{path} is of {saved['task']}, but --env is {task}.")
        return offline.Episode(**saved["episode"])
    except (LookupError, TypeError):
        raise InputError(f"{path} is a ptan2 file, but not a demonstration.") from None
