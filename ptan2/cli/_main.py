"""Choosing the subcommand, whose code is imported only once its arguments have been accepted."""

import pkgutil
import sys
from collections.abc import Sequence

from ptan2.cli._arguments import parser


def main(args: Sequence[str] | None = None) -> None:
    args = list(sys.argv[1:] if args is None else args)
    if args[:1] == ["train"]:
        from ptan2.recipes import train_from_flags

        train_from_flags(args[1:])
        return
    options = parser().parse_args(args)
    from ptan2.run import command_line

    with command_line():
        pkgutil.resolve_name(options.run)(options)
