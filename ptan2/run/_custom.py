"""The env of evaluation, the encoder and the handlers that a user names, or gives as objects."""

import dataclasses
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from ptan2._util._gym_types import Env
from ptan2._util._named import find_named, importable_name, name_for
from ptan2.envs._wrapped import set_attribute
from ptan2.errors import InputError
from ptan2.nets._own import UNNAMED
from ptan2.run import _provenance
from ptan2.run._config import CustomOptions, GymConfig, ScriptConfig
from ptan2.run._envs import MakeEnv
from ptan2.run._saving import HANDLER


@dataclass(frozen=True)
class Brought:
    """What `Run.from_settings` was given that no setting can hold."""

    eval_env: MakeEnv | None = None
    handlers: tuple[Any, ...] = ()


def take_objects(settings: dict[str, Any]) -> Brought:
    """Take them out of the keywords, and leave names in their place where there can be any."""
    make_env = settings["eval_env"] if callable(settings.get("eval_env")) else None
    if make_env is not None:
        settings["eval_env"] = name_for(make_env)
    if callable(encoder := settings.get("encoder")):
        settings["encoder"] = _name_of_encoder(encoder)
    given = settings.pop("handlers", None) or []
    handlers = list(given) if isinstance(given, list | tuple) else [given]
    if names := [one for one in handlers if isinstance(one, str)]:
        settings["handlers"] = names
    return Brought(make_env, tuple(one for one in handlers if not isinstance(one, str)))


def _name_of_encoder(make: Callable[..., Any]) -> str:
    if hasattr(make, "forward") and not isinstance(make, type):
        raise InputError(
            "A run needs several encoders, as for its critics. In place of the module itself, give "
            "its class, or a function from the observation space to a new one."
        )
    if name := importable_name(make):
        return name
    name = f"{name_for(make)}#{_provenance.digest_of(make)[:8]}"
    UNNAMED[name] = make
    return name


def custom_settings(config: ScriptConfig) -> CustomOptions:
    """The config's, or the defaults if it has none."""
    return config if isinstance(config, CustomOptions) else CustomOptions()


def held_out(config: GymConfig, make_env: MakeEnv | None, brought: Brought) -> Any:
    """The config and the function of the env of evaluation, or None if it is that of training."""
    custom = custom_settings(config)
    if not (custom.eval_env or custom.eval_env_kwargs or custom.eval_wrapper is not None):
        return None
    if custom.eval_env and custom.eval_env.endswith("()") and brought.eval_env is None:
        raise InputError(
            f"This run is evaluated on what a function makes, {custom.eval_env}. Give that "
            "function again, from Python, as eval_env."
        )
    changed = dataclasses.replace(
        config,
        env=custom.eval_env or config.env,
        env_kwargs=({} if custom.eval_env else config.env_kwargs) | custom.eval_env_kwargs,
        wrapper=config.wrapper if custom.eval_wrapper is None else custom.eval_wrapper,
    )
    return changed, brought.eval_env if custom.eval_env else make_env


def handlers_of(config: ScriptConfig, brought: Brought) -> list[Any]:
    """Those that the settings name, and then the others."""
    handlers = []
    for name in custom_settings(config).handlers:
        kind = find_named(name, "handler")
        if not (isinstance(kind, type) and hasattr(kind, "attach")):
            raise InputError(f"The handler {name!r} must be a class that has attach(engine).")
        try:
            handlers.append(kind())
        except TypeError as error:
            raise InputError(f"The handler {name!r} must need no arguments: {error}") from error
    for one in brought.handlers:
        if isinstance(one, type) or not hasattr(one, "attach"):
            raise InputError(f"A handler is an object that has attach(engine), not {one!r:.80}.")
        try:
            inspect.signature(one.attach).bind("engine")
        except TypeError as error:
            raise InputError(
                f"The attach of {type(one).__name__} needs more than an engine: {error}. Call it "
                "from the attach of a handler of your own."
            ) from error
    return [*handlers, *brought.handlers]


def saved_parts(handlers: list[Any]) -> dict[str, object]:
    """Those that have a state, by names that do not depend on which others there are."""
    parts: dict[str, object] = {}
    seen: Counter[str] = Counter()
    for handler in handlers:
        if hasattr(handler, "state_dict"):
            name = HANDLER + type(handler).__name__
            seen[name] += 1
            parts[f"{name} {seen[name]}" if name in parts else name] = handler
    return parts


def envs_for_handlers(source: object) -> list[Any]:
    pool = getattr(source, "pool", [])
    return [_ThroughWrappers(env) if isinstance(env, gym.Env) else env for env in pool]


class _ThroughWrappers:
    """Reads and sets each attribute of an env in the layer that has it, not in the outermost."""

    def __init__(self, env: Env) -> None:
        vars(self)["_env"] = env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._env.get_wrapper_attr(name)

    def __setattr__(self, name: str, value: object) -> None:
        set_attribute(self._env, name, value)
