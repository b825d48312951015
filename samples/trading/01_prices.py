"""Read a file of prices as the trainers would, and say what is in it.

The file may be plain, gzipped or zipped. With none, it reads the packaged prices.
"""

import sys
from dataclasses import dataclass

import tyro
from market import packaged
from market.options import FileError, FileOptions
from market.reader import read_prices


@dataclass
class Config(FileOptions):
    file: tyro.conf.Positional[str | None] = None
    """An export from Yahoo, yfinance, Stooq, Finam, Binance, a broker or a spreadsheet."""


def main(cfg: Config) -> None:
    prices = packaged.read(cfg) if cfg.file is None else read_prices(cfg.file, cfg)
    bars = prices.bars
    print(f"bars: {len(bars)}")
    print(f"first: {bars.when(0)}")
    print(f"last: {bars.when(-1)}")
    print(f"last close: {bars.close[-1]:.12g}")
    if prices.adjusted.close[-1] != bars.close[-1]:
        print(f"adjusted, as the trainers see it: {prices.adjusted.close[-1]:.12g}")
    columns = ", ".join(f"{field} = {name!r}" for field, name in prices.columns.items())
    for note in (f"Read {prices.name}: {columns}.", *prices.notes):
        print(f"note: {note}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main(tyro.cli(Config, description=__doc__))
    except FileError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
