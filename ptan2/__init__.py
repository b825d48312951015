"""Small, composable PyTorch parts for deep reinforcement learning. You write the loop."""

import importlib
from typing import TYPE_CHECKING, Any

from ptan2._util import _env_ids  # noqa: F401
from ptan2._util._version import __version__ as __version__

if TYPE_CHECKING:
    from ptan2 import (
        actions,
        agent,
        checkpoint,
        collect,
        common,
        devices,
        diagnostics,
        distributed,
        envs,
        errors,
        evaluate,
        experience,
        exploration,
        ignite,
        losses,
        masks,
        nets,
        noise,
        offline,
        optim,
        presets,
        recipes,
        records,
        replay,
        returns,
        run,
        schedules,
        study,
        tabular,
        units,
        values,
    )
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
    """Load each module on first use, since torch and Ignite take a second each to import."""
    if name == "train":
        return importlib.import_module(f"{__name__}.recipes").train
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
