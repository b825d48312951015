"""A stepper hides the kind of env from a source, and turns what each env returns into a `Step`."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import VectorEnv

from ptan2._util import _checks
from ptan2._util._gym_types import Action, Observation
from ptan2._util._nest import snapshot, stack
from ptan2.collect._env_data import DataCheck, declared_space, name_of
from ptan2.collect._step import Step, as_step
from ptan2.envs import LIFE_LOST, changed_settings, score_of, skip_first_checks
from ptan2.envs import restore as restore_env
from ptan2.envs import snapshot as snapshot_env
from ptan2.envs._elsewhere import steps_together
from ptan2.errors import InputError

_OLD_API = (
    "{} This is the old Gym API. In Gymnasium's, reset() returns (observation, info) and step() "
    "returns (observation, reward, terminated, truncated, info). Change the env, or wrap it in "
    "shimmy's GymV21CompatibilityV0."
)
_INFO = (dict, Mapping, type(None))  # Asking for a dict first spares the slow test for a Mapping.


class EnvLike(Protocol):
    """Anything with Gymnasium's `reset` and `step`, such as a `gym.Env` or a vector env."""

    def reset(self) -> tuple[Observation, object]: ...

    def step(self, action: Action, /) -> tuple[Observation, object, object, object, object]: ...


class Stepper(ABC):
    """Steps `count` envs, and resets each one when its episode ends.

    A source makes its own stepper for a Gymnasium env, a list of them or a vector env. For a
    simulator with another interface, derive from this class, write `reset` and `step`, and give
    the source an instance in place of the env. Sources keep the values that a stepper hands out,
    so it must not change them afterwards. If `step` raises, the source calls `reset` next.

    Attributes:
        observations: What the agent acts on next, as a list or a batch with one observation for
            each waiting env. `reset` and `step` set it.
        waiting: The envs that those observations belong to. By default it is all of them.
        resetting: For a vector env that spends a step on each reset, which envs will do so next.
            Other steppers leave it as None.
    """

    def __init__(self, count: int) -> None:
        self.count = _checks.count("The number of envs", count)
        self.observations: Observation = None
        self.waiting: Sequence[int] = range(self.count)
        self.resetting: Any = None

    @abstractmethod
    def reset(self, seed: int | None) -> None:
        """Start a new episode in every env. With a seed, the episodes must be repeatable."""

    @abstractmethod
    def step(self, actions: Action) -> list[Step]:
        """Take one action in each waiting env, and reset the envs whose episodes have ended."""

    def step_arrays(self, actions: Action) -> Step:
        """Like `step`, but the result is one `Step` whose fields are arrays over all the envs.

        `RolloutSource` calls this instead of `step`. Override it if you have the arrays already.
        """
        steps = self.step(actions)
        if [step.env for step in steps] != list(range(self.count)):
            raise InputError("Rollouts need one step from every env at once, in the envs' order.")
        return stack_steps(steps)

    def state_dict(self) -> Any:
        """The state of the envs, or None if it cannot be saved and open episodes must restart.

        The source saves `observations` and `resetting`, and puts them back before it calls
        `load_state_dict`. A stepper that changes `waiting` must save that itself.
        """
        return None

    def load_state_dict(self, state: Any) -> None:
        raise InputError(f"There is saved state for the {type(self).__name__}, which keeps none.")

    def _reason_to_restart(self, state: Any) -> str | None:
        """Why the open episodes of a saved state cannot go on here, if they cannot."""
        return None

    def close(self) -> None:  # noqa: B027  (Most steppers have nothing to release.)
        """Release the simulator. A worker process calls this when it ends."""


Envs = EnvLike | Collection[EnvLike] | Stepper
"""What a source plays."""


class GymStepper(Stepper):
    """The base of the steppers for Gymnasium's interface. It saves the envs that allow it.

    Attributes:
        checks: What the envs give goes through these.
    """

    def __init__(self, envs: list[Any], count: int, checks: list[DataCheck]) -> None:
        super().__init__(count)
        self.envs, self.checks = envs, checks
        self._taken: list[tuple[Any, ...]] = []

    def recover(self) -> list[Step]:
        """Prepare for a reset after an error, and return the steps that were whole by then."""
        for env in self.envs:
            skip_first_checks(env)
        taken, self._taken = self._taken, []
        return list(map(as_step, taken))

    def _reason_to_restart(self, state: list[Any]) -> str | None:
        pairs = zip(self.envs, state, strict=True)
        if changed := {name for env, saved in pairs for name in changed_settings(env, saved)}:
            return (
                f"This env differs from the saved one in {', '.join(sorted(changed))}, so its open "
                "episodes restart. It was made with other arguments, or at random."
            )
        return None

    def state_dict(self) -> list[Any] | None:
        states = [snapshot_env(env) for env in self.envs]
        return None if any(state is None for state in states) else states

    def load_state_dict(self, state: list[Any]) -> None:
        for env, saved in zip(self.envs, state, strict=True):
            restore_env(env, saved)


class ListStepper(GymStepper):
    """Plain envs: any objects with `reset` and `step`. Their values keep their own types."""

    def __init__(self, envs: Any) -> None:
        many = isinstance(envs, Collection) and not isinstance(envs, str) and not _is_env(envs)
        envs = list(envs) if many else [envs]
        if not envs:
            raise InputError("The list of envs is empty.")
        for env in envs:
            if isinstance(env, Stepper):
                raise InputError("Give the source one Stepper by itself, and not a list of them.")
            if not _is_env(env) or isinstance(env, VectorEnv):
                raise InputError(f"Expected an env with reset() and step(), not {env!r}.")
        if len({id(getattr(env, "unwrapped", env)) for env in envs}) < len(envs):
            raise InputError("The same env is in the list twice. Make a new one for each place.")
        checks = []
        for i, env in enumerate(envs):
            name = f"Env {i} ({name_of(env)})" if len(envs) > 1 else f"The env {name_of(env)}"
            checks.append(DataCheck(name, declared_space(env)))
        super().__init__(envs, len(envs), checks)
        self._in_workers = steps_together(envs)

    def reset(self, seed: int | None) -> None:
        seeds = [None if seed is None else seed + i for i in range(self.count)]
        self.observations = list(map(_reset, self.envs, self.checks, seeds))

    def step(self, actions: Action) -> list[Step]:
        if len(actions) != self.count:
            raise InputError(f"The agent gave {len(actions)} actions for {self.count} envs.")
        # What can be done for all the envs at once is kept out of the loop, for speed.
        if type(actions) is np.ndarray and not actions.dtype.hasobject:
            kept_actions = list(actions if actions.ndim == 1 else actions.copy())
        else:
            kept_actions = [snapshot(actions[i]) for i in range(self.count)]
        if self._in_workers:
            self._in_workers[0].begin_steps(self._in_workers, actions)
        rows: list[tuple[Any, ...]] = []
        self._taken, following = rows, []
        places = zip(self.waiting, self.envs, self.checks, self.observations, strict=True)
        for i, env, check, state in places:
            result = env.step(actions[i])
            if len(result) != 5:
                raise InputError(_OLD_API.format(f"step() returned {len(result)} values."))
            reached, reward, terminated, truncated, info = result
            if reached is None and terminated:  # No target looks at a terminal state.
                reached = state
            reached, reward = check.step(reached, reward)
            score, life_lost = reward, False
            if info:
                score, life_lost = score_of(reward, info), info.get(LIFE_LOST, False)
            action, ended = kept_actions[i], bool(terminated or truncated)
            terminated = ended and bool(terminated)
            rows.append(
                (state, action, reward, reached, terminated, ended, i, True, score, life_lost)
            )
            following.append(_reset(env, check, None) if ended else reached)
        self.observations, self._taken = following, []
        return list(map(as_step, rows))


def stack_steps(steps: list[Step]) -> Step:
    """A step of each env as one `Step` of arrays."""
    steps = [s._replace(score=s.reward) if s.score is None else s for s in steps]
    return as_step(map(stack, zip(*steps, strict=True)))


def _is_env(env: object) -> bool:
    return hasattr(env, "reset") and hasattr(env, "step")


def _reset(env: Any, check: DataCheck, seed: int | None) -> Observation:
    if seed is not None and not _takes_seed(env):
        raise InputError(_OLD_API.format("env_seed is set, but reset() takes no seed."))
    result = env.reset() if seed is None else env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], _INFO)):
        raise InputError(_OLD_API.format("reset() returned no info."))
    return check.observation(result[0])


def _takes_seed(env: EnvLike) -> bool:
    parameters = inspect.signature(env.reset).parameters.values()
    return any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)
