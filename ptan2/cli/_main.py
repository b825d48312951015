"""Choosing the subcommand, whose code is imported only once its arguments have been accepted."""

import contextlib
import gc
import pkgutil
import sys
from collections.abc import Iterator, Sequence

from ptan2.cli._arguments import parser


def main(args: Sequence[str] | None = None) -> None:
    args = list(sys.argv[1:] if args is None else args)
    if args[:1] == ["train"]:
        with _importing_torch():
            from ptan2.recipes import train_from_flags

        train_from_flags(args[1:])
        return
    options = parser().parse_args(args)
    with _importing_torch():
        from ptan2.run import command_line

    with command_line():
        pkgutil.resolve_name(options.run)(options)


@contextlib.contextmanager
def _importing_torch() -> Iterator[None]:
    """Tell the garbage collector to leave out the objects that are made inside this block.

    Those of torch last, and going through them again and again is a third of a short command.
    """
    if "torch" in sys.modules:  # Then it is too late, and the objects may be a caller's.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
