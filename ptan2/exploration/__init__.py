"""Rewards for reaching what is new, for envs whose own rewards are too rare to stumble on.

    env ─ step ─ Curiosity(Counts, RND or ICM) ─ n-step window or rollout ─ any learner

Give a `Curiosity` to a source as its `shaper`, the function that reshapes each step's reward.
The agent and its loss then need no change.
"""

from ptan2.exploration._choose import curiosity_for
from ptan2.exploration._counts import Counts, Grid, SimHash
from ptan2.exploration._curiosity import Curiosity, Novelty
from ptan2.exploration._models import ICM, RND
from ptan2.exploration._surprise import Surprise

__all__ = [
    "ICM",
    "RND",
    "Counts",
    "Curiosity",
    "Grid",
    "SimHash",
    "Surprise",
    "curiosity_for",
]
