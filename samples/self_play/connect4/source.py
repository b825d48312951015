"""A search that plays both sides, as a source of records for a replay buffer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from connect4 import game
from connect4.search import Model, search
from ptan2 import actions, experience

__all__ = ["Position", "SelfPlay", "positions"]

_NOISE = 0.25
# A game's first moves are drawn by their visits, for variety. Later ones are the most visited.
_DRAWN_MOVES = 10

Turn = tuple[np.ndarray, np.ndarray, int]
"""A board, the search's share of visits for each move, and the move that was made."""


@dataclass(frozen=True)
class Position(experience.ExperienceFirstLast):
    """A board, and as `action` and `reward` the next K moves and whether each won.

    Attributes:
        policies: [K + 1, 7], the search's visits now and after each move. Zeros after the end.
        values: [K + 1], how the game ended for the one to move. 0 after the end.
    """

    policies: np.ndarray
    values: np.ndarray


def positions(turns: list[Turn], won: bool, unroll: int) -> Iterator[Position]:
    """Each position of a finished game, mirrored or not at random."""
    boards, policies, moves = map(np.array, zip(*turns, strict=True))
    # After the end any move may be imagined, and it must lead to nothing.
    moves = np.concatenate([moves, np.random.randint(game.COLUMNS, size=unroll)])
    policies = np.pad(policies, ((0, unroll), (0, 0)))
    values = np.pad(won * (-1.0) ** np.arange(len(turns))[::-1], (0, unroll))
    rewards = won * (np.arange(len(moves)) == len(turns) - 1).astype(float)
    for t, board in enumerate(boards):
        steps, views = slice(t, t + unroll), slice(t, t + unroll + 1)
        made, visits = moves[steps], policies[views]
        if np.random.random() < 0.5:
            board, made, visits = board[:, ::-1], game.COLUMNS - 1 - made, visits[:, ::-1]
        yield Position(board, made, rewards[steps], None, visits, values[views], discount=0.0)


class SelfPlay:
    """Plays `games` at once, and yields their `Position`s as each ends.

    An episode's score is the first player's: 1, 0 or -1.
    """

    def __init__(self, model: Model, games: int, simulations: int, unroll: int = 1) -> None:
        self._model, self._simulations, self._unroll = model, simulations, unroll
        self._draw = actions.ProbabilityActionSelector()
        self._boards = game.empty(games)
        self._turns: list[list[Turn]] = [[] for _ in range(games)]
        self._ready: list[Position] = []
        self._finished: list[tuple[float, int]] = []
        self.env_steps = 0

    def __iter__(self) -> Iterator[Position]:
        while True:
            while not self._ready:
                self._move()
            yield self._ready.pop()

    def _move(self) -> None:
        boards = self._boards
        visits = search(self._model, boards, self._simulations, _NOISE)
        early = np.count_nonzero(boards, axis=(1, 2)) < _DRAWN_MOVES
        moves = np.where(early, self._draw(visits), visits.argmax(axis=1))
        self._boards, won, over = game.play(boards, moves)
        self._boards[over] = 0
        self.env_steps += len(boards)
        for i, turns in enumerate(self._turns):
            turns.append((boards[i], visits[i], int(moves[i])))
            if over[i]:
                self._ready += positions(turns, won[i], self._unroll)
                self._finished.append((float(won[i] * (1 if len(turns) % 2 else -1)), len(turns)))
                turns.clear()

    def pop_rewards_steps(self) -> list[tuple[float, int]]:
        finished, self._finished = self._finished, []
        return finished

    def state_dict(self) -> dict[str, Any]:
        names = ("_boards", "_turns", "_ready", "_finished", "env_steps")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.state_dict()})
