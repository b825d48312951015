"""The members of a task that a script reaches through its run: `run.make_envs()` and the like."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ptan2._util._gym_types import Space
from ptan2.errors import InputError
from ptan2.run._envs import ManyEnvs
from ptan2.run._gym_task import GymTask
from ptan2.run._task import NO_ENV, Task

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")


class _NoEnv(InputError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr` can ask."""


def _member(run: "TaskShortcuts", name: str) -> Any:
    if name not in dir(run._task):
        raise _NoEnv(NO_ENV)
    return getattr(run._task, name)


class _Attribute(Generic[Value]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, run: "TaskShortcuts", owner: type | None = None) -> Value:
        value: Value = self if run is None else _member(run, self._name)
        return value


class _Setting(_Attribute[Value]):
    """One that a script may also set."""

    def __set__(self, run: "TaskShortcuts", value: Value) -> None:
        setattr(run._task, self._name, value)


def _method(
    method: Callable[Concatenate[Any, Arguments], Value],
) -> Callable[Concatenate["TaskShortcuts", Arguments], Value]:
    @functools.wraps(method)
    def call(run: "TaskShortcuts", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        value: Value = _member(run, method.__name__)(*args, **kwargs)
        return value

    return call


class TaskShortcuts:
    """Each of these stands for the member of that name in the run's task."""

    _task: Task[Any]

    pass_mark = _Setting[float | None]()
    stops_early = _Setting[bool]()
    figures = _Setting[dict[str, float]]()
    score = _method(Task.score)
    show = _method(Task.show)

    observation_space = _Attribute[Space]()
    action_space = _Attribute[Space]()
    action_count = _Attribute[int]()
    state_count = _Attribute[int]()
    require_discrete = _method(GymTask.require_discrete)
    require_continuous = _method(GymTask.require_continuous)

    make_env = _method(GymTask.make_env)
    make_envs = _Attribute[Callable[..., ManyEnvs]]()
    env_options = _Attribute[dict[str, Any]]()
    single_env_options = _Attribute[dict[str, Any]]()

    encoder = _method(GymTask.encoder)
    for_each_team = _method(GymTask.for_each_team)
    patch_encoder = _method(GymTask.patch_encoder)
    storage = _method(GymTask.storage)
    curiosity = _method(GymTask.curiosity)
    support = _method(GymTask.support)
    scales_rewards = _Attribute[bool]()
    sample_states = _method(GymTask.sample_states)
    sample_batch = _method(GymTask.sample_batch)
    load_dataset = _method(GymTask.load_dataset)
    demonstrations = _method(GymTask.demonstrations)
    buffer_of = _method(GymTask.buffer_of)
