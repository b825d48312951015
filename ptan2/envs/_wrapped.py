"""What an env's wrappers mean for a policy that is saved without them."""

import warnings
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorWrapper
from numpy.typing import ArrayLike

from ptan2._data._protocols import State
from ptan2._util._gym_types import ActionWrapper, Env, Space


def own_action_space(env: Env) -> Space:
    """The action space that an env from `envs.make` had before that numbered it from 0."""
    while isinstance(env, gym.Wrapper) and type(env).__module__.startswith("ptan2.envs."):
        env = env.env
    return env.action_space


def numbered_from(env: Env, start: int | np.integer | np.ndarray) -> Env:
    """`env` with its discrete actions numbered from `start`. Any other env is left as it is."""
    old = env.action_space
    if not isinstance(old, spaces.Discrete | spaces.MultiDiscrete) or np.all(old.start == start):
        return env
    return _Renumbered(env, old, start)


class _Renumbered(ActionWrapper):
    def __init__(
        self,
        env: Env,
        old: spaces.Discrete | spaces.MultiDiscrete,
        start: int | np.integer | np.ndarray,
    ) -> None:
        super().__init__(env)
        self._old_start, self._new_start = old.start, start
        if isinstance(old, spaces.Discrete):
            self.action_space = spaces.Discrete(int(old.n), start=int(start))
        else:
            starts = np.broadcast_to(start, old.shape)
            self.action_space = spaces.MultiDiscrete(old.nvec, old.dtype, start=starts)

    def action(self, action: ArrayLike) -> np.ndarray:
        moved: np.ndarray = np.asarray(action) - self._new_start + self._old_start
        return moved.astype(self._old_start.dtype)

    def state_dict(self) -> State:
        """It has no state. Saying so lets a checkpoint hold that of the env inside."""
        return {}

    def load_state_dict(self, state: State) -> None:
        pass


def warn_of_statistics(env: object) -> None:
    """Warn if a wrapper of `env` scales observations by statistics that it gathers as it goes."""
    for wrapper in _wrappers_of(env):
        if "obs_rms" in vars(wrapper) and getattr(wrapper, "update_running_mean", True):
            warnings.warn(
                f"The env's {type(wrapper).__name__} wrapper keeps running statistics, which are "
                "not saved with the policy. On a new copy of the env, the policy gets other inputs "
                "than in training, and may score far less. Remove the wrapper, and use "
                "--normalize-states or a nets.Normalizer layer, which is saved with the net.",
                stacklevel=1,
            )


def _wrappers_of(env: object) -> Iterator[object]:
    while isinstance(env, gym.Wrapper | VectorWrapper):
        yield env
        env = env.env
