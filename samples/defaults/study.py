"""Score the default settings on envs that have no presets, beside stable-baselines3.

A score is the share of the way from random play to a solution, from 0 to 1. Each run is added to
the results file as it ends, so the same command goes on from where it was stopped.
"""

import csv
import dataclasses
import functools
import itertools
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import tyro
from unseen.contenders import CONTENDERS
from unseen.suite import HELD_OUT, PROBLEMS, TUNING, Problem

from ptan2.errors import InputError
from ptan2.run import command_line

HALVES = {"tuning": TUNING, "held-out": HELD_OUT}


@dataclasses.dataclass
class Options:
    agents: tuple[str, ...] = tuple(CONTENDERS)  # Who takes part.
    half: Literal["tuning", "held-out", "both"] = "both"  # The envs.
    envs: tuple[str, ...] = ()  # Only these of them, by name.
    seeds: tuple[int, ...] = (0, 1, 2)  # One run for each.
    results: Path = Path("runs/defaults.csv")  # A row for each run.


@dataclasses.dataclass
class Result:
    agent: str
    env: str
    seed: int
    score: float
    share: float
    steps: int
    seconds: float


def main(options: Options) -> None:
    for names, known in ((options.agents, CONTENDERS), (options.envs, PROBLEMS)):
        if unknown := set(names) - known.keys():
            raise InputError(f"There is no {unknown.pop()!r}. Choose from {', '.join(known)}.")
    problems = HALVES.get(options.half, PROBLEMS)
    envs = [env for env in problems if env in (options.envs or problems)]
    results = read(options.results)
    done = {(result.agent, result.env, result.seed) for result in results}
    for seed, env, agent in itertools.product(options.seeds, envs, options.agents):
        if (agent, env, seed) not in done and can_act(agent, problems[env]):
            results.append(measure(agent, env, seed))
            append(options.results, results[-1])
            print(results[-1], flush=True)
    for title, half in HALVES.items():
        print_table(title, half, results)


def can_act(agent: str, problem: Problem) -> bool:
    with problem.make() as env:
        actions = env.action_space
    return isinstance(actions, CONTENDERS[agent].actions)


@functools.cache
def marks_of(env: str) -> tuple[float, float]:
    return PROBLEMS[env].random_and_solved()


def measure(agent: str, env: str, seed: int, **settings: object) -> Result:
    problem, (random, solved) = PROBLEMS[env], marks_of(env)
    started = time.monotonic()
    act, steps = CONTENDERS[agent].train(problem, solved, seed, **settings)
    seconds = round(time.monotonic() - started, 1)
    score = problem.score(act)
    share = min(max((score - random) / (solved - random), 0.0), 1.0)
    return Result(agent, env, seed, float(f"{score:.6g}"), round(share, 3), steps, seconds)


def read(path: Path) -> list[Result]:
    if not path.exists():
        return []
    kinds = (str, str, int, float, float, int, float)
    try:
        _, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        return [
            Result(*(kind(cell) for kind, cell in zip(kinds, row, strict=True)))
            for row in rows
            if row
        ]
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} is not as this script wrote it: {error}.") from error


def append(path: Path, result: Result) -> None:
    rows = [] if path.exists() else [[field.name for field in dataclasses.fields(result)]]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([*rows, dataclasses.astuple(result)])


def print_table(title: str, half: Mapping[str, Problem], results: list[Result]) -> None:
    """Each env's mean share over its seeds, and then each agent's mean over its envs."""
    shares: dict[str, dict[str, list[float]]] = {}
    for result in results:
        if result.env in half:
            shares.setdefault(result.agent, {}).setdefault(result.env, []).append(result.share)
    means = {
        agent: {env: statistics.mean(seeds) for env, seeds in shares[agent].items()}
        for agent in CONTENDERS
        if agent in shares
    }
    if not means:
        return
    print(f"\n| Env ({title}) | {' | '.join(means)} |\n|---|{'--:|' * len(means)}")
    for env in half:
        cells = [f"{by_env[env]:.2f}" if env in by_env else "" for by_env in means.values()]
        if any(cells):
            print(f"| {env} | {' | '.join(cells)} |")
    overall = [f"{statistics.mean(by_env.values()):.2f}" for by_env in means.values()]
    print(f"| Mean | {' | '.join(overall)} |")


if __name__ == "__main__":
    with command_line():
        main(tyro.cli(Options, description=__doc__))
