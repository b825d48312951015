"""The settings of a self-play run, and its score against a fixed opponent."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from connect4 import game
from connect4.matches import Player, match, searching
from connect4.models import Playouts, model_of
from connect4.source import SelfPlay
from connect4.terminal import play_a_person
from ptan2 import replay
from ptan2.run import Count, NonNegative, Positive, TaskConfig, TaskRun, Whole

__all__ = ["SelfPlayConfig", "SelfPlayRun", "fixed_players"]


def fixed_players(simulations: int) -> dict[str, Player]:
    return {"random": game.random_moves, "mcts": searching(Playouts(), simulations)}


@dataclass
class SelfPlayConfig(TaskConfig):
    env: str = "Connect4"
    """The game."""
    steps: Count = 150_000
    """The budget in moves of self-play."""
    play: str | None = None
    """Play against the best net in this folder, in the terminal. With an odd --seed it starts."""
    opponent: Literal["random", "mcts"] = "mcts"
    """The score is the share of wins against random moves, or plain MCTS of equal simulations."""
    pass_mark: float | None = 0.5
    """The share that counts as solved."""
    pass_margin: NonNegative = 0.25
    """Stop when an evaluation is this far above it."""
    eval_every: Count = 15_000
    """Moves between evaluations."""
    eval_episodes: Count = 100
    """Games in an evaluation."""
    simulations: Count = 24
    """Nodes that a search adds to its tree, for each move."""
    games: Count = 128
    """Games that are played side by side."""
    channels: Count = 24
    """The width of the nets."""
    lr: Positive = 2e-3
    """Adam's learning rate."""
    batch_size: Count = 128
    """Positions in an update."""
    replay_size: Count = 30_000
    """Positions in the buffer."""
    warmup: Whole = 2000
    """Positions before the first update."""
    steps_per_update: Positive = 32
    """New positions per update."""

    unused: ClassVar = "env video eval_from"


class SelfPlayRun(TaskRun[Any]):
    def make_batches(self, source: SelfPlay) -> replay.BatchStream:
        cfg = self.config
        buffer = replay.ExperienceReplayBuffer(
            source, cfg.replay_size, storage=replay.ArrayStorage()
        )
        rhythm = dict(warmup=cfg.warmup, steps_per_update=cfg.steps_per_update)
        return replay.BatchStream(buffer, cfg.batch_size, **rhythm, device=self.device)

    def score(self, net: Any, seed: int, final: bool) -> list[float]:
        """1 for a win. A draw counts as a loss."""
        cfg = self.config
        player, wins = searching(model_of(net), cfg.simulations), {}
        for name, opponent in fixed_players(cfg.simulations).items():
            if final or name == cfg.opponent:
                wins[name] = match(player, opponent, cfg.eval_episodes) > 0
                self.figures[f"Wins against {name}"] = wins[name].mean()
        return list(map(float, wins[cfg.opponent]))

    def show(self, net: Any) -> dict[str, Any]:
        player = searching(model_of(net), self.config.simulations)
        return {"verdict": play_a_person(player, person_starts=self.config.seed % 2 == 0)}
