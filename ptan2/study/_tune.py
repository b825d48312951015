"""Searching for good settings, and testing the winner on seeds that the search never saw."""

import json
from collections.abc import Mapping
from concurrent.futures import as_completed
from pathlib import Path
from typing import Any

import tomli_w
from tqdm import tqdm

from ptan2._runs._folder import hold
from ptan2._util import _checks, _sizes
from ptan2._util._files import PathLike, reading_json, replacing, write_json
from ptan2.errors import InputError
from ptan2.run import read_settings
from ptan2.study._compare import Comparison, compare
from ptan2.study._plan import MOST_RUNS, Job, Study
from ptan2.study._space import Space, default_space, extremes
from ptan2.study._sweep import sweep, threads
from ptan2.study._trials import Search
from ptan2.study._workspace import Workspace

FORMAT_VERSION = 1
_EVALUATIONS = 10
_FRESH_SEEDS_FROM = 1_000_000
_NOT_TUNED = ("env", "agent", "steps", "seed", "eval_every", "script")


def tune(
    env: str,
    agent: str,
    trials: int,
    steps: int,
    out: PathLike,
    *,
    space: Space | PathLike | None = None,
    jobs: int = 1,
    seeds: int = 5,
    seed: int = 0,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Search with Optuna, write `out`/best.toml, and compare the winner with the defaults.

    Called again it goes on where it stopped, and with more `trials` it searches further.

    Args:
        steps: The budget of each trial.
        space: For each setting to tune, a list of values, or a dict of `low`, `high` and perhaps
            `log`. It may be the path of a TOML file of those. By default, the agent's own.
        jobs: Runs at a time.
        seeds: On this many fresh seeds, the winner and the defaults are each trained again.
        settings: Further settings of `ptan2 train`, which are held fixed.
    """
    optuna = _checks.import_extra("optuna", "Tuning", "tune")
    trials = _sizes.limited("--trials", trials, MOST_RUNS)
    jobs = _sizes.limited("--jobs", jobs, _sizes.PROCESSES)
    seeds, seed = _sizes.limited("--seeds", seeds, MOST_RUNS), _checks.count("--seed", seed, 0)
    steps = _checks.count("--steps", steps)
    if "script" in settings:
        raise InputError("Tuning is for the agents of ptan2 train, so it takes no script.")
    if isinstance(every := settings.get("eval_every"), int | float) and every > steps:
        raise InputError("eval_every is above --steps, so no trial would have a score.")
    if settings.get("eval_episodes") == 0:
        raise InputError("With eval_episodes at 0, no trial would have a score.")
    given = {**settings, "env": env, "agent": agent, "steps": steps}
    space = _checked_space(space, given)
    # Pruning compares trials at the same steps, so none may skip an evaluation.
    period = every if every not in (None, "None") else max(steps // _EVALUATIONS, 1)
    watched = {**given, "eval_every": period, "eval_from": None}

    out = Path(out)
    workspace = Workspace(out / "trials")
    workspace.check(_samples(watched, space))
    with hold(out):
        _refuse_another_search(out / "tune.json", {**given, "seed": seed, "space": dict(space)})
        workspace.path.mkdir(exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        search = Search(optuna, workspace, watched, space, seed)
        bar = tqdm(total=trials, initial=search.ended, unit="trial", disable=not progress)
        with bar, threads(jobs) as (pool, stopping):
            left = [pool.submit(search.run_trial, stopping) for _ in range(search.ended, trials)]
            for future in as_completed(left):
                future.result()
                bar.update()
        winner, best = search.best()
        with replacing(out / "best.toml") as file:
            tomli_w.dump(_for_toml(given | best), file)

        fresh = [seed + _FRESH_SEEDS_FROM + i for i in range(seeds)]
        rivals = Study(watched, {"seed": fresh}, {"defaults": {}, f"tuned, {winner}": best})
        summary = sweep(rivals, out / "fresh", jobs, progress=progress)
    if not (names := summary.finished + summary.skipped):
        raise InputError(f"{out / 'best.toml'} is written, but no fresh seed finished. {summary}")
    comparison = compare([out / "fresh" / name for name in names])
    failures = {k: v for k, v in search.outcomes().items() if v not in ("finished", "pruned")}
    comparison.notes += [
        f"{name} failed: {why}" for name, why in (failures | summary.failed).items()
    ]
    return comparison


def _for_toml(settings: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null. So --config reads the word None as one, and takes a dict as JSON."""
    plain: dict[str, Any] = json.loads(json.dumps(settings, default=str))
    for name, value in plain.items():
        if value is None:
            plain[name] = "None"
        elif isinstance(value, dict):
            plain[name] = json.dumps(value)
    return plain


def _checked_space(space: Space | PathLike | None, given: dict[str, Any]) -> Space:
    if space is None:
        space = {k: v for k, v in default_space(given["agent"]).items() if k not in given}
    elif not isinstance(space, Mapping):
        space = read_settings(space)
    if not space:
        raise InputError("The search space is empty, so there is nothing to tune.")
    for name in space:
        if name in given or name in _NOT_TUNED:
            raise InputError(f"{name} is the same in every trial, so leave it out of the space.")
    return space


def _samples(fixed: dict[str, Any], space: Space) -> list[Job]:
    """The defaults, and each value of the space that could be refused."""
    variants: dict[str, dict[str, Any]] = {"the fixed settings": {}}
    for name, options in space.items():
        variants |= {f"{name} = {value}": {name: value} for value in extremes(name, options)}
    return [Job(str(j.variant), None, j.settings) for j in Study(fixed, {}, variants).jobs()]


def _refuse_another_search(path: Path, search: dict[str, Any]) -> None:
    """Trials under other settings would be ranked against these as if they were alike."""
    new = json.loads(json.dumps(search, default=str))  # As the file gives it back.
    if not path.exists():
        write_json(path, FORMAT_VERSION, new)
        return
    with reading_json(path, FORMAT_VERSION) as old:
        for key in sorted({*old, *new} - {"format_version"}):
            if old.get(key) != new.get(key):
                raise InputError(
                    f"The search in {path.parent} has {key} = {old.get(key)!r}, and cannot change "
                    f"to {new.get(key)!r}. Choose another --out."
                )
