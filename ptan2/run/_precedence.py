"""Which value a setting takes.

From the weakest: the default, the env's preset, a named preset, the protocol, the --config file,
and the flags. With --resume or --play, the folder's settings stand in for the first four.
"""

import dataclasses
import json
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from ptan2._runs._folder import ADDED_SETTINGS, read_config
from ptan2.errors import InputError
from ptan2.evaluate import refuse_code_in
from ptan2.run._built_in import built_in, has_built_in
from ptan2.run._config import ScriptConfig, named_preset, names_in
from ptan2.run._values import checked, converted, read_settings

Config = TypeVar("Config", bound=ScriptConfig)

_NO_STEP_LIMIT = 10**9
# A run whose config.json lacks one of these settings was trained as this value has it.
_IF_NOT_SAVED: dict[str, Any] = {
    "stream_layers": 0,
    "noisy_encoder": False,
    "choice_quantiles": 0,
    "block_channels": 64,
    "double_q": True,
    "gap_weight": 0.0,
    "lr_share": 1.0,
}


def make_config(config_type: type[Config], /, script: str = "python", **settings: Any) -> Config:
    """The checked config that flags of these names would give. It makes no env and no folder.

    `script` matters with `resume` or `play`, whose folder must be that script's.
    """
    config = resolve(config_type, script, checked(config_type, settings))
    config.check()
    return config


def resolve(
    kind: type[Config],
    script: str,
    given: Mapping[str, Any],
    flags: Mapping[str, Any] | None = None,
    apply_flags: Callable[[Config], Config] | None = None,
    default_env: str | None = None,
) -> Config:
    """`given` is checked already. `flags` is a first look at what `apply_flags` will change."""
    flags = flags or {}
    if has_built_in(kind, "config") and (path := flags.get("config", given.get("config"))):
        given = {**checked(kind, settings_in(path), f" in {path}"), **given}
    chosen = {"env": default_env, **given, **flags}
    folder = chosen.get("resume") or chosen.get("play")
    base = _saved_config(kind, Path(folder), script) if folder else _fresh_config(kind, chosen)
    if chosen.get("minutes") and (not folder or _steps_spent(Path(folder), base)):
        base.steps = _NO_STEP_LIMIT
    if folder and chosen.get("steps"):
        base.minutes = None
    config = dataclasses.replace(base, **given) if given else base
    config = config if apply_flags is None else apply_flags(config)
    if start := built_in(config, "init_from"):  # So that --resume means the same from any folder.
        vars(config)["init_from"] = os.path.abspath(start)
    if folder:
        _refuse_changes(base, config, folder)
    return config


def settings_in(path: str) -> dict[str, Any]:
    """Those of a --config file."""
    settings = read_settings(path)
    if not settings:
        warnings.warn(f"{path} holds no settings.", stacklevel=1)
    if "config" in settings:
        raise InputError(f"{path} cannot name another file of settings. Take config out of it.")
    return settings


def fixed_settings(config: ScriptConfig) -> dict[str, Any]:
    free = names_in(type(config), "adjustable") | names_in(type(config), "transient")
    return {name: value for name, value in vars(config).items() if name not in free}


def step_limit(config: ScriptConfig) -> int | None:
    return None if config.steps == _NO_STEP_LIMIT else config.steps


def saved_settings(
    folder: Path, hints: Mapping[str, Any], saved: Mapping[str, Any]
) -> dict[str, Any]:
    """Settings from a folder's config.json, as the types that `hints` has for them."""
    settings = {}
    for name, value in saved.items():
        try:
            setting = converted(name, value, hints[name])
        except InputError:
            raise InputError(
                f"The config.json in {folder} is damaged: {name} cannot be {value!r}."
            ) from None
        settings[name] = value if setting is None else setting  # Here the word None is just text.
    return settings


def refuse_code_of(folder: Path, config: ScriptConfig) -> None:
    """Refuse saved settings whose env would run a file that came with their folder."""
    wrappers, env_kwargs = built_in(config, "wrapper"), built_in(config, "env_kwargs")
    refuse_code_in(folder, config.env, *wrappers, env_kwargs=env_kwargs)


def _fresh_config(kind: type[Config], chosen: Mapping[str, Any]) -> Config:
    env = chosen.get("env") or named_preset(kind, chosen.get("preset")).get("env") or kind().env
    deciding = {
        name: chosen[name]
        for name in ("preset", "protocol")
        if name in chosen and has_built_in(kind, name)
    }
    return kind.for_env(env, **deciding, **({"ram": chosen["ram"]} if "ram" in chosen else {}))


def _saved_config(kind: type[Config], folder: Path, script: str) -> Config:
    saved = read_config(folder)
    if saved["script"] != script:
        raise InputError(f"The run in {folder} was made by {saved['script']}, not by {script}.")
    hints = get_type_hints(kind)
    settings = {name: value for name, value in _IF_NOT_SAVED.items() if name in hints}
    settings |= {name: value for name, value in ADDED_SETTINGS.items() if has_built_in(kind, name)}
    dropped = names_in(kind, "unused") - hints.keys()
    settings |= {name: value for name, value in saved["settings"].items() if name not in dropped}
    if unknown := [name for name in settings if name not in kind.__dataclass_fields__]:
        raise InputError(f"The run in {folder} has a setting that {script} lacks: {unknown[0]}.")
    settings, transient = saved_settings(folder, hints, settings), names_in(kind, "transient")
    config = kind(**{name: value for name, value in settings.items() if name not in transient})
    refuse_code_of(folder, config)
    return config


def _refuse_changes(saved: ScriptConfig, config: ScriptConfig, folder: str) -> None:
    if config.out and Path(config.out).resolve() != Path(folder).resolve():
        raise InputError(f"The run stays in {folder}. To branch off, copy that folder.")
    if getattr(saved, "dataset", "") is None and getattr(config, "dataset", None):
        raise InputError(f"--dataset is None in {folder}, and cannot change. Start a new run.")
    for name, value in fixed_settings(config).items():
        if value != getattr(saved, name) and not (name == "seed" and getattr(config, "play", None)):
            raise InputError(
                f"--{name.replace('_', '-')} is {getattr(saved, name)!r} in {folder}, "
                f"and cannot change to {value!r}. Start a new run."
            )


def _steps_spent(folder: Path, config: ScriptConfig) -> bool:
    try:
        return bool(json.loads((folder / "result.json").read_bytes())["steps"] >= config.steps)
    except (OSError, ValueError, LookupError, TypeError):
        return False
