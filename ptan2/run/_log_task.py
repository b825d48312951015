"""`LogTask`: learning from logs, where there is no env at all."""

from pathlib import Path
from typing import Any

import torch

from ptan2 import offline
from ptan2._util._gym_types import Env, Space
from ptan2.envs._stand_in import StandIn
from ptan2.errors import InputError
from ptan2.offline._spaces import spaces_of
from ptan2.run._env_task import Config
from ptan2.run._envs import env_changes
from ptan2.run._gym_task import GymTask
from ptan2.run._options import columns_of

_NO_ENV = "This run has only logs, and no env to play. ptan2 eval --env scores its policy on one."


class LogTask(GymTask[Config]):
    """Its spaces are those that the dataset states, or else those that its steps suggest."""

    def __init__(self, config: Config, device: torch.device) -> None:
        settings: Any = config
        if config.play or config.eval_episodes or not settings.dataset or env_changes(config):
            raise InputError(_NO_ENV)
        logs = offline.load(settings.dataset, columns=columns_of(config))
        self._spaces: tuple[Any, Any] = logs.observation_space, logs.action_space
        if logs.action_space is None:
            self._spaces = spaces_of(logs, settings.acts_continuously)
        super().__init__(config, device)
        self.remarks.append(f"With no env, the actions are taken to be {self._spaces[1]}.")

    def make_env(self, render_mode: str | None = None) -> Env:
        return StandIn(*self._spaces, _NO_ENV)

    def _logged_actions(self, path: Path) -> Space:
        return self._facts.own_actions
