"""Solve a scramble by tree search, with a net that 01_autodidactic_iteration.py has trained.

    python samples/rubiks_cube/02_solve.py "R U2 F' L D" --run runs/cube

The answer is checked by applying it. Without --run the search is blind, and so finds only short
solutions. The exit code is 1 if none is found.
"""

import argparse
from pathlib import Path

from cubing.cube import cube_named
from cubing.search import Guess, blind, guided_by, solve

from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.run import command_line, read_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scramble", nargs="*", default=["R U2 F'"], help="moves, in quotes")
    parser.add_argument("--run", type=Path, help="the folder of a trained net")
    parser.add_argument("--cube", help="2x2 or 3x3 (default: the run's, or 2x2)")
    parser.add_argument("--search", type=int, default=200_000, help="the states to look at")
    args = parser.parse_args()
    name, scramble = args.cube or "2x2", " ".join(args.scramble)
    guess: Guess = blind
    if args.search < 1:
        raise InputError("--search must be at least 1.")
    if args.run:
        name = read_config(args.run)["settings"]["env"]
        if args.cube not in (None, name):
            raise InputError(f"The run in {args.run} learned {name}, not {args.cube}.")
        guess = guided_by(load_policy(args.run).net)
    solution = solve(cube_named(name), scramble, guess, args.search)
    if solution is None:
        raise SystemExit(
            f"No solution among {args.search:,} states. Raise --search, or train more."
        )
    print(f"Solution: {solution}" if solution else "It is solved already.")


if __name__ == "__main__":
    with command_line():
        main()
