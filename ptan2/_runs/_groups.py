"""Which runs are seeds of one experiment, and what to call each such group."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ptan2._data import _migrations
from ptan2._runs._sources import BEHAVIOUR, Sources, sources_in, summary

# These say where and how a run was carried out, and not what was tried.
_INCIDENTAL = {"seed", "out", "resume", "play", "video", "config", "dry_run", "track"}
_INCIDENTAL |= {"progress", "checkpoint_seconds", "info_keys"}
_SPEED = {"device", "threads", "compile", "workers"}  # So do these, unless the budget is time.
# An env that differs in one of these is another, whose scores are on another scale.
_DIGESTS = ("function", "registration", "behaviour")  # Not every run has these.
ENV_SETTINGS = ("env_kwargs", "wrapper", *_DIGESTS)


@dataclass
class Group:
    """Runs on one env that differ only in their seed."""

    name: str
    settings: dict[str, Any]
    version: str
    env: str
    """The id, with whatever sets this env apart from the others of that id."""
    folders: list[Path] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    """What sets it apart from the env's other groups of that name, such as "lr=0.001"."""

    @property
    def label(self) -> str:
        return ", ".join([self.name, *self.details])


def group_runs(configs: Mapping[Path, Any], ignored: Collection[str] = ()) -> list[Group]:
    """`configs` has each folder's config.json. No two groups of an env get the same label."""
    groups: dict[str, Group] = {}
    for folder, config in configs.items():
        settings = {key: value for key, value in _deciding(config).items() if key not in ignored}
        versions = config.get("versions")
        version = str(versions.get("ptan2") if isinstance(versions, dict) else None)
        release = None if sources_in(config) is None else version
        identity = json.dumps([release, _as_compared(settings)], sort_keys=True)
        if identity not in groups:
            name = settings.get("name") or settings.get("agent") or Path(str(config["script"])).stem
            groups[identity] = Group(str(name), settings, version, str(settings["env"]))
        groups[identity].folders.append(folder)

    by_id = defaultdict(list)
    for group in groups.values():
        by_id[group.env].append(group)
    for same_id in by_id.values():
        _name_envs(same_id)
    namesakes = defaultdict(list)
    for group in groups.values():
        namesakes[group.name, group.env].append(group)
    for same_name in namesakes.values():
        _tell_apart(same_name)
    return list(groups.values())


def _deciding(config: Mapping[str, Any]) -> dict[str, Any]:
    """All that decides a run's result but its seed: settings, and digests of code and data."""
    settings, sources = _migrations.comparable_settings(dict(config)), sources_in(config)
    incidental = _INCIDENTAL if settings.get("minutes") else _INCIDENTAL | _SPEED
    if "eval_env_kwargs" in settings:
        incidental = incidental | {"patience"}
    else:  # These are a script's own workers, such as A3C's, which change what it learns.
        incidental = incidental - {"workers"}
    deciding = {key: value for key, value in settings.items() if key not in incidental} | {
        "script": config["script"],
        "code": summary(sources, "script"),
        "env_code": summary(sources, "env"),
        "function": summary(sources, "env", "<function>"),
        "registration": summary(sources, "env", "<registry>"),
        "behaviour": summary(sources, "env", BEHAVIOUR),
        "data": summary(sources, "data"),
    }
    return deciding | _held_out(deciding, sources)


def _held_out(settings: dict[str, Any], sources: Sources | None) -> dict[str, Any]:
    """A score belongs to the env that gave it. That of training is then one more setting."""
    env, wrapper = settings.get("eval_env"), settings.get("eval_wrapper")
    if not (env or settings.get("eval_env_kwargs") or wrapper is not None):
        return {}
    return {f"train_{key}": settings[key] for key in ("env", "env_kwargs", "wrapper")} | {
        "env": env or settings["env"],
        "env_kwargs": ({} if env else settings["env_kwargs"]) | settings["eval_env_kwargs"],
        "wrapper": settings["wrapper"] if wrapper is None else wrapper,
        "function": summary(sources, "env", "<evaluation function>"),
        "registration": summary(sources, "env", "<evaluation registry>"),
        "behaviour": None,
    }


def _name_envs(groups: list[Group]) -> None:
    for key in ENV_SETTINGS:
        by_name = defaultdict(list)
        for group in groups:
            # Other arguments bring another behaviour, which then need not be named.
            by_name[group.env if key == "behaviour" else None].append(group)
        for namesakes in by_name.values():
            _name_by(key, namesakes)


def _name_by(key: str, groups: list[Group]) -> None:
    values = [group.settings[key] or None for group in groups]
    known = [value for value in values if value or key not in _DIGESTS]
    if any(value != known[0] for value in known):
        for group, value in zip(groups, values, strict=True):
            shown = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
            group.env += f" with {key}={shown}" if value else ""


def varied_settings(groups: list[Group]) -> list[str]:
    """The names of the settings that all of these groups have, but not all with one value."""
    first = groups[0].settings
    shared = [key for key in first if all(key in group.settings for group in groups)]
    return [key for key in shared if any(group.settings[key] != first[key] for group in groups)]


def _as_compared(settings: dict[str, Any]) -> dict[str, Any]:
    """A preset's 20 and a flag's 20.0 are the same setting, and None is as good as no setting."""
    return {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in settings.items()
        if value is not None
    }


def _tell_apart(groups: list[Group]) -> None:
    # Another agent or script comes with defaults of its own, which would only bury its name.
    naming = [key for key in varied_settings(groups) if key in ("script", "agent")]
    # Another release has other settings, too many to list, and may have no digests.
    several_releases = len({group.version for group in groups}) > 1
    unnamed = {*_DIGESTS, *(("code", "env_code", "data") if several_releases else ())}
    by_method = defaultdict(list)
    for group in groups:
        by_method[repr([group.settings[key] for key in naming])].append(group)
    for of_method in by_method.values():
        varied = [*naming, *(key for key in varied_settings(of_method) if key not in unnamed)]
        for group in of_method:
            group.details = [f"{key}={group.settings[key]}" for key in varied]
    seen: Counter[str] = Counter()
    for group in groups:
        if several_releases:
            group.details.append(f"ptan2 {group.version}")
        seen[group.label] += 1
        if seen[group.label] > 1:
            group.details.append(f"group {seen[group.label]}")
