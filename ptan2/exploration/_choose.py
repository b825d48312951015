"""Choosing a measure of novelty that fits an env."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from gymnasium import spaces
from torch import nn

from ptan2 import masks, nets
from ptan2._data._random import separate_globals
from ptan2._util import _nest
from ptan2._util._gym_types import Observation
from ptan2.devices import Device, pick_device, to_tensors
from ptan2.errors import InputError
from ptan2.exploration._counts import Counts, Grid, SimHash
from ptan2.exploration._curiosity import Curiosity, Novelty
from ptan2.exploration._models import ICM, RND
from ptan2.exploration._surprise import Surprise
from ptan2.replay import FrameStorage

# Past this many dimensions, nearly every state would have a grid's cell to itself.
_GRID_LIMIT = 4


def curiosity_for(
    bonus: Literal["none", "counts", "rnd", "icm"],
    observation_space: spaces.Space[object],
    action_space: spaces.Space[object],
    make_encoder: Callable[[], nn.Module],
    sample_states: Callable[[], Sequence[Observation]],
    *,
    scale: float = 1.0,
    learn_from: Literal["task", "both", "curiosity"] = "both",
    bins: int = 20,
    bits: int = 32,
    lr: float = 1e-3,
    every: int = 32,
    stacked_frames: bool = False,
    masked: bool = False,
    relative: bool = False,
    device: Device = "cpu",
    seed: int = 0,
) -> Curiosity | None:
    """A `Curiosity` to give a source as its `shaper`, or None if `bonus` is "none".

    Counts are kept by state if states are discrete, in a `Grid` of `bins` if they are a few bounded
    numbers, and otherwise by a `SimHash` of `bits`. RND and ICM learn at `lr`, every `every` steps.
    It draws from `seed` alone, so adding a bonus changes none of the agent's random numbers.

    Args:
        make_encoder: Makes a new encoder of observations, as `nets.encoder_for` does.
        sample_states: Gives typical observations. A hash calls it, and so does an encoder that
            standardises its inputs, whose statistics then stay as they are.
        stacked_frames: Observations are stacks of Atari frames, so each frame is kept only once.
        masked: Observations are those of `masks.ActionMasks`. Novelty ignores their masks, and
            `make_encoder` is for the `masks.inner_space`.
        relative: As for `Curiosity`.
    """
    if bonus == "none":
        if learn_from == "curiosity":
            raise InputError(
                "--learn-from curiosity needs a --bonus, or there is no reward at all."
            )
        return None
    if bonus not in ("counts", "rnd", "icm"):
        raise InputError(f"bonus must be none, counts, rnd or icm, not {bonus!r}.")
    space = masks.inner_space(observation_space) if masked else observation_space
    device = pick_device(device)

    @functools.cache
    def examples() -> Observation:
        states = _nest.stack(sample_states())
        return states["observation"] if masked else states

    def new_encoder() -> nn.Module:
        encoder = make_encoder()
        if normalizers := [one for one in encoder.modules() if isinstance(one, nets.Normalizer)]:
            nets.track_inputs(encoder, to_tensors(examples(), "cpu"))
        for normalizer in normalizers:  # What has never moved is the newest thing when it does.
            normalizer.scale.masked_fill_(normalizer.scale == 0, 1.0)
        return encoder

    novelty: Novelty
    with separate_globals(seed):
        if bonus != "counts":
            model = _rnd(new_encoder) if bonus == "rnd" else ICM(new_encoder(), action_space)
            storage = FrameStorage() if stacked_frames else None
            novelty = Surprise(model, lr=lr, every=every, storage=storage, device=device, seed=seed)
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            novelty = Counts()
        elif isinstance(space, spaces.Box) and space.is_bounded() and space.low.size <= _GRID_LIMIT:
            novelty = Counts(Grid(space, bins))
        else:
            novelty = Counts(SimHash(new_encoder(), examples(), bits).to(device))
    return Curiosity(novelty, scale, learn_from, masked=masked, relative=relative)


def _rnd(make_encoder: Callable[[], nn.Module]) -> RND:
    predictor, target = make_encoder(), make_encoder()
    for layer in target.modules():  # Patch encoders all start as copies of one.
        if reset := getattr(layer, "reset_parameters", None):
            reset()
    return RND(predictor, target)
