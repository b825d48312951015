"""All that is known of older file formats. Readers pass what they have read through this module.

Each function takes saved data of any version, and gives it as today's code expects it.
docs/formats.md describes the formats.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from ptan2._data._protocols import State

# A run that has not saved one of these settings was trained as this value has it.
_IF_NOT_SAVED: Mapping[str, object] = {
    # Of every run.
    "preset": None,
    "init_from": None,
    "policy": "best",
    "stop_early": True,
    "check_episodes": None,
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
    "tanh": False,
    "adam_eps": 1e-8,
    "stream_layers": 0,
    "noisy_encoder": False,
    "choice_quantiles": 0,
    "block_channels": 64,
    "double_q": True,
    "gap_weight": 0.0,
    "lr_share": 1.0,
    "noisy_eps": 0.0,
    "noise_memory": 0.0,
    "search_steps": 0,
    "act_ahead": False,
    "pessimism": 1.0,
    "atoms": 0,
    "policy_delay": 1,
    "weight_decay": 0.0,
    "normalize_states": False,
    "normalize_rewards": False,
}

# In version 1 a script saved all the settings of its base class, so it may have saved any of
# these without having a use for them.
_SAVED_WITHOUT_USE = {
    *("gamma", "lr", "adam_eps", "hidden", "tanh", "layer_norm", "std"),
    *("normalize_states", "normalize_rewards"),
    *("replay_size", "warmup", "warmup_hold", "steps_per_update", "updates_per_collect"),
    *("protocol", "episodic_life", "ram", "frame_size", "store", "pixels", "still", "precision"),
}


def run_config(config: State) -> State:
    """A run's config.json. Its `settings` are left to `settings_of`, which knows the script's."""
    config = {"standardizes": False} | config
    if config["format_version"] > 1:
        return config
    # Release 0.1.0 scaled inputs by their dtype, and did not cut a dataset at the time limit.
    # A run that has started from its weights has only the first of these.
    inputs = config.get("inputs", "dtype")
    uncut = inputs == "dtype" and not config["settings"].get("init_from")
    return {"env_from_function": False, "inputs": inputs, "uncut_dataset": uncut} | config


def settings_of(config: State, names: Collection[str]) -> State:
    """The settings of a `run_config`, for a script whose own settings have these `names`."""
    saved: State = config["settings"]
    if config["standardizes"]:
        return saved
    implied = {name: value for name, value in _IF_NOT_SAVED.items() if name in names}
    unused = _SAVED_WITHOUT_USE.difference(names)
    return implied | {name: value for name, value in saved.items() if name not in unused}


def comparable_settings(config: State) -> State:
    """The settings of a `run_config`, filled in so that those of two releases can be equal."""
    return {**_IF_NOT_SAVED, **config["settings"]}


def run_result(result: State) -> State:
    """A run's result.json. Release 0.1.0 did not note the last policy's score or the protocol."""
    if result["format_version"] > 1:
        return result
    return {"last_eval_mean": None, "protocol": None} | result


def policy(saved: State) -> State:
    """A policy file's content.

    In version 1, `acting` is only the kind. Its actions need no offset or clipping, and its inputs
    are scaled by their dtype.
    """
    if isinstance(saved["acting"], dict):
        return saved
    acting = {"version": 2, "kind": saved["acting"], "action_space": None, "inputs": 1}
    return saved | {"acting": acting}


def normalizer(state: State, prefix: str) -> None:
    """A `Normalizer`'s part of a state dict, in place. Up to 0.2.0 it kept only a variance."""
    if isinstance(variance := state.pop(f"{prefix}variance", None), torch.Tensor):
        state[f"{prefix}mean_remainder"] = torch.zeros_like(variance)
        state[f"{prefix}std"] = state[f"{prefix}deviation"] = variance.sqrt()
        state[f"{prefix}scale"] = (variance + 1e-8).rsqrt()


def reward_normalizer(state: State, prefix: str) -> None:
    """The same for a `RewardNormalizer`, which divided by the standard deviation of running sums.

    It counted steps and now counts batches, so the scale of an old run hardly moves again.
    """
    if state.pop(f"{prefix}sums", None) is not None:
        _, variance, count = (
            state.pop(f"{prefix}statistics.{name}") for name in ("mean", "variance", "count")
        )
        state[f"{prefix}scale"] = variance[0].where(variance[0] > 0, 1).rsqrt()
        state[f"{prefix}count"] = count


def standardizer() -> State:
    """The state of a `units.Standardizer`, for a run's checkpoint that has none."""
    return {"batches": 0, "returns": torch.zeros(2), "rewards": None}


def curiosity(state: State) -> State:
    """Up to 0.2.0, a bonus did not follow the size of the task's rewards."""
    return {"rewards": [1.0, 0]} | state


def folder_part(state: State) -> State:
    """A checkpoint's `logs`. Release 0.1.0 noted only each log's size: see `last_row_within`."""
    return {"rows": {}} | state


def last_row_within(
    size: int, step: int, rows: Iterator[tuple[list[float], int]], step_column: int
) -> float:
    """The first number of a log's last row that a checkpoint of 0.1.0, made at `step`, had seen.

    The rows then had `size` bytes. `rows` gives each one's numbers, and its bytes as ptan2 wrote
    it. If a spreadsheet has rounded or sorted them, only the step can tell.
    """
    seen: list[list[float]] = []
    while size > 0 and (row := next(rows, None)):
        seen.append(row[0])
        size -= row[1]
    if size or seen != sorted(seen) or any(numbers[step_column] > step for numbers in seen):
        seen += [numbers for numbers, _ in rows]
    return max((numbers[0] for numbers in seen if numbers[step_column] <= step), default=-math.inf)


def env_layer(state: State) -> State:
    """One layer of a saved env. Release 0.1.0 did not note what an env was made with."""
    return {"settings": {}} | state


def held_steps(state: State, nothing: object) -> object:
    """What a source of rollouts had played of its next one. Release 0.1.0 saved none of that."""
    return state.get("held", nothing)


def worker_report(report: tuple[Any, ...], net: torch.nn.Module) -> tuple[Any, ...]:
    """(result, episodes, env steps), which a `WorkerSource` has saved for one worker.

    Release 0.1.0 saved (the gradient as one vector, loss, episodes, env steps). The result that
    stands for the first two is (a gradient for each parameter of `net`, the loss).
    """
    if len(report) == 3:
        return report
    vector, loss, episodes, steps = report
    weights = list(net.parameters())
    pieces = torch.from_numpy(vector).split([weight.numel() for weight in weights])
    gradients = tuple(piece.view_as(weight) for piece, weight in zip(pieces, weights, strict=True))
    return (gradients, torch.tensor(loss, dtype=pieces[0].dtype)), episodes, steps
