"""Running one job as a process of its own, here or on a node of a Ray cluster."""

import contextlib
import json
import math
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ptan2.errors import InputError

_WATCHDOG = Path(__file__).with_name("_watchdog.py")
_THREAD_LIMITS = [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS")]
_POLL_SECONDS = 0.2
_VISIBLE = "CUDA_VISIBLE_DEVICES"
_RUNS_ON: Counter[str] = Counter()
_CHOOSING = threading.Lock()


def flags_for(settings: Mapping[str, Any]) -> list[str]:
    """The words of a command line that give these settings."""
    words = []
    for name, value in settings.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, list | tuple):
            items = [_word(name, item) for item in value]
            if odd := [item for item in items if item.startswith("--")]:
                raise InputError(f"{name} cannot hold {odd[0]!r}, which would be read as a flag.")
            words += [f"--{flag}", *items]
        else:
            text = _word(name, value)
            words += [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]
    return words


def _word(name: str, value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # In TOML 1e5 is a float, which a flag for a count would refuse.
    word = json.dumps(value, default=str) if isinstance(value, dict) else str(value)
    if "\0" in word:
        raise InputError(f"{name} holds a null character, which no command line can.")
    return word


def limited_to(threads: int) -> dict[str, str]:
    """The environment, with the thread limits of NumPy's and torch's libraries."""
    return {**os.environ, **dict.fromkeys(_THREAD_LIMITS, _word("threads", threads))}


@contextlib.contextmanager
def _least_busy_gpu(wanted: bool) -> Iterator[dict[str, str]]:
    """Where there are several, the variable that shows a process only that one."""
    count = torch.cuda.device_count() if wanted else 0
    if count < 2:
        yield {}
        return
    shown = os.environ.get(_VISIBLE)
    with _CHOOSING:
        gpu = min(shown.split(",") if shown else map(str, range(count)), key=_RUNS_ON.__getitem__)
        _RUNS_ON[gpu] += 1
    try:
        yield {_VISIBLE: gpu}
    finally:
        with _CHOOSING:
            _RUNS_ON[gpu] -= 1


@dataclass(frozen=True)
class Command:
    """A script, or `ptan2 train` if that is None, whose output is added to `log`."""

    script: Path | None
    flags: list[str]
    log: Path
    threads: int
    directory: Path
    may_use_gpu: bool = False

    def run(self, should_stop: Callable[[], bool] = bool) -> int:
        """Its exit status. Once `should_stop` holds, it is asked to save and stop."""
        # With -P, as in the ptan2 command, no file of the current folder stands in for a package.
        start = ["-P", "-m", "ptan2", "train"] if self.script is None else [str(self.script)]
        with self.log.open("ab") as log, _least_busy_gpu(self.may_use_gpu) as visible:
            process = subprocess.Popen(
                [sys.executable, "-I", str(_WATCHDOG), sys.executable, *start, *self.flags],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=limited_to(self.threads) | {"PYTHONUNBUFFERED": "1"} | visible,
                start_new_session=True,  # Or Ctrl-C would reach it twice, which quits unsaved.
            )
            with process:  # Leaving this block closes its input, and waits for it.
                while process.poll() is None and not should_stop():
                    time.sleep(_POLL_SECONDS)
        return process.returncode


class RayRunner:
    """Runs commands as Ray tasks. Every node must see the same folders at the same paths."""

    def __init__(self, ray: Any) -> None:
        self._ray, self._task = ray, ray.remote(_run_on_node)
        self.cpus = int(ray.cluster_resources().get("CPU", 1))
        self._gpus = int(ray.cluster_resources().get("GPU", 0))

    def run(self, command: Command, stopping: threading.Event, at_a_time: int) -> int:
        """`at_a_time` commands share the cluster's GPUs evenly."""
        ray = self._ray
        if command.threads > max(node["Resources"].get("CPU", 0) for node in ray.nodes()):
            raise InputError(f"No node of the cluster has {command.threads} CPUs.")
        # A retry would start the run anew in a folder that is in use.
        options = {"num_cpus": command.threads, "max_retries": 0, "scheduling_strategy": "SPREAD"}
        if self._gpus and command.may_use_gpu:
            options["num_gpus"] = math.floor(1000 / math.ceil(at_a_time / self._gpus)) / 1000
        task = self._task.options(**options).remote(command)
        while not ray.wait([task], timeout=_POLL_SECONDS)[0]:
            if stopping.is_set():
                ray.cancel(task, force=True)
        try:
            status: int | None = ray.get(task)
        except ray.exceptions.RayError as error:
            raise InputError(f"Ray lost it: {str(error).strip().splitlines()[-1]}") from error
        if status is None:
            raise InputError(f"A node cannot see {command.log.parent}. Use a shared folder.")
        return status


def _run_on_node(command: Command) -> int | None:
    return command.run() if command.log.parent.is_dir() else None
