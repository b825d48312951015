"""From envs and an agent to records: a stepper, an n-step window per env, and a source."""

from ptan2.collect._on_policy import EpisodeSource, RolloutSource
from ptan2.collect._player import Shaper
from ptan2.collect._rollouts import ExperienceSourceRollouts
from ptan2.collect._sequences import SequenceSource
from ptan2.collect._sources import (
    ExperienceSource,
    ExperienceSourceFirstLast,
    VectorExperienceSourceFirstLast,
)
from ptan2.collect._teams import MultiAgentSource

__all__ = [
    "EpisodeSource",
    "ExperienceSource",
    "ExperienceSourceFirstLast",
    "ExperienceSourceRollouts",
    "MultiAgentSource",
    "RolloutSource",
    "SequenceSource",
    "Shaper",
    "VectorExperienceSourceFirstLast",
]
