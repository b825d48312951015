"""Making and wrapping environments."""

from ptan2.envs._atari import wrap_atari
from ptan2.envs._atari_vector import AtariGames
from ptan2.envs._make import is_atari, make, make_many
from ptan2.envs._wrappers import (
    BufferWrapper,
    ClipActions,
    ClipReward,
    ImageToPyTorch,
    MapObservations,
    ZeroBasedActions,
    ignore_terminations,
)

__all__ = [
    "AtariGames",
    "BufferWrapper",
    "ClipActions",
    "ClipReward",
    "ImageToPyTorch",
    "MapObservations",
    "ZeroBasedActions",
    "ignore_terminations",
    "is_atari",
    "make",
    "make_many",
    "wrap_atari",
]
