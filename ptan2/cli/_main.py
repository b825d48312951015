"""Subcommands and their arguments."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from ptan2._version import __version__
from ptan2.cli._train import train_from_flags
from ptan2.errors import InputError
from ptan2.evaluate import load_policy, watch
from ptan2.run import command_line, plot


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def main(args: Sequence[str] | None = None) -> None:
    args = list(sys.argv[1:] if args is None else args)
    if args[:1] == ["train"]:
        train_from_flags(args[1:])
        return
    with command_line():
        options = _parser().parse_args(args)
        if options.command == "play":
            policy = load_policy(options.folder, options.device)
            print(watch(policy, options.video, options.episodes, options.seed))
        else:
            plot(options.folders, options.out, options.x, options.smooth, options.evaluations)
            print(f"Wrote {options.out}.")


def _parser() -> _Parser:
    parser = _Parser(prog="ptan2", description="Train DQN agents, and watch or compare any run.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="train an agent: ptan2 train ENV --agent NAME")

    play = commands.add_parser("play", help="play a run's best policy")
    play.add_argument("folder", help="a run folder, or a policy file")
    play.add_argument("--video", help="record into this .gif or .mp4 file, and open no window")
    play.add_argument("--episodes", type=int, default=1, help="games to play (default: 1)")
    play.add_argument("--seed", type=int, default=0, help="the env's seed (default: 0)")
    play.add_argument("--device", default="cpu", help="where the net runs (default: cpu)")

    curves = commands.add_parser("plot", help="draw the learning curves of runs")
    curves.add_argument("folders", nargs="+", help="run folders; seeds of one setting share a line")
    curves.add_argument("--out", default="curves.png", help="the picture (default: curves.png)")
    curves.add_argument("--x", choices=("steps", "time"), default="steps", help="the x axis")
    curves.add_argument("--smooth", type=int, default=10, help="episodes to average (default: 10)")
    curves.add_argument("--evaluations", action="store_true", help="plot those, not training")
    return parser
