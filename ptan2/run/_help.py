"""--help: the flags that mean something for a script on an env, in groups, with its own first."""

import dataclasses
import inspect
from collections import defaultdict
from typing import Annotated

import tyro

from ptan2.envs import is_atari
from ptan2.run._config import (
    AtariConfig,
    CustomOptions,
    GymConfig,
    QConfig,
    ScriptConfig,
    TaskConfig,
    names_in,
)
from ptan2.run._options import (
    ActorCriticOptions,
    AtariOptions,
    BonusOptions,
    DemoOptions,
    LogOptions,
    NetOptions,
    PixelOptions,
    PrecisionOptions,
    ReplayOptions,
    SpeedOptions,
    TableOptions,
)
from ptan2.run._presets import named_presets

_OWN, _ATARI = "script", "atari"
_GROUPS: dict[type, str] = {
    NetOptions: "net",
    ActorCriticOptions: "net",
    QConfig: "net",
    ReplayOptions: "replay",
    BonusOptions: "bonus",
    LogOptions: "logs",
    DemoOptions: "logs",
    TableOptions: "logs",
    SpeedOptions: "speed",
    PrecisionOptions: "speed",
    GymConfig: "env",
    CustomOptions: "your own",
    AtariOptions: _ATARI,
    PixelOptions: _ATARI,
    TaskConfig: "run",
    ScriptConfig: "run",
}
_WITHOUT_DEFAULT = Annotated[bool, tyro.conf.arg(help_behavior_hint="")]
_MORE = "\n\nAtari games have further flags, which --env Pong --help lists."


def print_help(config: ScriptConfig, script: str, description: str) -> None:
    """Print it with the config's values as the defaults, and exit."""
    names: dict[str, list[str]] = defaultdict(list)
    listed = {field.name for field in dataclasses.fields(config)} - _idle_settings(config)
    for name, group in _groups_of(type(config)).items():
        if name in listed:
            names[group].append(name)
    if _ATARI in names and not is_atari(config.env):
        del names[_ATARI]
        playable = isinstance(config, AtariOptions) and "ram" not in _idle_settings(config)
        description = description.rstrip() + _MORE * playable
    titles = [title for title in dict.fromkeys([_OWN, *_GROUPS.values()]) if title in names]
    groups = {title: _part_of(config, names[title]) for title in titles}
    tyro.cli(
        dict,
        default=groups,
        args=["--help"],
        prog=script,
        description=description,
        config=(tyro.conf.OmitArgPrefixes,),
    )


def _idle_settings(config: ScriptConfig) -> set[str]:
    idle = names_in(type(config), "unused")
    if not named_presets(type(config)):
        idle.add("preset")
    if isinstance(config, GymConfig) and not config.handles_masks:
        idle.add("masks")
    return idle


def _groups_of(kind: type) -> dict[str, str]:
    """Each setting's group, in order. Outside Atari's, the last class to declare it decides."""
    groups: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        if base is AtariConfig:  # It only has other defaults.
            continue
        for name in inspect.get_annotations(base):
            for_atari = groups.pop(name, None) == _ATARI or (base, name) == (ReplayOptions, "store")
            groups[name] = _ATARI if for_atari else _GROUPS.get(base, _OWN)
    return groups


def _part_of(config: ScriptConfig, names: list[str]) -> object:
    """A dataclass with only these fields of the config."""
    kind = type(config)
    # tyro reads the help from a class's source, so this one says that it is the config's class.
    namespace = {name: vars(kind).get(name) for name in ("__module__", "__firstlineno__")}
    namespace["__qualname__"], namespace["__doc__"] = kind.__qualname__, " "
    namespace["__dataclass_fields__"] = {name: kind.__dataclass_fields__[name] for name in names}
    # A switch that the run sets by itself is shown as a switch, and with no default.
    undecided = [name for name in names if kind.__dataclass_fields__[name].type == bool | None]
    namespace["__annotations__"] = dict.fromkeys(undecided, _WITHOUT_DEFAULT)
    part: object = object.__new__(type(kind.__name__, (kind,), namespace))
    vars(part).update(vars(config) | dict.fromkeys(undecided, False))
    return part
