"""What is known of a table before its rows are read."""

from dataclasses import dataclass

from market._dates import is_date
from market._numbers import is_number
from market._text import Row, listing
from market.options import FileError

COLUMNS_FLAG = "Say what each column holds, as in --columns date,open,high,low,close,-,volume."


@dataclass
class Layout:
    separator: str
    columns: dict[str, int]
    """Where each field is."""
    width: int
    header: Row | None = None
    heading: tuple[int, ...] = ()
    """The lines that the header takes up."""
    ticker: str | None = None
    """The asset, if the header names it."""
    quoted: bool = False
    """Some cell is like "1.234" or "1,234", with its quotes."""
    assumed: bool = False
    """Nothing but custom says that the columns are in this order."""


def could_be_a_bar(row: Row) -> bool:
    dated = next((i for i, cell in enumerate(row.cells) if is_date(cell)), None)
    return dated is not None and any(map(is_number, row.cells[dated + 1 :]))


def pick_ticker(tickers: list[str], wanted: str | None) -> str:
    """Case does not count, and AAPL finds AAPL.US."""
    known = list({ticker.upper(): ticker for ticker in tickers}.values())
    if wanted is None:
        if len(known) > 1:
            raise FileError(f"It has several tickers: {listing(known)}. Pick one with --ticker.")
        return known[0]
    found = [ticker for ticker in known if ticker.upper() == wanted.upper()]
    found = found or [ticker for ticker in known if ticker.upper().startswith(f"{wanted.upper()}.")]
    if len(found) != 1:
        raise FileError(f"--ticker {wanted} is not one of its tickers: {listing(known)}.")
    return found[0]
