"""Record demonstrations of a MiniWoB task: your own, or with --scripted a script's.

A window shows the task, with a dot where your click will land. There is no time limit. Each solved
episode is saved at once, so stop whenever you like, by Ctrl-C or by closing the window.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tyro
from clicking import demonstrations
from clicking.env import ClickEnv
from clicking.page import Page
from clicking.person import Finished, Person
from clicking.scripted import ScriptedAgent

from ptan2.errors import InputError
from ptan2.run import command_line


@dataclass
class Config:
    env: str = "click-dialog"
    """A MiniWoB task that clicks can solve."""
    out: Path | None = None
    """The folder to add them to. By default, runs/demonstrations/ENV."""
    episodes: int = 20
    """Stop after this many new ones."""
    scripted: bool = False
    """Let a script play, with no window."""
    max_clicks: int = 5
    """An episode that is not over after this many has failed, and is not kept."""
    seed: int | None = None
    """Chooses the problems. By default they are new each time."""


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM only go on this list, and so cannot come between a click and its save."""
    signals: list[int] = []
    before = {
        number: signal.signal(number, lambda caught, frame: signals.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if signals:
        raise SystemExit(128 + signals[0])


def main(cfg: Config) -> None:
    if min(cfg.episodes, cfg.max_clicks) < 1 or (cfg.seed or 0) < 0:
        raise InputError("--episodes and --max-clicks must be at least 1, and --seed at least 0.")
    folder = cfg.out or Path("runs", "demonstrations", cfg.env)
    with held_signals() as signals, contextlib.ExitStack() as stack:
        env = ClickEnv(stack.enter_context(contextlib.closing(Page(cfg.env))), cfg.max_clicks)
        if demonstrations.files_in(folder):
            demonstrations.load(folder, env)  # It refuses another task's folder.
        if cfg.scripted:
            player: Person | ScriptedAgent = ScriptedAgent(env)
        elif sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
            raise InputError("There is no display for a window. --scripted needs none.")
        else:
            player = stack.enter_context(contextlib.closing(Person(env, signals)))
        folder.mkdir(parents=True, exist_ok=True)
        stack.callback(lambda: print(f"Saved in {folder}: {len(demonstrations.files_in(folder))}."))
        stack.enter_context(contextlib.suppress(Finished))

        by = "scripted" if cfg.scripted else "person"
        solved = demonstrations.solved_episodes(env, player, cfg.seed)
        for number in range(cfg.episodes):
            if isinstance(player, Person):
                player.status = f"{number} of {cfg.episodes} saved. Close the window to stop."
            demonstrations.save(folder, cfg.env, by, next(solved))
            if signals:
                break


if __name__ == "__main__":
    with command_line():
        main(tyro.cli(Config, description=__doc__))
