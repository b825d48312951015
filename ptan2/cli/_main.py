"""Subcommands and their arguments."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ptan2._util._version import __version__
from ptan2.cli import _copy, _policies, _study
from ptan2.errors import InputError
from ptan2.recipes import train_from_flags
from ptan2.run import command_line, plot, plot_logged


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
        options.run(options)


def _parser() -> _Parser:
    """Each subcommand sets `run` to the function that takes its options."""
    description = "Train agents, and then score, watch, export and compare them."
    parser = _Parser(prog="ptan2", description=description)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="train an agent: ptan2 train ENV --agent NAME")
    _copy.add_command(commands)
    _policies.add_commands(commands)
    _add_plot(commands)
    _study.add_commands(commands)
    return parser


def _add_plot(commands: Any) -> None:
    curves = commands.add_parser("plot", help="draw the learning curves of runs")
    curves.add_argument("folders", nargs="+", help="run folders; seeds of one setting share a line")
    curves.add_argument("--out", default="curves.png", help="the picture (default: curves.png)")
    curves.add_argument("--x", choices=("steps", "time"), default="steps", help="the x axis")
    curves.add_argument("--smooth", type=int, default=10, help="points to average (default: 10)")
    curves.add_argument("--evaluations", action="store_true", help="plot those, not training")
    curves.add_argument(
        "--logged",
        nargs="+",
        metavar="NAME",
        help="plot these, such as loss or kl. Names joined by commas share a panel",
    )
    curves.set_defaults(run=_plot)


def _plot(options: argparse.Namespace) -> None:
    if not options.logged:
        plot(options.folders, options.out, options.x, options.smooth, options.evaluations)
    elif options.evaluations or options.x != "steps":
        raise InputError("--logged is by steps, and takes neither --evaluations nor --x time.")
    else:
        names = [word.split(",") for word in options.logged]
        plot_logged(options.folders, names, options.out, options.smooth)
    print(f"Wrote {options.out}.")
