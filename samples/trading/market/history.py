"""One asset's bars, cut by date into a part to learn from, one to choose by and one to report."""

from itertools import pairwise
from typing import Literal

import numpy as np

from market import packaged, synthetic
from market.bars import Bars
from market.config import PLANTED, PRICES, TradingConfig
from market.env import TradingEnv
from market.options import FileError
from market.reader import read_prices
from ptan2.errors import InputError

__all__ = ["History", "Part"]

Part = Literal["training", "validation", "test"]

_SYNTHETIC_BARS = 200_000
_DRIFT = 0.005


class History:
    """The bars that a config asks for, and envs on each part of them.

    Attributes:
        rows: The bars that each part trades in. It may look back at earlier ones, never ahead.
        oracle: The best position in each bar, if a signal was planted.
        notes: What the reader skipped or assumed.
    """

    def __init__(self, config: TradingConfig) -> None:
        self._config = config
        self.oracle: np.ndarray | None = None
        self.notes: list[str] = []
        self.name = config.env
        self.bars = self._read() if config.env == PRICES else self._generate()
        count, first = len(self.bars), config.window + 1
        test = count - round(config.test * count)
        validation = test - round(config.validation * count)
        self.rows: dict[Part, range] = {
            "training": range(first, validation),
            "validation": range(validation, test),
            "test": range(test, count),
        }
        for part, rows in self.rows.items():
            needed = 1 if part == "training" else config.eval_episodes
            if len(rows) < needed:
                raise InputError(
                    f"{self.name} has {count} bars, which leaves {len(rows)} for {part}. Bring "
                    "more, or change --window, --validation, --test or --eval-episodes."
                )

    def training_env(self, render_mode: str | None = None) -> TradingEnv:
        return self.env(self.rows["training"], self._config.episode_bars, render_mode)

    def stretches(self, part: Part) -> list[range]:
        """A part as --eval-episodes episodes, end to end."""
        rows, count = self.rows[part], self._config.eval_episodes
        cuts = [rows.start + len(rows) * i // count for i in range(count + 1)]
        return [range(start, stop) for start, stop in pairwise(cuts)]

    def env(
        self, rows: range, length: int | None = None, render_mode: str | None = None
    ) -> TradingEnv:
        """It is given no bar after `rows`."""
        config = self._config
        bars = self.bars[rows.start - config.window - 1 : rows.stop]
        return TradingEnv(bars, config.window, config.commission, length, render_mode)

    def _read(self) -> Bars:
        config = self._config
        try:
            prices = read_prices(config.prices, config) if config.prices else packaged.read(config)
        except FileError as error:
            raise InputError(str(error)) from error
        self.name, self.notes = prices.name, prices.notes
        return prices.adjusted

    def _generate(self) -> Bars:
        planted = self._config.env == PLANTED
        bars, drifts = synthetic.generate(_SYNTHETIC_BARS, _DRIFT * planted, self._config.seed)
        self.oracle = synthetic.oracle(drifts) if planted else None
        return bars
