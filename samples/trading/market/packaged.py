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
        from ptan2.run import import_extra  # Only now, since ptan2 takes seconds to import.

        try:
            import_extra("bokeh_sampledata", "Reading the packaged prices", "trading")
        except ValueError as error:
            raise FileError(str(error)) from None
    path: Path = importlib.import_module("bokeh_sampledata").package_path("stocks.csv.gz")
    prices = read_prices(path, dataclasses.replace(options, ticker=options.ticker or "AAPL"))
    # AAPL's fall by half on 2000-09-29 would be noted as a possible split. It was real.
    return dataclasses.replace(prices, notes=[])
