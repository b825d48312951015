"""How often clicks on random cells solve a MiniWoB task: the score that an agent must beat."""

import contextlib
from dataclasses import dataclass

import tyro
from clicking.env import ClickEnv
from clicking.page import Page

from ptan2 import agent
from ptan2.errors import InputError
from ptan2.evaluate import play_episodes
from ptan2.run import command_line


@dataclass
class Config:
    env: tuple[str, ...] = ("click-dialog", "click-dialog-2")
    """MiniWoB tasks."""
    episodes: int = 100
    """Episodes of each."""
    max_clicks: int = 5
    """An episode that is not over after this many has failed."""
    seed: int = 0
    """Seeds the problems and the clicks."""


def main(cfg: Config) -> None:
    if min(cfg.episodes, cfg.max_clicks) < 1 or cfg.seed < 0:
        raise InputError("--episodes and --max-clicks must be at least 1, and --seed at least 0.")
    pages = [Page(task) for task in cfg.env]
    print("| Task | Episodes | Solved by random clicks |\n|---|--:|--:|")
    for page in pages:
        with contextlib.closing(page):
            env = ClickEnv(page, cfg.max_clicks)
            # A seed of its own, or the clicks would be drawn from the same numbers as the problems.
            player = agent.RandomAgent(env.action_space, seed=cfg.seed + 1)
            scores = play_episodes(env, player, cfg.episodes, cfg.seed)
        print(f"| {page.task} | {len(scores)} | {sum(scores) / len(scores):.2f} |")


if __name__ == "__main__":
    with command_line():
        main(tyro.cli(Config, description=__doc__))
