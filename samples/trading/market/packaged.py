"""Real daily prices of five US stocks, up to 2013, from the bokeh_sampledata package."""

import dataclasses
import importlib.util
from pathlib import Path

from market.options import FileError, FileOptions
from market.reader import Prices, read_prices

__all__ = ["read"]


def read(options: FileOptions) -> Prices:
    """AAPL, unless `options` name another ticker."""
    if importlib.util.find_spec("bokeh_sampledata") is None:
        from ptan2._checks import missing_extra  # Here, since ptan2 takes seconds to import.

        raise FileError(str(missing_extra("Reading the packaged prices", "trading")))
    path: Path = importlib.import_module("bokeh_sampledata").package_path("stocks.csv.gz")
    prices = read_prices(path, dataclasses.replace(options, ticker=options.ticker or "AAPL"))
    # AAPL's fall by half on 2000-09-29 would be noted as a possible split. It was real.
    return dataclasses.replace(prices, notes=[])
