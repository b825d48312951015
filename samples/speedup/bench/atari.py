"""Whole Pong runs, each started as a user would start it."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from bench import learning, scripts
from bench.harness import Options, Round, compare, installed
from ptan2 import nets

SCRIPTS = sorted(Path(__file__).parent.parent.glob("0[1-5]*.py"))  # The sixth is for a GPU.
# The quickest of the book's published Pong runs, 2-step DQN, reached 18 in this many steps.
BOOK_STEPS = 225_000
NATURE_WEIGHTS = 1_687_206
FRESH_SEEDS = range(200, 210)  # No setting was tuned on these.


def train(script: Path, out: Path, *flags: str) -> dict[str, Any]:
    command = [sys.executable, str(script), "--out", str(out), "--no-progress", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{script.name} failed: {done.stderr}")
    return dict(json.loads((out / "result.json").read_text()))


def ladder(options: Options) -> None:
    def per_step(script: Path, *flags: str) -> float:
        budget = ("--minutes", str(0.6 * options.scale), "--warmup", "100", "--eval-episodes", "1")
        with tempfile.TemporaryDirectory() as folder:
            result = train(script, Path(folder), *budget, *flags)
        return float(result["training_seconds"] / max(result["steps"], 1) * 1e6)

    conv = ("--pixels", "conv", "--frame-size", "84", "--hidden", "512")
    rounds = {"01_baseline, Nature net": functools.partial(per_step, SCRIPTS[0], *conv)}
    rounds |= {script.stem: functools.partial(per_step, script) for script in SCRIPTS}
    compare("Train on Pong", "µs per step", rounds, options.repeats)


def pong(options: Options) -> None:
    seeds = list(FRESH_SEEDS[: 2 * options.repeats])

    def fast(folder: Path) -> float:
        seed, started = seeds.pop(0), time.perf_counter()
        result = train(SCRIPTS[-1], folder / f"fast-pong-{seed}", "--seed", str(seed))
        seconds = time.perf_counter() - started
        steps, score = result["steps"], result["eval_mean"]
        print(f"Seed {seed}: {score:+.2f} after {steps:,} steps, {seconds:.0f} s.", flush=True)
        return seconds if result["passed"] else float("inf")

    with tempfile.TemporaryDirectory() as scratch:
        rounds: dict[str, Round] = {"ptan2": lambda: fast(Path(options.runs or scratch))}
        if installed("ptan"):
            rounds[f"ptan, projected to {BOOK_STEPS:,} steps"] = lambda: (
                BOOK_STEPS * book_step(300, threads=os.cpu_count() or 1)
            )
        compare("Pong to +18", "seconds", rounds, len(seeds))


def nature(options: Options) -> None:
    """Chapter 8's plain DQN with the book's net, and one batch-32 update for each step of Pong."""
    updates = options.size(300, 2)
    ours = functools.partial(
        scripts.per_update, scripts.sample("rainbow/01_dqn_basic.py"), updates, options.device,
        NATURE_WEIGHTS, preset="book", env="Pong", warmup=100, replay_size=10_000,
    )  # fmt: skip
    rounds: dict[str, Round] = {
        "ptan2": ours,
        "ptan2 --precision float32": functools.partial(ours, precision="float32"),
    }
    if installed("ptan") and options.device == "cpu":
        rounds["ptan"] = lambda: book_step(updates, threads=1) * 1e6
    compare(f"The Nature net on Pong, on {options.device}", "µs per step", rounds, options.repeats)


def book_step(updates: int, threads: int) -> float:
    """Seconds for a step of the book's PTAN loop, which has the Nature net and one update."""
    from ptan.common.wrappers import wrap_dqn

    net = nn.Sequential(nets.ConvEncoder((4, 84, 84)), nets.MLP(3136, [512], 6))
    run, _ = learning.with_ptan(updates, wrap_dqn(gym.make("PongNoFrameskip-v4")), net, 32)
    torch.set_num_threads(threads)
    started = time.perf_counter()
    run()
    torch.set_num_threads(1)
    return (time.perf_counter() - started) / updates
