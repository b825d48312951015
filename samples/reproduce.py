"""Run an experiment over its seeds, and rewrite its table and plot in docs/.

Finished runs are kept and unfinished ones are resumed, so it can be stopped and started again.
"""

import argparse
import json
import math
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from _experiments import EXPERIMENTS, SAMPLES, Experiment
from matplotlib.figure import Figure

from ptan2.run import plot, read_episodes

Results = dict[str, list[dict[str, Any]]]


def program(command: str) -> list[str]:
    script, *flags = shlex.split(command)
    start = ["-m", "ptan2", "train"] if script == "train" else [str(SAMPLES / script)]
    return [sys.executable, *start, *flags]


def run_once(command: str, folder: Path, *more: str) -> None:
    """Fill the folder with a run or a dataset, unless that is done."""
    if not ((folder / "result.json").exists() or (folder / "data").exists()):
        command = command.replace("{runs}", shlex.quote(str(folder.parent)))
        flags = [*more, "--no-progress", "--out", str(folder)]
        if (folder / "config.json").exists():
            command, flags = command.split()[0], ["--resume", str(folder)]
        subprocess.run([*program(command), *flags], check=True)


def finish(command: str, name: str, seed: int, folder: Path, agent: bool) -> dict[str, Any]:
    """Only a run that trains an `agent` has scores."""
    run_once(command, folder, "--seed", str(seed), *(["--name", name] if agent else []))
    if not agent:
        return {"folder": folder}
    return dict(json.loads((folder / "result.json").read_text()), folder=folder)


def table(results: Results, experiment: Experiment) -> str:
    """A column that no run has a value for is left out."""
    rows = {name: [cells(run, experiment) for run in runs] for name, runs in results.items()}
    titles = list(dict.fromkeys(title for runs in rows.values() for run in runs for title in run))
    titles.sort(key=lambda title: title.startswith(("Steps", "Updates", "Seconds")))
    lines = [f"| | Passed | {' | '.join(titles)} |", "|---|" + "--:|" * (len(titles) + 1)]
    for name, runs in results.items():
        passed = f"{sum(run['passed'] for run in runs)} of {len(runs)}"
        line = [name, "no mark" if runs[0]["pass_mark"] is None else passed]
        line += [spread([run[title] for run in rows[name] if title in run]) for title in titles]
        lines.append(f"| {' | '.join(line)} |")
    return "\n".join(lines)


def cells(run: dict[str, Any], experiment: Experiment) -> dict[str, float]:
    """Counts are ints, and scores floats."""
    episodes, found = read_episodes(run["folder"]), {"Evaluation": run["eval_mean"]}
    found |= run.get("figures", {})
    if experiment.offline:
        found["The data's mean return"] = run["pass_mark"]
    elif len(episodes["reward"]) and not run.get("figures"):
        found["Last 10 training episodes"] = episodes["reward"][-10:].mean()
    found["Updates" if experiment.offline else "Steps"] = run["steps"]
    found["Seconds"] = round(run["wall_seconds"])
    if experiment.first_above is not None:
        successes = episodes["step"][episodes["reward"] > experiment.first_above]
        found["Steps to the first success"] = int(successes[0]) if len(successes) else math.inf
    return found


def spread(values: list[float]) -> str:
    """The median, and the range if there is one."""
    if not values:
        return ""
    form = ".2f" if max(map(abs, values)) <= 1 else ".1f"
    form = ",.0f" if any(isinstance(value, int) for value in values) else form
    low, middle, high = (
        format(f(values), form).replace("inf", "never") for f in (min, median, max)
    )
    return middle if low == high else f"{middle} ({low} to {high})"


def plot_costs(results: Results, out: Path) -> None:
    figure = Figure(figsize=(8, 3), dpi=110, layout="constrained")
    labels = {"wall_seconds": "Seconds to solve", "steps": "Env steps to solve"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        values = [[run[key] for run in runs] for runs in results.values()]
        axes.plot(list(results), list(map(median, values)), "o-")
        axes.fill_between(list(results), list(map(min, values)), list(map(max, values)), alpha=0.15)
        axes.set(xlabel="Parallel envs", ylabel=label, ylim=(0, None))
    figure.savefig(out)


def plot_beside_data(results: Results, out: Path) -> None:
    runs = [run for row in results.values() for run in row]
    figure = plot([run["folder"] for run in runs], evaluations=True)
    (axes,) = figure.axes
    axes.axhline(median(run["pass_mark"] for run in runs), color="grey", linestyle="--")
    axes.set(xlabel="Updates", title=f"{axes.get_title()} (dashed: the data's mean return)")
    figure.savefig(out)


def publish(name: str, results: Results, root: Path, docs: Path) -> None:
    """Replace what stands between `<!-- name -->` and the next `<!-- end -->`."""
    experiment, picture = EXPERIMENTS[name], docs / "figures" / f"{name}.png"
    folders = [run["folder"] for runs in results.values() for run in runs]
    parts = [table(results, experiment)] if experiment.scored else []
    if experiment.report:
        command = experiment.report.replace("{runs}", shlex.quote(str(root)))
        done = subprocess.run(program(command), check=True, stdout=subprocess.PIPE, text=True)
        output = done.stdout.strip()
        shown = output if output.startswith("|") else f"```text\n{output}\n```"
        parts.append(f"`{experiment.report.replace('{runs}/', '')}`:\n\n{shown}")
    print("\n\n".join(parts))
    if kind := experiment.picture:
        picture.parent.mkdir(parents=True, exist_ok=True)
        if kind == "costs":
            plot_costs(results, picture)
        elif experiment.offline:
            plot_beside_data(results, picture)
        elif kind in ("curves", "evaluations"):
            plot(folders, picture, smooth=experiment.smooth, evaluations=kind == "evaluations")
        else:
            shutil.copyfile(folders[0] / kind, picture)
        parts.append(f"![{name}](figures/{picture.name})")
    text = "\n\n".join(parts)
    block = re.compile(rf"(<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    for page in docs.glob("*.md"):
        new = block.sub(lambda match: f"{match[1]}\n{text}\n\n", page.read_text("utf-8"))
        page.write_text(new, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--seeds", type=int, help="use seeds 0 to SEEDS - 1")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the runs go")
    parser.add_argument("--docs", type=Path, default=SAMPLES.parent / "docs", help="the pages")
    args = parser.parse_args()
    if args.jobs < 1 or (args.seeds is not None and args.seeds < 1):
        parser.error("--seeds and --jobs must be at least 1")

    experiment, root = EXPERIMENTS[args.experiment], args.runs / args.experiment
    for name, command in experiment.before.items():
        run_once(command, root / name)
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs: dict[str, list[Any]] = {name: [] for name in experiment.rows}
        for seed in range(args.seeds or experiment.seeds):
            for name, command in experiment.rows.items():
                run = command, name, seed, root / f"{name}-{seed}", experiment.scored
                jobs[name].append(pool.submit(finish, *run))
        try:
            results = {name: [job.result() for job in row] for name, row in jobs.items()}
        finally:
            pool.shutdown(cancel_futures=True)
    publish(args.experiment, results, root, args.docs)


if __name__ == "__main__":
    main()
