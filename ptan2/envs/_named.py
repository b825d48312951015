"""Envs and wrappers that are named as `module:Name`."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable

import gymnasium as gym

from ptan2._util._gym_types import Env
from ptan2._util._modules import module_of
from ptan2._util._named import find_named, function_in, is_library, is_name, is_own_code
from ptan2.envs._games import is_game_class
from ptan2.errors import InputError


def wrap_by_name(env: Env, name: str) -> Env:
    """`Class(env)`. Nothing but a subclass of `gymnasium.Wrapper` is ever called."""
    if not is_name(name):
        raise InputError(
            f"{name!r} is not a wrapper's name. Write module:Class, as in "
            "gymnasium.wrappers:FlattenObservation."
        )
    with module_of(name):
        kind = find_named(name, "wrapper")
        if not (isinstance(kind, type) and issubclass(kind, gym.Wrapper)):
            raise InputError(
                f"{name!r} is not a wrapper: it must be a subclass of gymnasium.Wrapper."
            )
        try:
            inspect.signature(kind).bind(env)
        except TypeError as error:
            raise InputError(
                f"The wrapper {name!r} must take the env alone ({error}). "
                "Name a subclass of it that fills in the other arguments."
            ) from None
        try:
            return kind(env)
        except (AssertionError, TypeError, ValueError) as error:  # Such as a space of another kind.
            raise InputError(f"The wrapper {name!r} does not fit this env: {error!r}") from error


def unregistered_maker(env_id: str) -> Callable[..., Env] | None:
    """The class or function that `module:Name` stands for. None if it is an id, or nothing."""
    if not is_name(env_id):
        return None
    module_name, _, name = env_id.partition(":")
    try:
        with module_of(env_id):
            maker = getattr(importlib.import_module(module_name), name, None)
    except ImportError:  # Gymnasium will meet the same, and it is explained there.
        return None
    registered = any(spec.name == name and not spec.namespace for spec in gym.registry.values())
    if maker is None or registered:
        return None
    if not _makes_envs(maker):
        raise InputError(
            f"{env_id!r} is no env. Name a subclass of gymnasium.Env, or a function that makes "
            "one. A function of an installed package must be annotated to return an Env."
        )
    found: Callable[..., Env] = maker
    return found


def names_in_module(env_id: str) -> list[str]:
    """For a suggestion."""
    return dir(sys.modules.get(env_id.partition(":")[0])) if ":" in env_id else []


def _makes_envs(maker: object) -> bool:
    """A run folder chooses the name and the arguments, so it must not get to call `os.system`."""
    if is_env_class(maker.func if isinstance(maker, functools.partial) else maker):
        return True
    if (function := function_in(maker)) is None or is_library(function.__module__):
        return False
    returned = function.__annotations__.get("return")
    defines_envs = any(
        is_env_class(one) and one.__module__ == function.__module__
        for one in function.__globals__.values()
    )
    return is_own_code(function) or defines_envs or is_env_class(returned) or "Env" in str(returned)


def is_env_class(thing: object) -> bool:
    return (isinstance(thing, type) and issubclass(thing, gym.Env)) or is_game_class(thing)
