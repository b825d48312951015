"""Learning from recorded play: datasets, the batches drawn from them, and CQL's parts.

    play ─ save ─ (a Minari folder)
                  load ─ Dataset ─ n-step window ─ buffer ─ Batches

docs/offline.md describes the formats.
"""

from ptan2.offline._batches import Batches
from ptan2.offline._conservative import PenaltyWeight, propose_actions, value_each
from ptan2.offline._dataset import Dataset
from ptan2.offline._demonstrations import Demonstrations, GuidedStream
from ptan2.offline._episode import Episode
from ptan2.offline._imitation import action_distance, critic_slope, imitation_loss, leeway_weight
from ptan2.offline._load import load, locate
from ptan2.offline._minari import save
from ptan2.offline._play import play
from ptan2.offline._teachers import NoisyAgent, teacher_for

__all__ = [
    "Batches",
    "Dataset",
    "Demonstrations",
    "Episode",
    "GuidedStream",
    "NoisyAgent",
    "PenaltyWeight",
    "action_distance",
    "critic_slope",
    "imitation_loss",
    "leeway_weight",
    "load",
    "play",
    "propose_actions",
    "save",
    "teacher_for",
    "value_each",
]
