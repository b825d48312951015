"""--pixels patches: an encoder that knows the background of a run's screens."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch
from gymnasium import spaces

from ptan2 import nets
from ptan2._util._gym_types import Space
from ptan2.devices import fast_dtype
from ptan2.errors import InputError
from ptan2.run._config import GymConfig
from ptan2.run._fine_tuning import start_background
from ptan2.run._options import PixelOptions
from ptan2.run._origin import conventions_of

BLOCK_CHANNELS = 64


def new_patch_encoder(
    config: GymConfig,
    space: Space,
    sample_states: Callable[[], Sequence[np.ndarray]],
    block_channels: int,
    device: torch.device,
) -> nets.PatchEncoder:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) != 3:
        raise InputError(f"--pixels patches needs uint8 images, which {config.env} lacks.")
    by_bounds = conventions_of(config).inputs == "bounds"
    if by_bounds and (space.low.min(), space.high.max()) != (0, 255):
        raise InputError(f"--pixels patches needs pixels from 0 to 255, not {space}.")
    options = cast(PixelOptions, config)
    # On a CPU most patches are skipped, which leaves too little arithmetic to gain on.
    pays = device.type != "cpu" and fast_dtype(device) is torch.bfloat16
    bfloat16 = pays if options.precision == "auto" else options.precision == "bfloat16"
    encoder = nets.PatchEncoder(
        space.shape, channels=(32, block_channels), still=options.still, bfloat16=bfloat16
    )
    encoder.fit_background(np.stack(sample_states()))
    if config.init_from and not config.play:
        background = start_background(Path(config.init_from), config.env, config.resume)
        if background is not None and background.shape == encoder.background.shape:
            encoder.background.copy_(background)
    return encoder
