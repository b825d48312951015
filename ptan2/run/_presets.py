"""The settings that a config's presets give: by the env, by a name, and by the Atari protocol."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from ptan2._util._checks import did_you_mean
from ptan2.envs import atari_options
from ptan2.errors import InputError
from ptan2.presets import Presets

# These describe an env and not a way to learn it, so a preset gives them on the default env too.
_ENV_FACTS = {"steps", "pass_mark", "pass_margin", "v_min", "v_max"}
_ENV_FACTS |= {"eval_every", "eval_episodes", "check_episodes", "eval_from"}

STANDARD_PROTOCOL = {"episodic_life": False, "eval_max_steps": None}
"""The protocol's part in the settings. `envs.make` sees to the rest of it."""
FALLBACK = {"fallback": True}
"""Marks the default of a fact about an env, which holds only where no preset knows better."""


def preset_settings(kind: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The env's preset, then a named one, then the protocol. `given` says which are meant."""
    defaults = _defaults(kind)
    named = _named_preset(kind, given.get("preset"))
    chosen = {**defaults, **named, **given}
    found = _env_preset(kind, chosen) | named
    if {**defaults, **found, **given}.get("protocol") == "standard":
        found |= STANDARD_PROTOCOL
    return found


def describe_presets(kind: type, settings: Mapping[str, Any]) -> str | None:
    """A line for each preset, with the defaults that it replaced and that nothing set again."""
    defaults, env, chosen = _defaults(kind), settings["env"], settings["preset"]
    named = _named_preset(kind, chosen)
    by_env = _env_preset(kind, settings)
    logs = "".join(f" with --{name}" for name in ("dataset", "demos") if settings.get(name))
    presets = {
        f"The preset for {env}{logs}": {name: by_env[name] for name in by_env if name not in named},
        f"The preset {chosen}": named,
    }
    lines = []
    for title, preset in presets.items():
        changes = [
            f"{name} {defaults[name]} -> {value}"
            for name, value in preset.items()
            if settings[name] == value != defaults[name]
        ]
        lines += [f"{title} changed {', '.join(changes)}."] if changes else []
    return "\n".join(lines) or None


def named_presets(kind: type) -> dict[str, Mapping[str, Any]]:
    known: dict[str, Mapping[str, Any]] = {}
    for base in reversed(kind.__mro__):
        known |= vars(base).get("named_presets", {})
    return known


def _named_preset(kind: type, name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    known = named_presets(kind)
    if name not in known:
        hint = did_you_mean(name, known)
        choices = f"Choose from {', '.join(known)}." if known else "This script has none."
        raise InputError(f"There is no preset called {name!r}.{hint} {choices}")
    if unknown := sorted(known[name].keys() - _defaults(kind).keys()):
        raise InputError(f"The preset {name} has a setting that its config lacks: {unknown[0]}.")
    return dict(known[name])


def _env_preset(kind: type, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """On the script's default env, what the script shows is what runs."""
    defaults = _defaults(kind)
    changed = any(
        chosen.get(name) and chosen[name] != defaults.get(name)
        for name in ("env_kwargs", "wrapper")
    )
    keys, default_keys = _keys(chosen, changed), _keys(defaults, False)
    keys += [f"--{name}" for name in ("dataset", "demos") if chosen.get(name)]
    open_facts = _ENV_FACTS & {
        field.name
        for field in dataclasses.fields(kind)
        if field.default is None or field.metadata == FALLBACK
    }
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        presets = vars(base).get("presets", {})
        presets = presets if isinstance(presets, Presets) else Presets(presets)
        known = [key for key in keys if key in presets.by_env]
        if set(known) - set(default_keys):
            found |= presets.common
        for key in known:
            settings = presets.by_env[key]
            names = open_facts if key in default_keys else settings.keys()
            found |= {name: value for name, value in settings.items() if name in names}
    return {name: value for name, value in found.items() if name in defaults}


def _keys(settings: Mapping[str, Any], changed: bool) -> list[str]:
    """An env that has been changed is another, so it gets only the preset of its whole kind."""
    if atari := atari_options(settings["env"]):
        usual = atari.keys() <= {"game", "repeat_action_probability", "obs_type"}
        game = [atari["game"]] if usual and not changed else []
        device = str(settings.get("device"))
        on_cuda = device.startswith("cuda") or (device == "auto" and torch.cuda.is_available())
        return ["atari", *game, *(["ram"] if settings.get("ram") else ["cuda"] * on_cuda)]
    return ["not atari"] if changed else ["not atari", settings["env"]]


def _defaults(kind: type) -> dict[str, Any]:
    return {field.name: getattr(kind, field.name, None) for field in dataclasses.fields(kind)}
