"""A tournament between the runs that you name, plain MCTS and random moves, as a table.

A cell is the row's wins, draws and losses against the column. Each pair takes turns to start, after
two random moves.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from connect4.matches import Player, fixed_players, match, searching
from connect4.models import model_of
from connect4.networks import AlphaGoZeroNet, MuZeroNet

from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.run import command_line, read_config


def load(folder: Path, simulations: int) -> Player:
    settings = read_config(folder)["settings"]
    if settings["env"] != "Connect4":
        raise InputError(f"The run in {folder} learned {settings['env']}, not Connect 4.")
    net = (MuZeroNet if "unroll" in settings else AlphaGoZeroNet)(settings["channels"])
    load_policy(folder, net=net)
    return searching(model_of(net), simulations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="run folders")
    parser.add_argument("--games", type=int, default=100, help="for each pair (default: 100)")
    parser.add_argument("--simulations", type=int, default=24, help="for each move (default: 24)")
    parser.add_argument("--seed", type=int, default=0, help="for openings and playouts")
    args = parser.parse_args()
    if min(args.games, args.simulations) < 1:
        raise InputError("--games and --simulations must be at least 1.")
    torch.set_num_threads(1)
    np.random.seed(args.seed % 2**32)
    players = [(run.resolve().name, load(run, args.simulations)) for run in args.runs]
    players += fixed_players(args.simulations).items()

    cells, points = [[""] * len(players) for _ in players], np.zeros(len(players))
    for i, j in combinations(range(len(players)), 2):
        results = match(players[i][1], players[j][1], args.games)
        for row, column, signed in ((i, j, results), (j, i, -results)):
            cells[row][column] = "–".join(str(np.sum(signed == result)) for result in (1, 0, -1))
            points[row] += (signed.mean() + 1) / 2 / (len(players) - 1)
    order = np.argsort(-points, kind="stable")
    print("| |", " | ".join(str(place + 1) for place in range(len(order))), "| Points |")
    print("|---|" + "--:|" * (len(order) + 1))
    for place, i in enumerate(order, start=1):
        name, line = players[i][0].replace("|", r"\|"), " | ".join(cells[i][j] for j in order)
        print(f"| {place}. {name} | {line} | {points[i]:.0%} |")


if __name__ == "__main__":
    with command_line():
        main()
