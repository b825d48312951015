"""The settings of a DQN on text games, and its scores on training and unseen ones."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, TypeVar

from ptan2 import agent
from ptan2.run import Count, Fraction, NonNegative, Positive, TaskConfig, TaskRun
from quests.env import QuestEnv
from quests.playing import GamesConfig, load_games, report, transcript, wins

__all__ = ["QuestConfig", "QuestRun"]


@dataclass
class QuestConfig(GamesConfig, TaskConfig):
    steps: Count = 40_000
    """The budget in commands."""
    pass_mark: float | None = 0.9
    """The share of the training games that must be won."""
    pass_margin: NonNegative = 0.0
    """Stop when an evaluation is this far above the pass mark."""
    eval_every: Count = 300
    """Steps between evaluations, which play each training game once."""
    eval_from: float | None = 0.4
    """Save time by evaluating only while this share of the training episodes is won."""
    hints: bool = True
    """Learn from +1 for each step towards the goal, and -1 for others. Scores count only wins."""
    slips: Count = 1
    """With hints, a training episode is lost after this many steps that come no closer."""
    gamma: Fraction = 0.5
    """The discount per step."""
    hidden: Count = 128
    """The size of the fully connected layers."""
    lr: Positive = 2e-3
    """Adam's learning rate."""
    batch_size: Count = 32
    """Records in an update."""
    replay_size: Count = 10_000
    """Records in the buffer."""
    alpha: NonNegative = 1.0
    """How strongly replay favours records with large errors. 0 is uniform."""
    warmup: Count = 200
    """Steps before the first update."""
    steps_per_update: Positive = 4
    """Steps per update."""
    target_period: Count = 50
    """Updates between copies to the target net."""
    eps_final: Fraction = 0.1
    """The share of random commands, once it has fallen from 1."""
    eps_steps: Count = 600
    """Steps over which it falls."""

    unused: ClassVar = "env video eval_episodes"


Config = TypeVar("Config", bound=QuestConfig)


class QuestRun(TaskRun[Config]):
    """Only the training games pick the best policy. It meets the unseen ones once, at the end."""

    def __init__(self, config: Config, script: str = "python") -> None:
        super().__init__(config, script)
        self._games = load_games(config, unseen=False)

    def make_env(self) -> QuestEnv:
        config = self.config
        return QuestEnv(self._games, config.turns, config.hints, config.slips)

    def score(self, net: Any, seed: int, final: bool) -> list[float]:
        config, player = self.config, agent.GreedyAgent(net, device=self.device)
        scores = wins(player, self._games, config.turns, seed)
        if final:
            unseen = load_games(config, unseen=True)
            played = {
                "training": (self._games, scores),
                "unseen": (unseen, wins(player, unseen, config.turns, seed)),
            }
            self.figures["Unseen games"] = fmean(played["unseen"][1])
            report(self.path, played, config)
        return scores

    def show(self, net: Any) -> dict[str, Any]:
        player = agent.GreedyAgent(net, device=self.device)
        return {"scores": [transcript(player, self._games, self.config.turns, self.config.seed)]}
