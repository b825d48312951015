"""What scripts that fill in a table share."""

from dataclasses import dataclass
from typing import TypeVar

from gymnasium import spaces

from ptan2.errors import InputError
from ptan2.run._config import RunConfig
from ptan2.run._ranges import Fraction
from ptan2.run._run import Run


@dataclass(kw_only=True)
class TableConfig(RunConfig):
    env: str = "FrozenLake-v1"
    """A Gymnasium id or module:Id, with discrete observations and actions."""
    device: str = "cpu"
    """cpu, cuda, cuda:N or mps. A table gains nothing from a GPU."""
    gamma: Fraction = 0.99
    """The discount per step."""
    epsilon: Fraction = 0.5
    """The share of random actions."""


Config = TypeVar("Config", bound=TableConfig)


class TableRun(Run[Config]):
    """A `Run` on an env with `state_count` states and `action_count` actions."""

    def __init__(self, config: Config, script: str = "python") -> None:
        super().__init__(config, script)
        self._require_discrete("A table")
        space = self.observation_space
        if not isinstance(space, spaces.Discrete) or space.start != 0:
            raise InputError(
                f"A table needs states that are numbered from 0, but {config.env} has "
                f"{type(space).__name__} observations."
            )
        self.state_count = int(space.n)
