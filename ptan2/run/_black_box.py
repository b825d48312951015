"""The settings and presets of searches that learn from whole episodes' scores."""

from dataclasses import dataclass
from typing import ClassVar

from ptan2.run._config import Presets
from ptan2.run._nets import NetConfig
from ptan2.run._presets import BLACK_BOX_PRESETS
from ptan2.run._ranges import Count, Positive


@dataclass(kw_only=True)
class BlackBoxConfig(NetConfig):
    steps: Count = 1_000_000
    """The budget in env steps, over all envs."""
    hidden: tuple[int, ...] = (32,)
    """The sizes of the fully connected layers."""
    tanh: bool = True
    """Use tanh in the layers, not ReLU."""
    trial_steps: Count = 500
    """Cut a candidate's episode here."""
    sigma: Positive = 0.1
    """The spread of the noise that is added to the weights."""

    presets: ClassVar[Presets] = BLACK_BOX_PRESETS
