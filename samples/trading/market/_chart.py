"""One frame of a video. Pillow draws it, as matplotlib would take minutes over a whole one."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from market.bars import Bars

_WIDTH, _HEIGHT, _TOP, _STEP = 480, 240, 24, 4


def draw(bars: Bars, positions: Sequence[int], equity: float) -> np.ndarray:
    """The latest closes, on green where the asset was held. Both sequences end now."""
    bars = bars[-_WIDTH // _STEP :]
    image = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    pen = ImageDraw.Draw(image)
    xs = (_WIDTH - _STEP * np.arange(len(bars), 0, -1)).tolist()
    for x, held in zip(reversed(xs), reversed(positions), strict=False):
        if held:
            pen.rectangle((x - _STEP, _TOP, x, _HEIGHT), fill="#cdeccd")
    heights = (bars.close - bars.close.min()) / (np.ptp(bars.close) or 1)
    ys = (_HEIGHT - 8 - heights * (_HEIGHT - _TOP - 16)).tolist()
    pen.line(list(zip(xs, ys, strict=True)), fill="black", width=2)
    pen.text((8, 6), f"{bars.when(-1)}   close {bars.close[-1]:.5g}   equity {equity:.3f}", "black")
    return np.array(image)
