"""`ptan2 plot`."""

import argparse

from ptan2.errors import InputError
from ptan2.run import plot, plot_logged


def draw(options: argparse.Namespace) -> None:
    if not options.logged:
        plot(options.folders, options.out, options.x, options.smooth, options.evaluations)
    elif options.evaluations or options.x != "steps":
        raise InputError("--logged is by steps, and takes neither --evaluations nor --x time.")
    else:
        names = [word.split(",") for word in options.logged]
        plot_logged(options.folders, names, options.out, options.smooth)
    print(f"Wrote {options.out}.")
