"""An env that has spaces and nothing else."""

from typing import Any, NoReturn

from ptan2._util._gym_types import Env, Space
from ptan2.errors import InputError


class StandIn(Env):
    """For code that needs only an env's spaces. An attempt to play it fails with `refusal`."""

    def __init__(self, observation_space: Space, action_space: Space, refusal: str) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._refusal = refusal

    def reset(self, *, seed: int | None = None, options: Any = None) -> NoReturn:
        raise InputError(self._refusal)

    def step(self, action: object) -> NoReturn:
        raise InputError(self._refusal)
