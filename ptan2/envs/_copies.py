"""What may be assumed of several copies of an env, and keeping apart those that share a state."""

import contextlib
import copy
import functools
import pickle
import signal
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv

from ptan2._data._random import separate_globals
from ptan2._util._gym_types import Action, Env, Info, Observation, StepResult, Wrapper
from ptan2.envs._wrapped import layers_of
from ptan2.masks import inner_space

# The envs and wrappers of these modules keep nothing from one episode for the next, and share
# nothing with their copies.
_INDEPENDENT = (
    *("gymnasium.envs.", "gymnasium.wrappers.common.", "ale_py.", "minigrid.envs."),
    *("gymnasium.wrappers.transform_observation.FlattenObservation", "ptan2.envs.", "ptan2.masks."),
)
_TRIAL_STEPS = 32


def known_to_be_independent(env: object) -> bool:
    """Whether its copies, played side by side, give what one gives episode after episode."""
    names = (f"{type(layer).__module__}.{type(layer).__name__}" for layer in layers_of(env))
    return all(name.startswith(_INDEPENDENT) for name in names)


def copies_interfere(make: Callable[[], Env]) -> bool:
    """Whether a few steps of an env go otherwise while a second one is played too.

    That is so if both drive one simulator, as in a module's globals. An env that does not repeat
    under a seed is judged only by where its episodes end.
    """
    alone, together = _trial(make, copies=1), _trial(make, copies=2)
    if alone == together:
        return False
    again = _trial(make, copies=1)
    same_ends = alone["ends"] and alone["ends"] == again["ends"]
    return alone == again or bool(same_ends and alone["ends"] != together["ends"])


def _trial(make: Callable[[], Env], copies: int) -> dict[str, list[Any]]:
    """What the first env gives under random actions. An error ends it, for training to report."""
    trial: dict[str, list[Any]] = {"seen": [], "ends": []}
    with separate_globals(0), contextlib.suppress(Exception), contextlib.ExitStack() as stack:
        envs = [stack.enter_context(contextlib.closing(make())) for _ in range(copies)]
        first, *others = [_RandomPlay(env, seed) for seed, env in enumerate(envs)]
        for step in range(_TRIAL_STEPS):
            with separate_globals(step):  # Sharing only the global generators is harmless.
                trial["seen"].append(first.advance())
            trial["ends"] += [step] if first.ended else []
            for other in others:
                other.advance()
    return trial


class _RandomPlay:
    def __init__(self, env: Env, seed: int) -> None:
        self._env, self._actions = env, copy.deepcopy(env.action_space)
        self._actions.seed(seed)
        self._seed: int | None = seed
        self._masked = inner_space(env.observation_space) is not env.observation_space
        self.ended = True

    def advance(self) -> bytes:
        """Take a step or begin an episode, and return the observation and the reward as bytes."""
        if self.ended:
            self._seen, _ = self._env.reset(seed=self._seed)
            self._seed, self.ended, reward = None, False, 0.0
        else:
            legal = self._seen["action_mask"] if self._masked else None
            self._seen, given, terminated, truncated, _ = self._env.step(
                self._actions.sample(legal)
            )
            self.ended, reward = bool(terminated or truncated), float(given)
        return pickle.dumps((self._seen, reward))


class InOwnProcess(gym.Env[Any, Any]):
    """The env that `make` gives, in a process where it meets no other copy."""

    def __init__(self, make: Callable[[], Env]) -> None:
        self._remote = AsyncVectorEnv([functools.partial(_Served, make)], shared_memory=False)
        self.observation_space = self._remote.single_observation_space
        self.action_space = self._remote.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        result: tuple[Observation, Info] = self._remote.call("serve", "reset", seed=seed)[0]
        return result

    def step(self, action: Action) -> StepResult:
        result: StepResult = self._remote.call("serve", "step", action)[0]
        return result

    def close(self) -> None:
        self._remote.close()


class _Served(Wrapper):
    """Gives results as the env does, which a vector env would batch, and follow with a reset."""

    def __init__(self, make: Callable[[], Env]) -> None:
        super().__init__(make())

    def serve(self, method: str, *args: object, **kwargs: object) -> object:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the learner to act on.
        return getattr(self.env, method)(*args, **kwargs)
