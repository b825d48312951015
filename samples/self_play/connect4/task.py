"""A task that scores a net against a fixed opponent, and the settings of that evaluation."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from connect4.matches import fixed_players, match, searching
from connect4.models import model_of
from connect4.networks import AlphaGoZeroNet
from connect4.terminal import play_a_person
from ptan2.run import Count, NonNegative, Task, TaskConfig

__all__ = ["SelfPlayConfig", "SelfPlayTask"]


@dataclass(kw_only=True)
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
    """The share of wins that counts as solved."""
    pass_margin: NonNegative = 0.25
    """Stop when an evaluation is this far above the pass mark."""
    eval_every: Count = 15_000
    """Moves between evaluations."""
    eval_episodes: Count = 100
    """Games in an evaluation."""
    simulations: Count  # Evaluation searches as much as self-play does, so each script sets it.

    unused: ClassVar = "env video eval_from"


class SelfPlayTask(Task[SelfPlayConfig]):
    """It scores the net together with its search, and --play sets that against a person."""

    def score(self, net: AlphaGoZeroNet, seed: int, final: bool) -> list[float]:
        """1 for a win. A draw counts as a loss."""
        cfg = self.config
        player, wins = searching(model_of(net), cfg.simulations), {}
        for name, opponent in fixed_players(cfg.simulations).items():
            if final or name == cfg.opponent:
                wins[name] = match(player, opponent, cfg.eval_episodes) > 0
                self.figures[f"Wins against {name}"] = wins[name].mean()
        return list(map(float, wins[cfg.opponent]))

    def show(self, net: AlphaGoZeroNet) -> dict[str, str]:
        player = searching(model_of(net), self.config.simulations)
        return {"verdict": play_a_person(player, person_starts=self.config.seed % 2 == 0)}
