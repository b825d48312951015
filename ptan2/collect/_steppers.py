"""A stepper hides the kind of env. Each tick gives a row per env with its true next observation."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from gymnasium.vector import VectorEnv

from ptan2._nest import snapshot, stack
from ptan2.envs import _snapshot
from ptan2.envs._scores import LIFE_LOST, score_of
from ptan2.errors import InputError

_OLD_API = (
    "{} This is the old Gym API. In Gymnasium's, reset() returns (observation, info) and step() "
    "returns (observation, reward, terminated, truncated, info). Change the env, or wrap it in "
    "shimmy's GymV21CompatibilityV0."
)


class Step(NamedTuple):
    """One env's row of a tick. Hot paths make these as plain tuples, in this order."""

    state: Any
    action: Any
    reward: Any
    next_state: Any
    terminated: bool
    ended: bool
    """Terminated or truncated."""
    env: int
    valid: bool
    """False where the env spent the tick on a reset, which is no transition."""
    score: Any
    """The reward to report, before any clipping."""
    life_lost: bool
    """The episode has ended for the learner, but the game goes on."""


Row = tuple[Any, Any, Any, Any, bool, bool, int, bool, Any, bool]


class Stepper(ABC):
    """Steps envs and resets them when their episodes end.

    Attributes:
        observations: What the agent is to act on next, or None before the first `reset`.
        waiting: The envs that those observations belong to.
    """

    def __init__(self, envs: list[Any], count: int) -> None:
        self.envs = envs
        self.count = count
        self.observations: Any = None
        self.waiting: Sequence[int] = range(count)

    @abstractmethod
    def reset(self, seed: int | None) -> None:
        """Start every env afresh, env i with `seed + i`."""

    @abstractmethod
    def step(self, actions: Any) -> list[Row]:
        """Take one action for each waiting env."""

    def step_arrays(self, actions: Any) -> Step:
        """`step`, as one `Step` whose fields are arrays over the envs. Use only one of the two."""
        return Step(*map(stack, zip(*self.step(actions), strict=True)))

    def snapshot_envs(self) -> list[Any] | None:
        states = [_snapshot.snapshot(env) for env in self.envs]
        return None if any(state is None for state in states) else states

    def restore_envs(self, states: list[Any], observations: Any, resetting: Any) -> None:
        for env, state in zip(self.envs, states, strict=True):
            _snapshot.restore(env, state)
        self.observations = observations

    @property
    def resetting(self) -> Any:
        """Which envs will spend the next tick on a reset."""
        return None


class ListStepper(Stepper):
    """Plain envs: any objects with `reset` and `step`. Their values keep their own types."""

    def __init__(self, envs: Any) -> None:
        many = isinstance(envs, Collection) and not isinstance(envs, str) and not _is_env(envs)
        envs = list(envs) if many else [envs]
        if not envs:
            raise InputError("The list of envs is empty.")
        for env in envs:
            if not _is_env(env) or isinstance(env, VectorEnv):
                raise InputError(f"Expected an env with reset() and step(), not {env!r}.")
        if len({id(getattr(env, "unwrapped", env)) for env in envs}) < len(envs):
            raise InputError("The same env is in the list twice. Make a new one for each place.")
        super().__init__(envs, len(envs))

    def reset(self, seed: int | None) -> None:
        seeds = [None if seed is None else seed + i for i in range(self.count)]
        self.observations = list(map(_reset, self.envs, seeds))

    def step(self, actions: Any) -> list[Row]:
        if len(actions) != self.count:
            raise InputError(f"The agent gave {len(actions)} actions for {self.count} envs.")
        rows: list[Row] = []
        following = []
        for i, env in enumerate(self.envs):
            action = actions[i]
            kept_action = snapshot(action)
            result = env.step(action)
            if len(result) != 5:
                raise InputError(_OLD_API.format(f"step() returned {len(result)} values."))
            reached, reward, terminated, truncated, info = result
            reached, reward = snapshot(reached), snapshot(reward)
            ended = bool(terminated or truncated)
            score, life_lost = reward, False
            if info:
                score, life_lost = score_of(reward, info), info.get(LIFE_LOST, False)
            transition = (self.observations[i], kept_action, reward, reached, bool(terminated))
            rows.append((*transition, ended, i, True, score, life_lost))
            following.append(_reset(env, None) if ended else reached)
        self.observations = following
        return rows


def _is_env(env: Any) -> bool:
    return hasattr(env, "reset") and hasattr(env, "step")


def _reset(env: Any, seed: int | None) -> Any:
    if seed is not None and not _takes_seed(env):
        raise InputError(_OLD_API.format("env_seed is set, but reset() takes no seed."))
    result = env.reset() if seed is None else env.reset(seed=seed)
    if not (
        isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None)
    ):
        raise InputError(_OLD_API.format("reset() returned no info."))
    return snapshot(result[0])


def _takes_seed(env: Any) -> bool:
    parameters = inspect.signature(env.reset).parameters.values()
    return any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)
