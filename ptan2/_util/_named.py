"""Classes and functions that are named in text, as `module:Name`, for a flag or a file to hold.

A saved name may have come from anyone, so whoever calls what it stands for checks its kind first.
"""

import functools
import importlib
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ptan2._util._checks import did_you_mean
from ptan2._util._modules import module_of, why_hidden
from ptan2.errors import InputError

_LIBRARIES = ("ptan2", "gymnasium", "ale_py", "typing", "builtins", "abc")
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_name(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(r"[^\W\d][\w.]*:\w+", text))


def find_named(name: str, role: str) -> Any:
    """Import it. `role` is for messages, as in "wrapper"."""
    if not is_name(name):
        raise InputError(f"The {role} {name!r} is not a name of the form module:Name.")
    module_name, _, member = name.partition(":")
    try:
        with module_of(name):
            module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(f"The {role} {name!r} cannot be imported: {error}.") from error
    if not hasattr(module, member):
        hint = did_you_mean(member, dir(module)) + why_hidden(name)
        raise InputError(f"The module {module_name} has no {role} {member}.{hint}")
    return getattr(module, member)


def importable_name(thing: object) -> str | None:
    """What `find_named` would find it by, if it stands at the top of its module."""
    module, name = getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "")
    return f"{module}:{name}" if getattr(sys.modules.get(module), name, None) is thing else None


def name_for(make_env: Callable[..., object]) -> str:
    """What stands for the id of a function's env. No preset has such a name."""
    function = make_env.func if isinstance(make_env, functools.partial) else make_env
    return f"{getattr(function, '__name__', type(function).__name__)}()"


def is_library(module_name: str) -> bool:
    """Whether it is of ptan2, or of what every run stands on."""
    return module_name.partition(".")[0] in _LIBRARIES


def is_the_users(module: ModuleType) -> bool:
    """Whether it is a file of their project, and not of an installed package."""
    file = getattr(module, "__file__", None) or ""
    installed = is_library(module.__package__ or module.__name__) or file.startswith(_INSTALLED)
    return file.endswith(".py") and not installed


def is_own_code(thing: Any) -> bool:
    """The same for a class or a function, which may also be a notebook's."""
    module = sys.modules.get(thing.__module__)
    return thing.__module__ == "__main__" or (module is not None and is_the_users(module))


def function_in(thing: object) -> Any:
    """The Python function that it is, or that it is a `partial` of. Otherwise None."""
    function = thing.func if isinstance(thing, functools.partial) else thing
    return function if inspect.isfunction(function) else None
