"""What decides a run's result besides its settings: the user's code, and the files that it names.

config.json keeps digests of these, so that runs from before and after an edit are told apart.
"""

import argparse
import ast
import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import xxhash

from ptan2._runs._sources import digest_of_file
from ptan2._util._named import find_named, is_library, is_name, is_own_code, is_the_users
from ptan2.envs._wrapped import layers_of
from ptan2.evaluate._guard import strings_in
from ptan2.run._config import ScriptConfig, names_in

Digests = dict[str, str]
"""By a file's path, or by a name in <> for what is no file."""

_CONSTANTS = (type(None), bool, int, float, str, bytes, Path, np.generic)
_NAMESPACES = (argparse.Namespace, SimpleNamespace)


def of_script(config: ScriptConfig) -> Digests:
    """The main program, the config's module, and those of the user's own that they import."""
    modules = (sys.modules.get(name) for name in ("__main__", type(config).__module__))
    return _with_imports(module for module in modules if module and is_the_users(module))


def of_env(env: object, named: Iterable[str], make_env: object) -> Digests:
    """Its classes and wrappers, its registration, and the function that made it, with its values.

    `named` has its id and its wrappers as they were given, each perhaps as `module:Name`.
    """
    kinds = [kind for layer in layers_of(env) for kind in type(layer).__mro__]
    kinds = [kind for kind in kinds if not is_library(kind.__module__)]
    # The main program may be a notebook, and holds much that is not the env's.
    in_main = [kind for kind in kinds if kind.__module__ == "__main__"]
    names = [kind.__module__ for kind in kinds if kind not in in_main]
    names += [name.partition(":")[0] for name in named if ":" in name]
    names = [name for name in names if not is_library(name) and name != "__main__"]
    digests = _with_imports(sys.modules[name] for name in names if name in sys.modules)
    spec = getattr(getattr(env, "unwrapped", None), "spec", None)
    registered = None if spec is None else gym.registry.get(spec.id)
    entry = registered and (registered.max_episode_steps, registered.kwargs)
    for label, thing in (("<classes>", in_main), ("<function>", make_env), ("<registry>", entry)):
        if thing:
            digests[label] = digest_of(thing)
    return digests


def of_data(config: ScriptConfig) -> Digests:
    """The files that settings name, and the files and folders that the env's arguments do."""
    settings = vars(config)
    skipped = names_in(type(config), "transient") | {"env", "name"}
    named = [value for name, value in settings.items() if name not in skipped]
    arguments = list(strings_in([settings.get("env_kwargs"), settings.get("eval_env_kwargs")]))
    paths = [Path(text) for text in (*strings_in(named), *arguments) if os.path.isfile(text)]
    # A folder that holds the current one or the run's is the project, and not its data.
    inside = [Path.cwd(), Path(settings.get("out") or settings.get("resume") or "runs").resolve()]
    folders = (Path(text) for text in arguments if os.path.isdir(text))
    paths += [one for one in folders if not any(p.is_relative_to(one.resolve()) for p in inside)]
    if start := settings.get("init_from"):
        paths += Path(start).glob("policy.ptan2")
    if isinstance(dataset := settings.get("dataset") or settings.get("demos"), str):
        paths += sorted(Path(dataset).glob("data/*"))
    return {str(path.resolve()): digest for path in paths if (digest := digest_of_file(path))}


def of_parts(encoder: str | None, handlers: list[object]) -> Digests:
    """The code of the user's encoder and handlers, and the numbers that each handler has."""
    things = [type(one) for one in handlers]
    if encoder and is_name(encoder):
        things.append(find_named(encoder, "encoder"))
    modules = (sys.modules.get(getattr(thing, "__module__", "")) for thing in things)
    digests = _with_imports(
        one for one in modules if one and one.__name__ != "__main__" and is_the_users(one)
    )
    numbers = [
        {k: v for k, v in vars(one).items() if isinstance(v, int | float) and k[0] != "_"}
        for one in handlers
        if hasattr(one, "__dict__")
    ]
    return digests | ({"<parts>": digest_of((things, numbers))} if things else {})


def digest_of(thing: object) -> str:
    """The same in any process, for the same code with the same values."""
    return xxhash.xxh3_64_hexdigest(repr(_described(thing, set())).encode())


def _with_imports(modules: Iterable[ModuleType]) -> Digests:
    digests: Digests = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        file = getattr(module, "__file__", None)
        path = Path(file).resolve() if file else None
        if path and str(path) not in digests and (digest := digest_of_file(path)):
            digests[str(path)] = digest
            imported = (sys.modules.get(name) for name in _imports(path, module.__package__))
            waiting += [other for other in imported if other and is_the_users(other)]
    return digests


def _imports(path: Path, package: str | None) -> Iterator[str]:
    """The names of the modules that a file may import."""
    with contextlib.suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _described(thing: Any, seen: set[int]) -> object:
    """Plain data that is the same in any process for the same code with the same values."""
    if isinstance(thing, _CONSTANTS):
        return thing
    if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        return thing.shape, xxhash.xxh3_64_hexdigest(thing.tobytes())
    if id(thing) in seen:
        return "itself"
    describe = functools.partial(_described, seen=seen | {id(thing)})
    match thing:
        case list() | tuple():
            return [describe(item) for item in thing]
        case set() | frozenset():
            return sorted(repr(describe(item)) for item in thing)
        case Mapping():
            return [(describe(key), describe(value)) for key, value in thing.items()]
        case functools.partial():
            return describe((thing.func, thing.args, thing.keywords))
        case CodeType():
            return thing.co_code, thing.co_names, describe(thing.co_consts)
        case FunctionType() if is_own_code(thing):
            around = inspect.getclosurevars(thing)
            values = (thing.__defaults__, thing.__kwdefaults__, around.nonlocals, around.globals)
            return describe((thing.__code__, *values))
        case type() if is_own_code(thing):
            members = {k: v for k, v in vars(thing).items() if k == "__init__" or "__" not in k}
            return [(name, _fixed_part(member, describe)) for name, member in members.items()]
        case type() | FunctionType() | ModuleType():
            return thing.__name__
    if inspect.ismethod(thing):
        return describe((thing.__func__, thing.__self__))
    if hasattr(thing, "to_numpy"):  # A table of data.
        return describe(thing.to_numpy())
    is_settings = hasattr(thing, "__dataclass_fields__") or isinstance(thing, _NAMESPACES)
    return type(thing).__name__, describe(getattr(thing, "__dict__", {})) if is_settings else None


def _fixed_part(member: object, describe: Any) -> object:
    """Of a class: its code and its constants, and not the state that its envs may share."""
    if isinstance(member, FunctionType):
        used = (member.__globals__.get(name) for name in member.__code__.co_names)
        constants = [value for value in used if isinstance(value, (*_CONSTANTS, tuple))]
        return describe((member.__code__, member.__defaults__, constants))
    return describe(member) if isinstance(member, (*_CONSTANTS, tuple)) else None
