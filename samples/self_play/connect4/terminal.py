"""A game against a person, in the terminal."""

from itertools import count

import numpy as np

from connect4 import game
from connect4.matches import Player

__all__ = ["play_a_person"]


def play_a_person(opponent: Player, person_starts: bool) -> str:
    """Returns how it ended, which it has also printed."""
    boards = game.empty(1)
    print("You are X. Type a column's number, or q to give up.")
    for turn in count(0 if person_starts else 1):
        theirs = turn % 2 == 0
        move = _ask(boards) if theirs else int(opponent(boards)[0])
        if move is None:
            verdict = "You gave up."
            break
        if not theirs:
            print(f"I play {move + 1}.")
        boards, won, over = game.play(boards, np.array([move]))
        if over[0]:
            print(_picture(-boards[0] if theirs else boards[0]))
            verdict = "A draw." if not won[0] else "You win." if theirs else "I win."
            break
    print(verdict)
    return verdict


def _ask(boards: np.ndarray) -> int | None:
    print(_picture(boards[0]))
    choices = [str(column + 1) for column in np.flatnonzero(game.legal(boards))]
    while True:
        try:
            answer = input("Your move: ").strip().lower()
        except EOFError:
            return None
        if answer in ("q", "quit"):
            return None
        if answer in choices:
            return int(answer) - 1
        print(f"Choose from {', '.join(choices)}.")


def _picture(board: np.ndarray) -> str:
    rows = [" ".join(".XO"[cell] for cell in row) for row in board[::-1]]
    return "\n".join([*rows, " ".join(str(column + 1) for column in range(game.COLUMNS))])
