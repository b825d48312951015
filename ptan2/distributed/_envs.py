"""Envs that live in workers. Each has a stand-in here, which any source plays as a plain env."""

import operator
import os
import pickle
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cloudpickle

from ptan2._data._random import GlobalGenerators
from ptan2._util._gym_types import Action, Env, Info, Observation, StepResult
from ptan2.distributed._light import LightWorker
from ptan2.envs import restore, snapshot
from ptan2.envs._elsewhere import Elsewhere, OwnGlobals, Result, seeded_reset
from ptan2.envs._wrapped import set_attribute
from ptan2.errors import InputError, WorkerError


def envs_in_workers(
    make: Callable[[], Env], count: int, workers: int, seed: int, patience: float, name: str
) -> list[Env]:
    """`count` envs, dealt out to the workers. A worker ends once all its envs are closed.

    Env i is made with the global generators seeded by `seed + i`.
    """
    try:
        sent = cloudpickle.dumps(make)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"What makes the env cannot be sent to a worker: {error}. "
            "Let it open such things itself."
        ) from error
    workers = min(workers, count)
    shares = [range(first, count, workers) for first in range(workers)]
    processes: list[_Process] = []
    try:
        for number, share in enumerate(shares):
            processes.append(_Process(f"{name}-{number}", len(share), patience))
        for process, share in zip(processes, shares, strict=True):
            process.worker.answer()  # That it has started.
            process.worker.call("make", sent, [seed + i for i in share], dict(os.environ))
        for process in processes:
            process.answer()
        return [RemoteEnv(processes[i % workers], i // workers) for i in range(count)]
    except BaseException:
        for process in processes:
            process.worker.close()
        raise


class _Process:
    """A worker, and the answers that it owes for steps that have begun."""

    def __init__(self, name: str, envs: int, patience: float) -> None:
        self.worker = LightWorker(name, _Hosted, patience * envs)
        self.open_envs = set(range(envs))
        self._stepping = False
        self._steps: dict[int, list[Any]] = {}

    def begin_steps(self, actions: dict[int, Action]) -> None:
        self.waiting_for(0)
        self.worker.call("step_all", actions)
        self._stepping = True

    def waiting_for(self, env: int) -> list[Any]:
        """What is left to hand out of that env's step, and of the reset that followed it."""
        if self._stepping:
            self._stepping = False
            self._steps = {i: list(map(pickle.loads, sent)) for i, sent in self.answer().items()}
        return self._steps.get(env, [])

    def apply(self, env: int, function: Callable[[Any], Result]) -> Result:
        self.waiting_for(env)
        self.worker.call("apply", env, cloudpickle.dumps(function))
        result: Result = pickle.loads(self.answer())
        return result

    def answer(self) -> Any:
        if isinstance(answer := self.worker.answer(), InputError):
            raise answer
        return answer


class RemoteEnv(Elsewhere):
    """Its public attributes and methods are the real env's, so `env.unwrapped.level = 2` works.

    What is read is a copy. If that has been changed by the env's next step, the step is refused.
    """

    def __init__(self, process: _Process, index: int) -> None:
        vars(self).update(_process=process, _index=index, _copies=[])
        names = ("observation_space", "action_space", "metadata", "render_mode")
        vars(self).update(zip(names, self.apply(operator.attrgetter(*names)), strict=True))

    def apply(self, function: Callable[[Any], Result]) -> Result:
        process: _Process = self._process
        return process.apply(self._index, function)

    def _refuse_changed_copies(self) -> None:
        while self._copies:
            name, value, before = self._copies.pop()
            if _dumps(value) != before:
                raise InputError(
                    f"The env is in a worker, so env.{name} gives a copy, and the change that was "
                    f"made to that would be lost. Assign to env.{name}, or give the env a method "
                    "that makes the change."
                )

    @staticmethod
    def begin_steps(envs: Sequence["RemoteEnv"], actions: Sequence[Action]) -> None:
        by_process: dict[_Process, dict[int, Action]] = defaultdict(dict)
        for i, env in enumerate(envs):
            env._refuse_changed_copies()
            by_process[env._process][env._index] = actions[i]
        for process, share in by_process.items():
            process.begin_steps(share)

    def step(self, action: Action) -> StepResult:
        self._refuse_changed_copies()
        waiting = self._process.waiting_for(self._index)
        result: StepResult = (
            waiting.pop(0) if waiting else self.apply(partial(_step, action=action))
        )
        return result

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        waiting = self._process.waiting_for(self._index)
        if len(waiting) == 1 and len(waiting[0]) == 2 and seed is None and options is None:
            first: tuple[Observation, Info] = waiting.pop()
            return first
        waiting.clear()
        return self.apply(partial(_reset, seed=seed, options=options))

    def render(self) -> Any:
        return self.apply(operator.methodcaller("render"))

    def close(self) -> None:
        self._process.open_envs.discard(self._index)
        if not self._process.open_envs:
            self._process.worker.close()

    def snapshot(self) -> list[Any] | None:
        try:
            return self.apply(_snapshot)
        except WorkerError:  # The rest of the run can still be saved. Its next step will fail.
            return None

    def restore(self, states: list[Any]) -> None:
        self.apply(partial(_restore, states=states))

    def has_wrapper_attr(self, name: str) -> bool:
        return bool(self.apply(operator.methodcaller("has_wrapper_attr", name)))

    def get_wrapper_attr(self, name: str) -> Any:
        kind, value = self.apply(partial(_attribute, name=name))
        if kind == "missing":
            raise AttributeError(f"The env has no attribute {name!r}.")
        if kind == "method":
            return partial(self._call, name)
        self._copies.append((name, value, _dumps(value)))
        return value

    def set_wrapper_attr(self, name: str, value: object, *, force: bool = True) -> bool:
        if not (force or self.has_wrapper_attr(name)):
            return False
        self.apply(partial(set_attribute, name=name, value=value))
        self._copies[:] = [copy for copy in self._copies if copy[1] is not value]
        return True

    def _call(self, name: str, /, *args: object, **kwargs: object) -> Any:
        result = self.apply(partial(_call, name=name, args=args, kwargs=kwargs))
        if isinstance(result, NotImplementedError):
            raise result
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get_wrapper_attr(name)

    def __setattr__(self, name: str, value: object) -> None:
        self.set_wrapper_attr(name, value)


# The rest runs in the worker.


class _Hosted:
    def __init__(self) -> None:
        self.pool: list[OwnGlobals] = []  # The worker closes these as it ends.

    def make(self, sent: bytes, seeds: list[int], environment: dict[str, str]) -> object:
        os.environ.clear()
        os.environ.update(environment)  # The process may be a copy of one that began earlier.
        try:
            make = pickle.loads(sent)
            for seed in seeds:
                self.pool.append(OwnGlobals(make, seed, alone=len(seeds) == 1))
        except InputError as error:
            return InputError(str(error))
        return None

    def apply(self, index: int, function: bytes) -> object:
        try:
            return _dumps(self.pool[index].apply(pickle.loads(function)))
        except InputError as error:
            return InputError(str(error))

    def step_all(self, actions: dict[int, Action]) -> dict[int, list[bytes]]:
        return {i: self.pool[i].apply(partial(_advance, action=one)) for i, one in actions.items()}


def _advance(env: Env, action: Action) -> list[bytes]:
    """The step is pickled at once, since a reset may overwrite its arrays."""
    result = _step(env, action)
    sent = [_dumps(result)]
    if len(result) == 5 and (result[2] or result[3]):
        sent.append(_dumps(_reset(env, None, None)))
    return sent


def _dumps(value: object) -> bytes:
    """Plain pickle is quicker. It cannot take a lambda, as some spaces hold."""
    try:
        return pickle.dumps(value)
    except (AttributeError, pickle.PicklingError):
        return bytes(cloudpickle.dumps(value))


def _step(env: Env, action: Action) -> Any:
    return _with_plain_info(env.step(action))


def _reset(env: Env, seed: int | None, options: Any) -> tuple[Observation, Info]:
    first: tuple[Observation, Info] = _with_plain_info(seeded_reset(env, seed, options))
    return first


def _with_plain_info(result: Any) -> Any:
    """An info may hold a handle of the simulator's, which cannot leave its process."""
    if not (isinstance(result, tuple) and isinstance(info := result[-1], dict) and info):
        return result
    return *result[:-1], {key: value for key, value in info.items() if _can_be_sent(value)}


def _can_be_sent(value: object) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True


def _snapshot(env: Env) -> list[Any] | None:
    if (states := snapshot(env)) is not None:
        states[-1]["globals"] = GlobalGenerators().state_dict()
    return states


def _restore(env: Env, states: list[Any]) -> None:
    restore(env, states)
    if "globals" in states[-1]:
        GlobalGenerators().load_state_dict(states[-1]["globals"])


def _attribute(env: Env, name: str) -> tuple[str, object]:
    if not env.has_wrapper_attr(name):
        return "missing", None
    value = env.get_wrapper_attr(name)
    return ("method", None) if callable(value) else ("value", value)


def _call(env: Env, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    try:
        return env.get_wrapper_attr(name)(*args, **kwargs)
    except NotImplementedError as error:  # A caller may be asking whether it is a stub.
        return error
