"""Small, composable PyTorch parts for deep reinforcement learning. You write the loop."""

import importlib
from typing import TYPE_CHECKING, Any

import ale_py as _ale_py  # noqa: F401  (It registers the Atari ids with Gymnasium.)

from ptan2 import (
    actions,
    agent,
    collect,
    common,
    devices,
    diagnostics,
    envs,
    errors,
    experience,
    exploration,
    losses,
    masks,
    nets,
    noise,
    optim,
    presets,
    records,
    replay,
    returns,
    schedules,
    tabular,
    units,
    values,
)
from ptan2._util._version import __version__ as __version__

if TYPE_CHECKING:
    from ptan2 import checkpoint, distributed, evaluate, ignite, offline, recipes, run, study
    from ptan2.recipes import train

__all__ = [
    "actions",
    "agent",
    "checkpoint",
    "collect",
    "common",
    "devices",
    "diagnostics",
    "distributed",
    "envs",
    "errors",
    "evaluate",
    "experience",
    "exploration",
    "ignite",
    "losses",
    "masks",
    "nets",
    "noise",
    "offline",
    "optim",
    "presets",
    "recipes",
    "records",
    "replay",
    "returns",
    "run",
    "schedules",
    "study",
    "tabular",
    "train",
    "units",
    "values",
]


def __getattr__(name: str) -> Any:
    """Load the rest on first use: Ignite and TensorBoard are slow to import."""
    if name == "train":
        return importlib.import_module(f"{__name__}.recipes").train
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
