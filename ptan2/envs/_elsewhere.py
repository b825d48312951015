"""What the library knows of an env that lives in another process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import gymnasium as gym

from ptan2._data._random import GlobalGenerators, seed_cpu_globals
from ptan2._util._gym_types import Action, Env, Info, Observation, StepResult

Result = TypeVar("Result")


class Elsewhere(gym.Env[Any, Any], ABC):
    """Stands for such an env. `distributed` makes them."""

    @abstractmethod
    def apply(self, function: Callable[[Any], Result]) -> Result:
        """Call `function` on the env, where that is."""

    @abstractmethod
    def snapshot(self) -> list[Any] | None:
        """`envs.snapshot` of the env, with the global generators that it has to itself."""

    @abstractmethod
    def restore(self, states: list[Any]) -> None: ...

    @staticmethod
    @abstractmethod
    def begin_steps(envs: Sequence[Any], actions: Sequence[Action]) -> None:
        """Set them all going. Each one's `step`, and its `reset` at an end, then only wait."""


def apply_to(env: Any, function: Callable[[Any], Result]) -> Result:
    return env.apply(function) if isinstance(env, Elsewhere) else function(env)


def steps_together(envs: Sequence[Any]) -> list[Elsewhere]:
    """What lies inside each env's wrappers, if `begin_steps` may go past those. Otherwise [].

    A wrapper's class allows it with `passes_actions`, if it hands each action on as it is.
    """
    cores = []
    for env in envs:
        while vars(type(env)).get("passes_actions"):
            env = env.env
        cores.append(env)
    return cores if all(isinstance(core, Elsewhere) for core in cores) else []


class OwnGlobals:
    """An env with global generators of its own, so that it plays the same beside any others.

    A seed for `reset` seeds those too.
    """

    def __init__(self, make: Callable[[], Env], seed: int, alone: bool = False) -> None:
        """With `alone` nothing else in this process draws from them, so they stay in place."""
        seed_cpu_globals(seed)
        self.env, self._alone = make(), alone
        self.observation_space = self.env.observation_space
        self.action_space = self.env.action_space
        self._generators = GlobalGenerators()
        self._state = self._generators.state_dict()

    def apply(self, function: Callable[[Any], Result]) -> Result:
        if self._alone:
            return function(self.env)
        self._generators.load_state_dict(self._state)
        try:
            return function(self.env)
        finally:
            self._state = self._generators.state_dict()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        return self.apply(lambda env: seeded_reset(env, seed, options))

    def step(self, action: Action) -> StepResult:
        result: StepResult = self.apply(lambda env: env.step(action))
        return result

    def close(self) -> None:
        self.env.close()


def seeded_reset(env: Env, seed: int | None, options: Any) -> tuple[Observation, Info]:
    if seed is not None:
        seed_cpu_globals(seed)
    return env.reset(seed=seed) if options is None else env.reset(seed=seed, options=options)
