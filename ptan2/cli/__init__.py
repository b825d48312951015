"""The `ptan2` command: train, play and plot."""

from ptan2.cli._main import main

__all__ = ["main"]
