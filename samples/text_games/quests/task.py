"""A task that scores a net on training games and unseen ones, and the settings of that."""

from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent
from ptan2.run import Count, NonNegative, Task, TaskConfig
from quests.env import QuestEnv
from quests.playing import GamesConfig, load_games, report, transcript, wins

__all__ = ["QuestConfig", "QuestTask"]


@dataclass
class QuestConfig(GamesConfig, TaskConfig):
    steps: Count = 40_000
    """The budget in commands."""
    hints: bool = True
    """In training, reward +1 for a step towards the goal, and -1 for any other step."""
    slips: Count = 1
    """With hints, a training episode is lost after this many steps that earn -1."""
    pass_mark: float | None = 0.9
    """The share of the training games that must be won."""
    pass_margin: NonNegative = 0.0
    """Stop when an evaluation is this far above the pass mark."""
    eval_every: Count = 300
    """Steps between evaluations, which play each training game once."""
    eval_from: float | None = 0.4
    """Save time by evaluating only while this share of the training episodes is won."""

    unused: ClassVar = "env video eval_episodes"


class QuestTask(Task[QuestConfig]):
    """Only the training games pick the best policy. It meets the unseen ones once, at the end.

    Attributes:
        games: The training games.
    """

    def __init__(self, config: QuestConfig, device: torch.device) -> None:
        super().__init__(config, device)
        self.games = load_games(config, unseen=False)

    def make_envs(self) -> list[QuestEnv]:
        """Only one, so that a net gives exactly one score for each admissible command."""
        config = self.config
        return [QuestEnv(self.games, config.turns, config.hints, config.slips)]

    def score(self, net: nn.Module, seed: int, final: bool) -> list[float]:
        config, player = self.config, agent.GreedyAgent(net)
        scores = wins(player, self.games, config.turns, seed)
        if final:
            unseen = load_games(config, unseen=True)
            played = {
                "training": (self.games, scores),
                "unseen": (unseen, wins(player, unseen, config.turns, seed)),
            }
            self.figures["Unseen games"] = fmean(played["unseen"][1])
            report(self.path, played, config)
        return scores

    def show(self, net: nn.Module) -> dict[str, list[float]]:
        player = agent.GreedyAgent(net)
        return {"scores": [transcript(player, self.games, self.config.turns, self.config.seed)]}
