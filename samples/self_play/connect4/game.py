"""Connect 4 on many boards at once.

A board is [6, 7], with row 0 at the bottom. It is always seen by the player to move, whose discs
are 1 while the other's are -1.
"""

import numpy as np

__all__ = ["COLUMNS", "ROWS", "empty", "legal", "play", "random_moves"]

ROWS, COLUMNS = 6, 7

# The cells of each of the 69 ways to win, as [4, 69].
_LINES = np.array(
    [
        [(row + i * up) * COLUMNS + column + i * right for i in range(4)]
        for up, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        for row, column in np.ndindex(ROWS, COLUMNS)
        if row + 3 * up < ROWS and 0 <= column + 3 * right < COLUMNS
    ]
).T


def empty(count: int) -> np.ndarray:
    return np.zeros((count, ROWS, COLUMNS), np.int8)


def legal(boards: np.ndarray) -> np.ndarray:
    """Which columns have room, [B, 7]."""
    return np.asarray(boards[:, -1] == 0)


def play(boards: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boards as the other player then sees them, whether each move won, and if it is over."""
    games, after = np.arange(len(boards)), boards.copy()
    heights = np.count_nonzero(boards[games, :, moves], axis=1)
    if (heights == ROWS).any():
        raise ValueError("A disc was dropped into a full column.")
    after[games, heights, moves] = 1
    won = (after == 1).reshape(len(after), -1)[:, _LINES].all(axis=1).any(axis=1)
    return -after, won, won | ~legal(after).any(axis=1)


def random_moves(boards: np.ndarray) -> np.ndarray:
    moves: np.ndarray = (legal(boards) + np.random.random((len(boards), COLUMNS))).argmax(axis=1)
    return moves
