"""Which value a setting takes.

From the weakest: the default, the env's preset, a named preset, the protocol, the --config file,
and the flags. With --resume or --play, the folder's settings stand in for the first four. With
--init-from, those that shaped its net do.
"""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from ptan2._data import _migrations
from ptan2._runs._folder import RESULT, read_config, reading_result
from ptan2.errors import InputError
from ptan2.evaluate import refuse_code_in
from ptan2.evaluate._guard import refuse_imports
from ptan2.offline._load import is_table
from ptan2.run._config import CustomOptions, ScriptConfig, chosen_policy, flag_of, names_in
from ptan2.run._given import checked, settings_in
from ptan2.run._options import LogOptions
from ptan2.run._presets import preset_settings
from ptan2.run._values import converted

Config = TypeVar("Config", bound=ScriptConfig)

ONLY_LOGS = "(logs)"
"""What a run that has no env has as its --env."""

_NO_STEP_LIMIT = 10**9
_SHAPE_OF_A_NET = (
    *("hidden", "layer_norm", "tanh", "stream_layers", "noisy_encoder", "atoms", "quantiles"),
    *("memory", "normalize_states", "normalize_rewards", "encoder"),
    *("ram", "frame_size", "pixels", "still", "store", "block_channels"),
    *("channels", "spectral_norm", "pooled_size", "shared"),
)


def make_config(config_type: type[Config], /, script: str = "python", **settings: object) -> Config:
    """The checked config that flags of these names would give. It makes no env and no folder.

    `script` matters with `resume` or `play`, whose folder must be that script's.
    """
    config = resolve(config_type, script, settings)
    config.check()
    return config


def resolve(
    kind: type[Config], script: str, settings: Mapping[str, object], default_env: str | None = None
) -> Config:
    """`settings` are the flags or the keywords. `default_env` takes the place of the script's."""
    given = checked(kind, settings)
    if path := given.get("config"):
        given = checked(kind, settings_in(path), f" in {path}") | given
    if start := given.get("init_from"):  # So that --resume means the same from any folder.
        given["init_from"] = os.path.abspath(start)
    if folder := given.get("resume") or given.get("play"):
        return _continued(kind, script, Path(folder), given)
    if default_env is not None:
        given.setdefault("env", default_env)
    if issubclass(kind, LogOptions) and given.get("dataset") and "env" not in given:
        if given.get("eval_episodes") == 0:
            given["env"] = ONLY_LOGS
        elif is_table(Path(given["dataset"])):  # It may fit the default env by chance.
            raise InputError(
                "Name the env that the --dataset is of, to evaluate on. If you have none, give "
                "--eval-episodes 0."
            )
    if start:
        shape = _shape_of_net(kind, script, Path(start))
        given = shape | given
        if shape.get("pixels") == "patches" and given.get("still") != shape.get("still"):
            raise InputError(f"The net in {start} has learned with --still {shape['still']}.")
    lifted: dict[str, Any] = {"steps": _NO_STEP_LIMIT} if given.get("minutes") else {}
    return kind(**preset_settings(kind, given) | lifted | given)


def fixed_settings(config: ScriptConfig) -> dict[str, object]:
    free = names_in(type(config), "adjustable") | names_in(type(config), "transient")
    return {name: value for name, value in vars(config).items() if name not in free}


def step_limit(config: ScriptConfig) -> int | None:
    return None if config.steps == _NO_STEP_LIMIT else config.steps


def saved_settings(
    kind: type[ScriptConfig], folder: Path, saved: Mapping[str, object]
) -> dict[str, Any]:
    """Settings from a folder's config.json as `kind` types them, unless they name its own code."""
    hints = get_type_hints(kind)
    settings: dict[str, Any] = {}
    for name, value in saved.items():
        setting = converted(f"The config.json in {folder} is damaged: {name}", value, hints[name])
        settings[name] = value if setting is None else setting  # Here the word None is just text.
    named = [settings.get("env", ""), *settings.get("wrapper", ())]
    refuse_code_in(folder, *named, env_kwargs=settings.get("env_kwargs", {}))
    if issubclass(kind, CustomOptions):
        evaluated = [settings.get("eval_env") or "", *(settings.get("eval_wrapper") or ())]
        refuse_code_in(folder, *evaluated, env_kwargs=settings.get("eval_env_kwargs", {}))
        refuse_imports(folder, "handler", settings.get("handlers", ()))
        refuse_imports(folder, "encoder", [settings.get("encoder") or ""])
    return settings


def _shape_of_net(kind: type[ScriptConfig], script: str, folder: Path) -> dict[str, Any]:
    """For --init-from: the settings that shaped the net in `folder`, if this script made it."""
    config, names = read_config(folder), {one.name for one in dataclasses.fields(kind)}
    saved = _migrations.settings_of(config, names) if config["script"] == script else {}
    shape = {name: saved[name] for name in _SHAPE_OF_A_NET if name in saved and name in names}
    return saved_settings(kind, folder, shape)


def _continued(kind: type[Config], script: str, folder: Path, given: dict[str, Any]) -> Config:
    """The settings of the run in `folder`, with those changes that a resume or a play may make."""
    saved = _saved_config(kind, folder, script)
    budget: dict[str, Any] = {}
    if given.get("minutes") and _steps_taken(folder) >= saved.steps:
        budget["steps"] = _NO_STEP_LIMIT
    if given.get("steps"):
        budget["minutes"] = None
    if (playing := given.get("play")) and chosen_policy(saved) == "last":
        given = {"policy": "best"} | given  # The saved one was about its --init-from.
    config = dataclasses.replace(saved, **budget | given)
    if config.out and Path(config.out).resolve() != folder.resolve():
        raise InputError(f"The run stays in {folder}. To branch off, copy that folder.")
    for name in ("dataset", "demos"):  # They may move, but not come or go.
        if name in given and bool(given[name]) != bool(was := getattr(saved, name)):
            raise InputError(f"--{name} is {was} in {folder}, and cannot change. Start a new run.")
    for name, value in fixed_settings(config).items():
        if value != getattr(saved, name) and not (name in ("seed", "policy") and playing):
            raise InputError(
                f"{flag_of(name)} is {getattr(saved, name)!r} in {folder}, "
                f"and cannot change to {value!r}. Start a new run."
            )
    return config


def _saved_config(kind: type[Config], folder: Path, script: str) -> Config:
    config = read_config(folder)
    if config["script"] != script:
        raise InputError(f"The run in {folder} was made by {config['script']}, not by {script}.")
    names, transient = {one.name for one in dataclasses.fields(kind)}, names_in(kind, "transient")
    saved = _migrations.settings_of(config, names)
    if unknown := sorted(saved.keys() - names - names_in(kind, "unused")):
        raise InputError(f"The run in {folder} has a setting that {script} lacks: {unknown[0]}.")
    kept = {name: value for name, value in saved.items() if name in names - transient}
    return kind(**saved_settings(kind, folder, kept))


def _steps_taken(folder: Path) -> float:
    """Those of a run that has ended, and otherwise 0."""
    if not (folder / RESULT).is_file():
        return 0
    with reading_result(folder) as result:
        return float(result["steps"])
