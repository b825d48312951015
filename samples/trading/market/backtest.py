"""Trading through a part of the history, and keeping the books."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from market.env import TradingEnv
from market.history import History, Part
from ptan2.agent import BaseAgent
from ptan2.evaluate import play_episodes

__all__ = ["Ledger", "follow", "play", "summary"]


class Ledger(gym.Wrapper[np.ndarray, int, np.ndarray, int]):
    """The books of an env's first episode."""

    def __init__(self, env: TradingEnv) -> None:
        super().__init__(env)
        self.rewards: list[float] = []
        self.positions: list[int] = []
        self.trades = 0
        self._length = env.length

    @property
    def profit(self) -> float:
        return sum(self.rewards)

    def step(self, action: int) -> Any:
        _, reward, _, _, info = result = self.env.step(action)
        if len(self.rewards) < self._length:
            self.rewards.append(float(reward))
            self.positions.append(int(action))
            self.trades += info["trades"]
        return result


def play(history: History, part: Part, agent: BaseAgent) -> list[Ledger]:
    """Let an agent trade each stretch of a part."""
    ledgers = [Ledger(history.env(rows)) for rows in history.stretches(part)]
    play_episodes(ledgers, agent, len(ledgers), max_steps=len(history.bars))
    return ledgers


def follow(history: History, part: Part, positions: np.ndarray) -> list[Ledger]:
    """Trade each stretch by a plan, which has a position for every bar of the history."""
    ledgers = []
    for rows in history.stretches(part):
        ledgers.append(ledger := Ledger(history.env(rows)))
        ledger.reset()
        for position in positions[rows].tolist():
            ledger.step(position)
    return ledgers


def summary(ledgers: Sequence[Ledger]) -> dict[str, Any]:
    """`profit` is the mean score of the episodes. The rest takes them as one, end to end."""
    profits = np.array([ledger.profit for ledger in ledgers])
    curve = np.cumsum(np.concatenate([[0], *(ledger.rewards for ledger in ledgers)])) / 100
    return {
        "profit": profits.mean(),
        "standard_error": profits.std(ddof=1) / len(profits) ** 0.5 if len(profits) > 1 else None,
        "growth": np.exp(curve[-1]),
        "drawdown": 1 - np.exp((curve - np.maximum.accumulate(curve)).min()),
        "invested": np.concatenate([ledger.positions for ledger in ledgers]).mean(),
        "trades": sum(ledger.trades for ledger in ledgers),
        "equity": np.exp(curve).tolist(),
    }
