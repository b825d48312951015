"""What a run does for speed by itself. It follows from the settings, and never from a clock."""

from typing import Any

import torch

from ptan2.devices import fast_dtype
from ptan2.run._config import TaskConfig, names_in
from ptan2.run._device import vector_size
from ptan2.run._options import PrecisionOptions
from ptan2.run._precedence import step_limit
from ptan2.run._task import Task

# A first build takes about ten seconds, and then saves about a millisecond at each update.
_UPDATES_THAT_REPAY = 10_000
_MINUTES_THAT_REPAY = 2
_MOST_BYTES_ON_A_GPU = 10**9

COMPILING = "The updates are compiled first, as this budget repays the wait. See --no-compile."


def learning_dtype(config: TaskConfig, device: torch.device) -> torch.dtype:
    """What wide layers multiply in while the run learns."""
    if not isinstance(config, PrecisionOptions) or "precision" in names_in(type(config), "unused"):
        return torch.float32
    if config.precision != "auto":
        return torch.bfloat16 if config.precision == "bfloat16" else torch.float32
    # After a patch encoder too little arithmetic is left to gain on.
    pays = device.type == "cpu" and getattr(config, "pixels", None) != "patches"
    return fast_dtype(device) if pays and config.learns_in_bfloat16 else torch.float32


def updates_before_compiling(task: Task[Any], steps_per_update: float) -> int | None:
    """For a run that has not been told whether to compile. None means never.

    One that may stop early waits until it has lost as much time as a build takes. A short run then
    never meets the compiler, and a long one loses that much only once.
    """
    config = task.config
    if not task.may_compile or (config.minutes or _MINUTES_THAT_REPAY) < _MINUTES_THAT_REPAY:
        return None
    on_a_cpu = task.device.type == "cpu"
    if not (task.device.type == "cuda" or (on_a_cpu and _inputs(task) is not None)):
        return None  # Convolutions on a CPU are bound by arithmetic, and not by calls.
    if getattr(config, "encoder", None):
        return None  # Nothing is known of its code.
    has_a_mark = task.stops_early and config.stop_early and task.pass_mark is not None
    wait = _UPDATES_THAT_REPAY if on_a_cpu and (has_a_mark or not step_limit(config)) else 0
    return wait if config.steps / steps_per_update >= wait + _UPDATES_THAT_REPAY else None


def fits_on_a_gpu(task: Task[Any], records: int) -> bool:
    """Whether observations are vectors, of which so many pairs leave room on even a small card."""
    inputs = _inputs(task)
    return inputs is not None and 2 * 4 * inputs * records <= _MOST_BYTES_ON_A_GPU


def _inputs(task: Task[Any]) -> int | None:
    space = getattr(task, "observation_space", None)
    return None if space is None else vector_size(space)
