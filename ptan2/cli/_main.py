"""Choosing the subcommand, whose code is imported only once its arguments have been accepted."""

import gc
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from ptan2.cli._arguments import parser


def main(args: Sequence[str] | None = None) -> None:
    args = list(sys.argv[1:] if args is None else args)
    if args[:1] == ["train"]:
        _import("ptan2.recipes:train_from_flags")(args[1:])
        return
    options = parser().parse_args(args)
    with _import("ptan2.run:command_line")():
        _import(options.run)(options)


def _import(name: str) -> Any:
    """What `module:name` stands for.

    Importing torch makes many objects that last. The garbage collector would go through them again
    and again, which is a third of a short command's time, so it is told to leave them out.
    """
    if "torch" in sys.modules:  # Then it is too late, and the objects may be a caller's.
        return pkgutil.resolve_name(name)
    gc.disable()
    try:
        return pkgutil.resolve_name(name)
    finally:
        gc.freeze()
        gc.enable()
