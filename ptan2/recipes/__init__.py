"""The algorithms of `ptan2 train` and `ptan2.train`, each in one file that is made of public parts.

The files are `dqn`, `btr`, `pqn`, `ppo`, `sac`, `td3` and `bc`. Each has a dataclass `Config`,
whose fields are its flags, and a function `main(run)`.
`ptan2 copy NAME FILE` gives you one to edit.
"""

from ptan2.recipes._agents import agents_for, recipe_for
from ptan2.recipes._dqn_rules import DQNFeatures, check_dqn_outputs, check_dqn_settings
from ptan2.recipes._train import train, train_from_flags

__all__ = [
    "DQNFeatures",
    "check_dqn_outputs",
    "check_dqn_settings",
    "train",
]
