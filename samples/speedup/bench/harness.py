"""Interleaved rounds, a check that the work was the same, and a table."""

import contextlib
import gc
import importlib.util
import io
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import nn

# Each peer's module, and the package that it comes in.
PEERS = {
    "ptan": "ptan",
    "stable_baselines3": "stable-baselines3",
    "sbx": "sbx-rl",
    "cpprb": "cpprb",
    "rltools": "rltools",
}

Round = Callable[[], float]


@dataclass(frozen=True)
class Options:
    repeats: int
    scale: float
    runs: str | None
    ray: str | None
    device: str = "cpu"

    def size(self, full: int, least: int = 1) -> int:
        return max(int(full * self.scale), least)


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def cartpole_net() -> nn.Module:
    return nn.Sequential(
        nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)
    )


def microseconds(call: Callable[[], object], count: int) -> float:
    """The mean wall time of `count` calls."""
    started = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - started) / count * 1e6


def clock(device: str) -> float:
    """Seconds of CPU time, or for a GPU of wall time, once it has done all that it was given."""
    if device == "cpu":
        return time.process_time()
    torch.accelerator.synchronize(device)
    return time.perf_counter()


def check(who: str, what: str, actual: float, expected: float, tolerance: float = 0) -> None:
    if not abs(actual - expected) <= tolerance * abs(expected):
        raise SystemExit(f"{who} did other work: {what} is {actual:g}, not {expected:g}.")


def compare(title: str, unit: str, rounds: Mapping[str, Round], repeats: int) -> None:
    """Contenders take turns, so that a noisy minute falls on all. Ratios are to the first."""
    costs: dict[str, list[float]] = {name: [] for name in rounds}
    for _ in range(repeats):
        for name, one_round in rounds.items():
            gc.collect()
            costs[name].append(one_round())
    first = statistics.median(next(iter(costs.values())))
    print(f"\n| {title} | {unit}, median of {repeats} | Range | Ratio |\n|---|--:|--:|--:|")
    for name, values in costs.items():
        median, spread = statistics.median(values), f"{min(values):,.1f}–{max(values):,.1f}"
        print(f"| {name} | {median:,.1f} | {spread} | {median / first:.2f} |", flush=True)
