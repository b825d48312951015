"""Making and wrapping environments."""

from ptan2.envs._atari import wrap_atari
from ptan2.envs._atari_vector import AtariGames
from ptan2.envs._bit_flipping import BitFlipping
from ptan2.envs._info_log import InfoLog
from ptan2.envs._make import atari_options, is_atari, make, make_game, make_many
from ptan2.envs._scores import LIFE_LOST, RAW_REWARD, SENT_ACTION, SHAPED_REWARD, score_of
from ptan2.envs._snapshot import changed_settings, restore, skip_first_checks, snapshot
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
    "SHAPED_REWARD",
    "AtariGames",
    "BitFlipping",
    "BufferWrapper",
    "ClipActions",
    "MapObservations",
    "ignore_terminations",
    "is_atari",
    "make",
    "make_game",
    "make_many",
    "restore",
    "snapshot",
]
