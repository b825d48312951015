"""PTAN's helper modules, for programs that were written against them."""

from ptan2.common import runfile, utils, wrappers, wrappers_simple

__all__ = ["runfile", "utils", "wrappers", "wrappers_simple"]
