"""The settings and presets of the DQN family."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

from ptan2.run._config import Presets
from ptan2.run._presets import DQN_PRESETS
from ptan2.run._ranges import Count
from ptan2.run._replay import ReplayConfig, ReplayRun


@dataclass(kw_only=True)
class DQNConfig(ReplayConfig):
    target_period: Count = 200
    """Updates between copies to the target net."""

    presets: ClassVar[Presets] = DQN_PRESETS


Config = TypeVar("Config", bound=DQNConfig)


class DQNRun(ReplayRun[Config]):
    """A `ReplayRun` on an env with discrete actions."""

    def __init__(self, config: Config, script: str = "python") -> None:
        super().__init__(config, script)
        self._require_discrete("DQN")
