"""Settings by env, which a script names as `presets` in its config.

A script's own defaults are the learning settings for its default env. A preset holds those for
other envs, and for every env its budget and pass mark. A script takes the
settings that it has fields for, and a run prints what its preset changed.
"""

from ptan2.presets._book import BOOK_PONG, BOOK_PONG_DQN, book_preset
from ptan2.presets._by_env import (
    ATARI_DQN_PRESETS,
    BLACK_BOX_PRESETS,
    BONUS_PRESETS,
    BTR_PRESETS,
    CONTROL_PRESETS,
    DQN_PRESETS,
    DQN_RECIPE_PRESETS,
    EVALUATION_PRESETS,
    OFFLINE_PRESETS,
    ON_POLICY_PRESETS,
    Presets,
)

__all__ = [
    "ATARI_DQN_PRESETS",
    "BLACK_BOX_PRESETS",
    "BONUS_PRESETS",
    "BOOK_PONG",
    "BOOK_PONG_DQN",
    "BTR_PRESETS",
    "CONTROL_PRESETS",
    "DQN_PRESETS",
    "DQN_RECIPE_PRESETS",
    "EVALUATION_PRESETS",
    "OFFLINE_PRESETS",
    "ON_POLICY_PRESETS",
    "Presets",
    "book_preset",
]
