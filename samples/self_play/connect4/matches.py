"""Games between two players. A player maps boards to moves."""

from collections.abc import Callable

import numpy as np

from connect4 import game
from connect4.models import Playouts
from connect4.search import Model, search

__all__ = ["Player", "fixed_players", "match", "searching"]

Player = Callable[[np.ndarray], np.ndarray]

# Players that never vary would otherwise play one game over and over.
_RANDOM_OPENING = 2


def searching(model: Model, simulations: int) -> Player:
    return lambda boards: search(model, boards, simulations).argmax(axis=1)


def match(one: Player, other: Player, games: int) -> np.ndarray:
    """1, 0 or -1 for each win, draw or loss of `one`, who starts every other game."""
    boards, results = game.empty(games), np.zeros(games)
    for _ in range(_RANDOM_OPENING):
        boards = game.play(boards, game.random_moves(boards))[0]
    going, ones_turn = np.arange(games), np.arange(games) % 2 == 0
    while len(going):
        moves = np.zeros(len(going), np.int64)
        for player, theirs in ((one, ones_turn), (other, ~ones_turn)):
            if theirs.any():
                moves[theirs] = player(boards[theirs])
        boards, won, over = game.play(boards, moves)
        results[going] = won * np.where(ones_turn, 1, -1)
        going, boards, ones_turn = going[~over], boards[~over], ~ones_turn[~over]
    return results


def fixed_players(simulations: int) -> dict[str, Player]:
    return {"random": game.random_moves, "mcts": searching(Playouts(), simulations)}
