"""The settings of the prices, the env and the evaluation. Each script adds its own."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

import tyro

from market.options import FileOptions
from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import Count, GymConfig, NetOptions, ReplayOptions

__all__ = ["PLANTED", "PRICES", "RANDOM_WALK", "TradingConfig"]

PRICES, PLANTED, RANDOM_WALK = "Prices-v0", "Planted-v0", "RandomWalk-v0"

_SYNTHETIC = dict(validation=0.1, test=0.1, eval_episodes=20, eval_every=25_000)


@dataclass
class TradingConfig(FileOptions, NetOptions, ReplayOptions, GymConfig):
    env: str = PRICES
    """Prices-v0 for real prices, Planted-v0 for a signal in noise, RandomWalk-v0 for noise."""
    prices: str | None = None
    """Your own file of prices. By default, the packaged daily ones of --ticker, or of AAPL."""
    digest: tyro.conf.Suppress[str | None] = None
    """A hash of the bars. The run fills it in, so that it can tell if the prices change."""
    window: int = 8
    """The bars that the agent sees."""
    commission: float = 0.1
    """The percentage that each purchase or sale costs."""
    episode_bars: int = 250
    """The length of a training episode."""
    validation: float = 0.2
    """The share of the bars, after the training ones, that picks the best policy."""
    test: float = 0.2
    """The share at the end, on which that policy is reported."""
    eval_episodes: Count = 1
    """The validation bars, and the test bars, are each split into this many episodes."""
    eval_max_steps: Count | None = None
    """With --video, stop filming after this many bars."""
    pass_mark: float | None = None
    """The score that counts as solved: a share of the oracle's profit if there is one."""

    presets: ClassVar = Presets(
        {PLANTED: dict(_SYNTHETIC, pass_mark=0.7, pass_margin=0.1), RANDOM_WALK: _SYNTHETIC}
    )
    unused: ClassVar[str] = "clip_reward env_kwargs wrapper info_keys pixels still precision store"
    # They only say how to read the file, and the digest refuses any other bars.
    adjustable: ClassVar[str] = "encoding separator"

    def __post_init__(self) -> None:
        if self.prices:  # So that --resume finds it from any folder.
            self.prices = str(Path(self.prices).expanduser().absolute())

    def check(self) -> None:
        super().check()
        if self.env not in (PRICES, PLANTED, RANDOM_WALK):
            raise InputError(
                f"--env must be {PRICES}, {PLANTED} or {RANDOM_WALK}, not {self.env!r}. "
                "A file goes with --prices."
            )
        for name in ("prices", *(field.name for field in fields(FileOptions))):
            if self.env != PRICES and getattr(self, name) is not None:
                raise InputError(f"{self.env} has no use for --{name.replace('_', '-')}.")
        if self.prices == "":
            raise InputError("--prices needs a file's name.")
        if min(self.window, self.episode_bars) < 1:
            raise InputError("--window and --episode-bars must be at least 1.")
        if not 0 <= self.commission < 100:
            raise InputError(f"--commission must be from 0 to under 100, not {self.commission}.")
        if min(self.validation, self.test) <= 0 or self.validation + self.test >= 1:
            raise InputError("--validation and --test must be above 0, and under 1 together.")
