"""What an env's wrappers mean for a policy, and for its score."""

import contextlib
import warnings
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorWrapper
from numpy.typing import ArrayLike

from ptan2._data._protocols import State
from ptan2._util._gym_types import ActionWrapper, Env, Space

# `envs.make` adds these, which leave the task as it was.
_ONLY_THE_INTERFACE = ("ActionMasks", "ClipActions", "ZeroBasedActions")


def own_action_space(env: Env) -> Space:
    """The action space that an env from `envs.make` had before that numbered it from 0."""
    while isinstance(env, gym.Wrapper) and type(env).__module__.startswith("ptan2.envs."):
        env = env.env
    return env.action_space


def set_attribute(env: Env, name: str, value: object) -> None:
    """In the layer that has it. A new one goes to the env itself."""
    (env if env.has_wrapper_attr(name) else env.unwrapped).set_wrapper_attr(name, value)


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


def running_statistics(env: object) -> str | None:
    """What is wrong with `env`, if a wrapper scales by statistics that it gathers as it goes."""
    for layer in layers_of(env):
        gathers = not {"obs_rms", "return_rms"}.isdisjoint(getattr(layer, "__dict__", ()))
        if gathers and getattr(layer, "update_running_mean", True):
            return (
                f"The env's {type(layer).__name__} wrapper keeps running statistics, which no "
                "policy can take along, so each new copy of the env would be another task. Remove "
                "the wrapper: ptan2's agents standardise observations and rewards themselves."
            )
    return None


def warn_of_statistics(env: object) -> None:
    """For a policy that has been trained under such a wrapper already."""
    if fault := running_statistics(env):
        warnings.warn(fault, stacklevel=1)


def time_limit_of(env: object) -> int | None:
    """The lowest among its `TimeLimit` wrappers."""
    layers = (layer for layer in layers_of(env) if isinstance(layer, gym.wrappers.TimeLimit))
    return min((layer._max_episode_steps for layer in layers), default=None)


def registered_threshold(env: Env) -> float | None:
    """The `reward_threshold` of its id, unless arguments or wrappers have made it another env."""
    while isinstance(env, gym.Wrapper) and type(env).__name__ in _ONLY_THE_INTERFACE:
        env = env.env
    spec: EnvSpec | None = getattr(env, "spec", None)
    registered = None if spec is None else gym.registry.get(spec.id)
    if spec is None or registered is None or _task_of(spec) != _task_of(registered):
        return None
    return spec.reward_threshold


def differs_from_its_id(env: Env) -> bool:
    """Whether a constant of a new env, such as its gravity, was changed after `gymnasium.make`."""
    with contextlib.closing(gym.make(env.unwrapped.spec.id)) as usual:  # type: ignore[union-attr]
        now, constants = vars(env.unwrapped), vars(usual.unwrapped).items()
        return any(now.get(name) != value for name, value in constants if type(value) is float)


def _task_of(spec: EnvSpec) -> str:
    arguments = sorted(item for item in spec.kwargs.items() if item[0] != "render_mode")
    wrappers = [wrapper.name for wrapper in spec.additional_wrappers]
    return repr((arguments, spec.max_episode_steps, wrappers))


def layers_of(env: object) -> Iterator[object]:
    """Its wrappers from the outside in, and then the env itself."""
    while isinstance(env, gym.Wrapper | VectorWrapper):
        yield env
        env = env.env
    yield env
