"""Run an experiment over its seeds, and rewrite its table and plot in docs/.

Finished runs are kept and unfinished ones are resumed, so it can be stopped and started again.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from ptan2.run import plot, read_episodes

SAMPLES = Path(__file__).resolve().parent

Results = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Experiment:
    rows: dict[str, str]
    """For each row's name, a script of this folder or `train`, and its flags."""
    seeds: int
    picture: str | None = "curves"


def rainbow(flags: str = "") -> dict[str, str]:
    return {
        path.stem: f"rainbow/{path.name} {flags}" for path in sorted(SAMPLES.glob("rainbow/0*"))
    }


def env_counts(env: str) -> dict[str, str]:
    return {str(n): f"train {env} --agent dueling --n-envs {n}" for n in (1, 2, 4, 8, 16)}


PRESETS = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3")
EXPERIMENTS = {
    "cartpole": Experiment(rainbow() | {"06_own_engine": "tour/06_own_engine.py"}, 3, None),
    "presets": Experiment({env: f"train {env}" for env in PRESETS}, 3, None),
    "rainbow-pong": Experiment({"08_dqn_rainbow": "rainbow/08_dqn_rainbow.py --env Pong"}, 1),
    "chapter-8": Experiment(rainbow("--env Pong --steps 100000 --eval-from 99"), 1),
    "breakout": Experiment(
        {"Breakout": "speedup/05_fast_pong.py --env Breakout --steps 100000"}, 1
    ),
    "envs-cartpole": Experiment(env_counts("CartPole-v1"), 3, "costs"),
    "envs-lunarlander": Experiment(env_counts("LunarLander-v3"), 2, "costs"),
}


def finish(command: str, name: str, seed: int, folder: Path) -> dict[str, Any]:
    if not (folder / "result.json").exists():
        script, *flags = shlex.split(command)
        program = ["-m", "ptan2", "train"] if script == "train" else [str(SAMPLES / script)]
        flags += ["--name", name, "--seed", str(seed), "--no-progress", "--out", str(folder)]
        if (folder / "config.json").exists():
            flags = ["--resume", str(folder)]
        subprocess.run([sys.executable, *program, *flags], check=True)
    last = read_episodes(folder)["reward"][-10:].mean()
    return dict(json.loads((folder / "result.json").read_text()), last=last, folder=folder)


def table(results: Results) -> str:
    columns = {"eval_mean": ".1f", "last": ".1f", "steps": ",.0f", "wall_seconds": ",.0f"}
    lines = [
        "| | Passed | Evaluation | Last 10 training episodes | Steps | Seconds |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name, runs in results.items():
        passed = f"{sum(run['passed'] for run in runs)} of {len(runs)}"
        cells = [name, "no mark" if runs[0]["pass_mark"] is None else passed]
        for key, form in columns.items():
            values = [run[key] for run in runs]
            low, middle, high = (format(f(values), form) for f in (min, median, max))
            cells.append(middle if low == high else f"{middle} ({low} to {high})")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def plot_costs(results: Results, out: Path) -> None:
    figure = Figure(figsize=(8, 3), dpi=110, layout="constrained")
    labels = {"wall_seconds": "Seconds to solve", "steps": "Env steps to solve"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        values = [[run[key] for run in runs] for runs in results.values()]
        axes.plot(list(results), list(map(median, values)), "o-")
        axes.fill_between(list(results), list(map(min, values)), list(map(max, values)), alpha=0.15)
        axes.set(xlabel="Parallel envs", ylabel=label, ylim=(0, None))
    figure.savefig(out)


def publish(name: str, results: Results, docs: Path) -> None:
    """Replace what stands between `<!-- name -->` and the next `<!-- end -->`."""
    text, picture = table(results), docs / "figures" / f"{name}.png"
    print(text)
    if kind := EXPERIMENTS[name].picture:
        picture.parent.mkdir(parents=True, exist_ok=True)
        if kind == "costs":
            plot_costs(results, picture)
        else:
            plot([run["folder"] for runs in results.values() for run in runs], picture)
        text += f"\n\n![{name}](figures/{picture.name})"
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
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs: dict[str, list[Any]] = {name: [] for name in experiment.rows}
        for seed in range(args.seeds or experiment.seeds):
            for name, command in experiment.rows.items():
                jobs[name].append(pool.submit(finish, command, name, seed, root / f"{name}-{seed}"))
        try:
            results = {name: [job.result() for job in row] for name, row in jobs.items()}
        finally:
            pool.shutdown(cancel_futures=True)
    publish(args.experiment, results, args.docs)


if __name__ == "__main__":
    main()
