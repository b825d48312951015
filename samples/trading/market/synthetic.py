"""Made-up prices, for which the most that can be earned is known."""

import numpy as np

from market.bars import Bars

__all__ = ["generate", "oracle"]

_EVENT_CHANCE = 0.1
_EVENT_VOLUME = 4
_EVENT_BARS = 5
_NOISE = 0.01
_GAP_NOISE = 0.002


def generate(count: int, drift: float, seed: int) -> tuple[Bars, np.ndarray]:
    """Hourly bars with a planted signal, and the log return that it adds to each.

    One bar in ten is an event, with four times the usual volume. The next five bars each move by
    `drift` the way that the event's own bar did, on top of a noise of 1%. A new event takes over
    from the last. With a drift of 0 events mean nothing, and the log price is a random walk.
    """
    rng = np.random.default_rng(seed)
    events = rng.random(count) < _EVENT_CHANCE
    noise, drifts = rng.normal(0, _NOISE, count), np.zeros(count)
    for bar in np.flatnonzero(events):
        drifts[bar + 1 : bar + 1 + _EVENT_BARS] = drift * np.sign(noise[bar] + drifts[bar])
    bodies = noise + drifts
    close = 100 * np.exp(np.cumsum(rng.normal(0, _GAP_NOISE, count) + bodies))
    open = close / np.exp(bodies)
    above, below = np.exp(np.abs(rng.normal(0, _NOISE / 3, (2, count))))
    high, low = np.maximum(open, close) * above, np.minimum(open, close) / below
    volume = 1000 * rng.lognormal(0, 0.2, count) * np.where(events, _EVENT_VOLUME, 1)
    time = np.datetime64("2000-01-01", "ms") + np.arange(count) * np.timedelta64(1, "h")
    return Bars(time, open, high, low, close, volume), drifts


def oracle(drifts: np.ndarray) -> np.ndarray:
    """The position in each bar of a trader who knows the drift, but not the noise.

    It is in for every rise and out for every fall. Between them it stays as it is, since a
    trade would only cost commission.
    """
    latest = np.maximum.accumulate(np.where(drifts != 0, np.arange(len(drifts)), 0))
    positions: np.ndarray = (drifts[latest] > 0).astype(int)
    return positions
