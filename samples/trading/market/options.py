"""What a price file may leave open, and the error that asks for it."""

from dataclasses import dataclass
from typing import Literal

__all__ = ["FileError", "FileOptions"]


class FileError(ValueError):
    """A price file that cannot be read for certain. The message names the cause."""


@dataclass
class FileOptions:
    ticker: str | None = None
    """Which asset, if there are several. The packaged ones are AAPL, FB, GOOG, IBM and MSFT."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year, if the file cannot tell."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, if the file cannot tell."""
    columns: str | None = None
    """What each column holds, if no header says, as in date,time,-,open,high,low,close,volume."""
    keep: Literal["first", "last"] | None = None
    """Which row counts, if two have the same time and other values."""
    encoding: str | None = None
    """The file's encoding, such as cp1251, if it is neither Unicode nor Western European."""
    separator: Literal["comma", "semicolon", "tab", "bar", "space", "spaces"] | None = None
    """What is between cells, if the guess is wrong. `spaces` is two or more in a row."""
