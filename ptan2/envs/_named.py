"""Wrappers that are named in text, as `module:Class`, so that a flag or a file can hold them."""

import importlib
import inspect
import re

import gymnasium as gym

from ptan2._util._checks import did_you_mean
from ptan2._util._gym_types import Env, Wrapper
from ptan2.envs._modules import module_of
from ptan2.errors import InputError


def wrap_by_name(env: Env, name: str) -> Env:
    """`Class(env)`. Nothing but a subclass of `gymnasium.Wrapper` is ever called."""
    if not (isinstance(name, str) and re.fullmatch(r"[^\W\d][\w.]*:\w+", name)):
        raise InputError(
            f"{name!r} is not a wrapper's name. Write module:Class, as in "
            "gymnasium.wrappers:FlattenObservation."
        )
    with module_of(name):
        kind = _wrapper_class(name)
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


def _wrapper_class(name: str) -> type[Wrapper]:
    module_name, _, class_name = name.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(f"The wrapper {name!r} cannot be imported: {error}.") from error
    if not hasattr(module, class_name):
        hint = did_you_mean(class_name, dir(module))
        raise InputError(f"The module {module_name} has no wrapper {class_name}.{hint}")
    kind = getattr(module, class_name)
    if not (isinstance(kind, type) and issubclass(kind, gym.Wrapper)):
        raise InputError(f"{name!r} is not a wrapper: it must be a subclass of gymnasium.Wrapper.")
    return kind
