"""All that is known of older file formats. Readers pass what they have read through this module.

Each function takes saved data of any version, and gives it as today's code expects it.
docs/formats.md describes the formats.
"""

from collections.abc import Collection, Mapping
from typing import Any

Saved = dict[str, Any]

# A run that has not saved one of these settings was trained as this value has it.
_IF_NOT_SAVED: Mapping[str, object] = {
    # Of every run.
    "preset": None,
    "init_from": None,
    "stop_early": True,
    "env_kwargs": {},
    "wrapper": [],
    "masks": False,
    "info_keys": [],
    # Of Atari games.
    "protocol": "default",
    "episodic_life": False,
    "ram": False,
    "frame_size": 84,
    "store": "frames",
    # Of single methods.
    "adam_eps": 1e-8,
    "returns_every": None,
    "stream_layers": 0,
    "noisy_encoder": False,
    "choice_quantiles": 0,
    "block_channels": 64,
    "double_q": True,
    "gap_weight": 0.0,
    "lr_share": 1.0,
}

# In version 1 a script saved all the settings of its base class, so it may have saved any of
# these without having a use for them.
_SAVED_WITHOUT_USE = {
    *("gamma", "lr", "adam_eps", "hidden", "tanh", "layer_norm", "std"),
    *("normalize_states", "normalize_rewards"),
    *("replay_size", "warmup", "warmup_hold", "steps_per_update", "updates_per_collect"),
    *("protocol", "episodic_life", "ram", "frame_size", "store", "pixels", "still", "precision"),
}


def run_config(config: Saved) -> Saved:
    """A run's config.json. Its `settings` are left to `settings_of`, which knows the script's."""
    if config["format_version"] > 1:
        return config
    # Release 0.1.0 scaled inputs by their dtype, and did not cut a dataset at the time limit.
    # A run that has started from its weights has only the first of these.
    inputs = config.get("inputs", "dtype")
    uncut = inputs == "dtype" and not config["settings"].get("init_from")
    return {"env_from_function": False, "inputs": inputs, "uncut_dataset": uncut} | config


def settings_of(config: Saved, names: Collection[str]) -> Saved:
    """The settings of a `run_config`, for a script whose own settings have these `names`."""
    saved: Saved = config["settings"]
    if config["format_version"] > 1:
        return saved
    implied = {name: value for name, value in _IF_NOT_SAVED.items() if name in names}
    unused = _SAVED_WITHOUT_USE.difference(names)
    return implied | {name: value for name, value in saved.items() if name not in unused}


def comparable_settings(config: Saved) -> Saved:
    """The settings of a `run_config`, filled in so that those of two releases can be equal."""
    return {**_IF_NOT_SAVED, **config["settings"]}


def run_result(result: Saved) -> Saved:
    """A run's result.json. Release 0.1.0 did not score the last policy, and had one protocol."""
    if result["format_version"] > 1:
        return result
    return {"last_eval_mean": None, "protocol": "default"} | result


def policy(saved: Saved) -> Saved:
    """A policy file's content.

    In version 1, `acting` is only the kind. Its actions need no offset or clipping, and its inputs
    are scaled by their dtype.
    """
    if isinstance(saved["acting"], dict):
        return saved
    acting = {"version": 2, "kind": saved["acting"], "action_space": None, "inputs": 1}
    return saved | {"acting": acting}
