"""Sources, which let an agent play envs and yield what happened as records.

A source is made of three parts, which you can also use to write your own. A `Stepper` steps the
envs and returns a `Step` for each. A `Player` asks the agent for the actions and keeps the scores.
A `Window` for each env groups its steps for n-step returns.
"""

from ptan2.collect._first_last import ExperienceSourceFirstLast, VectorExperienceSourceFirstLast
from ptan2.collect._on_policy import EpisodeSource, RolloutSource
from ptan2.collect._player import EpisodeLog, Player, Shaper
from ptan2.collect._rollouts import ExperienceSourceRollouts
from ptan2.collect._sequence_batches import sequence_minibatches
from ptan2.collect._sequences import SequenceSource
from ptan2.collect._sources import ExperienceSource
from ptan2.collect._step import Step
from ptan2.collect._steppers import Stepper
from ptan2.collect._teams import MultiAgentSource
from ptan2.collect._window import Window, first_last, with_one_step

__all__ = [
    "EpisodeSource",
    "ExperienceSource",
    "ExperienceSourceFirstLast",
    "ExperienceSourceRollouts",
    "MultiAgentSource",
    "Player",
    "RolloutSource",
    "SequenceSource",
    "Shaper",
    "Step",
    "Stepper",
    "VectorExperienceSourceFirstLast",
    "Window",
    "first_last",
    "sequence_minibatches",
]
