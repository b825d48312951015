"""Measure what --demos gains: start four agents from a good rule's logs, a mediocre one's, or none.

A share is of the way from random play to the good rule. Each run is added to the results file as it
ends, so the same command goes on from where it was stopped.
"""

import contextlib
import csv
import io
import itertools
import json
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import tyro
from unseen import operations, plants
from unseen.suite import Actor, Problem

import ptan2
from ptan2 import evaluate
from ptan2.run import command_line

STARTS = ("good", "mediocre", "nothing")
PASS_SHARE = 0.95
LOGGED_EPISODES = 100


@dataclass(frozen=True)
class Case:
    """`steps` is the budget from nothing. A run from good logs takes an eighth of it."""

    agent: str
    problem: Problem
    good: Actor
    mediocre: Actor
    steps: int
    eval_every: int


def swing(seen: np.ndarray) -> int:
    """Push the way that the car is rolling."""
    return 2 if seen[1] > 0 else 0


def swing_lazily(seen: np.ndarray) -> int:
    """The same, but on the way back it pushes only once the car is quick."""
    return 2 if seen[1] > 0 else int(seen[1] < -0.01)


CASES = {
    "Inventory": Case(
        "ppo",
        Problem(operations.Inventory),
        operations.Inventory.rule,
        lambda seen: max(operations.Inventory.rule(seen) - 2, 0),
        150_000,
        2048,
    ),
    "MountainCar": Case(
        "rainbow", Problem(lambda: gym.make("MountainCar-v0")), swing, swing_lazily, 100_000, 2000
    ),
    "Battery": Case(
        "sac",
        Problem(plants.Battery),
        plants.Battery.rule,
        lambda seen: plants.Battery.rule(seen) / 4,
        20_000,
        500,
    ),
    "Thermostat": Case(
        "td3",
        Problem(plants.Thermostat),
        plants.Thermostat.rule,
        lambda seen: plants.Thermostat.rule(seen) / 2,
        20_000,
        500,
    ),
}


@dataclass
class Options:
    envs: tuple[str, ...] = tuple(CASES)  # Only these.
    starts: tuple[str, ...] = STARTS  # Whose logs the runs start from.
    seeds: tuple[int, ...] = (0, 1, 2)  # One run for each.
    results: Path = Path("runs/from-logs.jsonl")  # A line for each run.


def measure(env: str, start: str, seed: int, **settings: Any) -> dict[str, Any]:
    case = CASES[env]
    problem = case.problem
    random, good = problem.score(), problem.score(case.good)
    rule = {"good": case.good, "mediocre": case.mediocre}.get(start)
    quiet = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stdout(quiet),
        contextlib.redirect_stderr(quiet),
    ):
        folder = Path(scratch)
        if rule is not None:
            settings["demos"] = logs = folder / "logs.csv"
            evaluate.score_policy(rule, LOGGED_EPISODES, seed, env=problem.make, trace=logs)
        result = ptan2.train(
            problem.make,
            case.agent,
            seed=seed,
            steps=case.steps // 8 if start == "good" else case.steps,
            stop_early=start != "good",
            pass_mark=random + PASS_SHARE * (good - random),
            eval_every=case.eval_every,
            compile=False,
            device="cpu",
            progress=False,
            out=folder / "run",
            **settings,
        )
        with (folder / "run/evaluations.csv").open(encoding="utf-8") as file:
            scores = [float(row["reward"]) for row in csv.DictReader(file)]
    rule_score = random if rule is None else problem.score(rule)
    rule_share, *shares = ((np.array([rule_score, *scores]) - random) / (good - random)).round(3)
    return dict(
        env=env, start=start, seed=seed, steps=result["steps"], rule=rule_share, shares=shares
    )


def main(options: Options) -> None:
    path = options.results
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    runs = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    done = {(run["seed"], run["env"], run["start"]) for run in runs}
    for seed, env, start in itertools.product(options.seeds, options.envs, options.starts):
        if (seed, env, start) not in done:
            runs.append(measure(env, start, seed))
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps(runs[-1]), file=file)
    print("| Env | Agent | Logs | The rule's share | Lowest evaluation | Best | Steps |")
    print("|---|---|---|--:|--:|--:|--:|")
    for env, start in itertools.product(options.envs, options.starts):
        alike = [run for run in runs if (run["env"], run["start"]) == (env, start)]
        lowest = min(min(run["shares"]) for run in alike)
        best = statistics.median(max(run["shares"]) for run in alike)
        steps = statistics.median(run["steps"] for run in alike)
        figures = f"{alike[0]['rule']:.2f} | {lowest:.2f} | {best:.2f} | {steps:,.0f}"
        print(f"| {env} | {CASES[env].agent} | {start} | {figures} |")


if __name__ == "__main__":
    with command_line():
        main(tyro.cli(Options, description=__doc__))
