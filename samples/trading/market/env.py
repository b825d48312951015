"""An env in which all of one's money is either in cash or in one asset."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.lib.stride_tricks import sliding_window_view

from market import _chart
from market.bars import Bars
from ptan2.errors import InputError

__all__ = ["CASH", "INVESTED", "TradingEnv"]

CASH, INVESTED = 0, 1
_VOLUME, _POSITION = 4, 5
_LIMIT = 10.0


class TradingEnv(gym.Env[np.ndarray, int]):
    """The agent sees a bar close, and names the position that it wants from the next open on.

        bar t closes ── action ── bar t+1 opens ── the order is filled ── bar t+1 closes
                     └──── the old position ────┘└────────── the new position ─────────┘

    A reward is 100 times the log of the growth in equity, which is about a percentage and adds up
    over steps. An episode starts in cash. One that plays all the bars sells at the last close.

    An observation is [6, window], oldest bar first. Its rows are the gap from the last close to
    the open; the body, from open to close; the wicks above and below it; log₂ of the volume over
    the window's median; and the position. Prices are in the rewards' units. All is clipped to ±10.

    Args:
        bars: The first `window + 1` are only history. Trading starts with the next.
        commission: The percentage of equity that each purchase or sale costs.
        length: Play this many bars from a random start. By default, play them all.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 25}  # noqa: RUF012

    def __init__(
        self,
        bars: Bars,
        window: int = 8,
        commission: float = 0.1,
        length: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        playable = len(bars) - window - 1
        if window < 1 or playable < 1:
            raise InputError(f"A window of {window} does not fit {len(bars)} bars.")
        if not 0 <= commission < 100:
            raise InputError(f"The commission must be from 0 to under 100%, not {commission}.")
        if length is not None and length < 1:
            raise InputError(f"An episode must be at least 1 bar long, not {length}.")
        self.bars, self.window, self.render_mode = bars, window, render_mode
        self.length = min(length or playable, playable)
        # A shorter one is only cut off, and the value that it bootstraps from includes the sale.
        self._sells = length is None
        self._fee = 100 * float(np.log1p(-commission / 100))
        self._gaps = _percent(bars.open, np.append(bars.open[0], bars.close[:-1]))
        self._bodies = _percent(bars.close, bars.open)
        # Nothing here is scaled by a mean over all bars, as that would see ahead.
        above = _percent(bars.high, np.maximum(bars.open, bars.close))
        below = _percent(bars.low, np.minimum(bars.open, bars.close))
        volume = np.log2(np.maximum(bars.volume, 1e-12))
        rows = [self._gaps, self._bodies, above, below, volume, np.zeros(len(bars))]
        self._features = np.array(rows, np.float32)
        self._usual_volume = np.median(sliding_window_view(self._features[_VOLUME], window), 1)
        self.observation_space = spaces.Box(-_LIMIT, _LIMIT, (len(self._features), window))
        self.action_space = spaces.Discrete(2)  # type: ignore[assignment]
        self._begin(window)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._begin(int(self.np_random.integers(self.window, len(self.bars) - self.length)))
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if action not in (CASH, INVESTED):
            raise InputError(f"An action is 0 for cash or 1 for invested, not {action!r}.")
        if len(self._positions) > self.length:
            raise gym.error.ResetNeeded("The episode is over. Call reset().")
        old, new, bar = self._positions[-1], int(action), self._start + len(self._positions)
        over = len(self._positions) == self.length
        trades = abs(new - old) + (new if over and self._sells else 0)
        reward = float(old * self._gaps[bar] + trades * self._fee + new * self._bodies[bar])
        self._positions.append(new)
        self._profit += reward
        # The market goes on without us, so the end is a time limit and not a terminal state.
        return self._observe(), reward, False, over, {"trades": trades}

    def render(self) -> Any:
        seen = self.bars[: self._start + len(self._positions)]
        return _chart.draw(seen, self._positions, float(np.exp(self._profit / 100)))

    def state_dict(self) -> dict[str, Any]:
        return {"start": self._start, "positions": list(self._positions), "profit": self._profit}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start, self._profit = state["start"], state["profit"]
        self._positions = list(state["positions"])

    def _begin(self, start: int) -> None:
        self._start, self._positions, self._profit = start, [CASH], 0.0

    def _observe(self) -> np.ndarray:
        stop = self._start + len(self._positions)
        observation = self._features[:, stop - self.window : stop].copy()
        observation[_VOLUME] -= self._usual_volume[stop - self.window]
        observation[_POSITION] = self._positions[-1]
        return observation.clip(-_LIMIT, _LIMIT)


def _percent(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    change: np.ndarray = 100 * np.log(after / before)
    return change
