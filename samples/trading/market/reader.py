"""Reading a file of prices, in whatever shape it was exported. The README lists the shapes."""

import os
from pathlib import Path

from market._extra import require
from market.bars import Prices
from market.options import FileError, FileOptions

__all__ = ["Prices", "read_prices"]


def read_prices(path: str | os.PathLike[str], options: FileOptions | None = None) -> Prices:
    """Raises `FileError` for a file that is damaged, or that could mean two things."""
    for package in ("pandas", "clevercsv", "xopen"):
        require(package, "Reading prices")
    from market import _reading  # Only now, since made-up prices need no pandas.

    try:
        return _reading.read(Path(path), options or FileOptions())
    except FileError as error:
        raise FileError(f"{path}: {error}") from error
