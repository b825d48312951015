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
from dataclasses import dataclass, field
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
    seeds: int = 3
    picture: str | None = "curves"
    """curves, evaluations, costs, or the name of a picture in the first run's folder."""
    smooth: int = 10
    report: str | None = None
    """A script whose output goes below the table."""
    first_above: float | None = None
    """Add a column: the steps until a training episode first scored more than this."""
    offline: bool = False
    """The runs learn from a dataset, whose mean return is their pass mark."""
    before: dict[str, str] = field(default_factory=dict)
    """Folders to make first, and their commands. In any command, {runs} is where they are."""

    @property
    def scored(self) -> bool:
        return bool(self.rows) and self.picture in ("curves", "evaluations", "costs", None)


def scripts(pattern: str, flags: str = "") -> dict[str, str]:
    paths = sorted(SAMPLES.glob(f"{pattern}*.py"))
    return {path.stem: f"{path.parent.name}/{path.name} {flags}" for path in paths}


def env_counts(env: str) -> dict[str, str]:
    return {str(n): f"train {env} --agent dueling --n-envs {n}" for n in (1, 2, 4, 8, 16)}


def ways_to_explore(script: str, label: str, plain: str) -> dict[str, str]:
    ways = {plain: "--bonus none", "noisy": "--bonus none --noisy"}
    ways |= {bonus: f"--bonus {bonus}" for bonus in ("counts", "rnd", "icm")}
    return {f"{label}, {way}": f"exploration/{script} {flags}" for way, flags in ways.items()}


def offline(
    env: str, methods: str, seeds: int = 1, teacher: str = "", noise: str = ""
) -> Experiment:
    """Behaviour cloning, and each CQL method with and without its penalty, on the same data."""
    flags = f"--env {env}" + " --dataset {runs}/data" * bool(teacher)
    rows = scripts("offline/02", flags)
    for name, command in scripts(f"offline/0[{methods}]", flags).items():
        rows |= {name: command, f"{name}, no penalty": f"{command} --cql-weight 0"}
    record = f"offline/01_record.py --policy {{runs}}/teacher --steps 100000 {noise}"
    before = {"teacher": teacher, "data": record} if teacher else {}
    return Experiment(rows, seeds, "evaluations", offline=True, before=before)


PRESETS = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "LunarLander-v3")
EXPERIMENTS = {
    "gym_basics": Experiment({}, 1, None, report="gym_basics/02_random_agent.py"),
    "torch_basics": Experiment(scripts("torch_basics/03"), 1, "grid.png"),
    "cross_entropy": Experiment(scripts("cross_entropy/0"), smooth=100),
    "value_iteration": Experiment(scripts("value_iteration/0"), picture="evaluations"),
    "q_learning": Experiment(scripts("q_learning/0"), picture="evaluations"),
    "policy_gradient": Experiment(
        scripts("policy_gradient/0[1-3]"), report="policy_gradient/04_gradient_variance.py"
    ),
    "actor_critic": Experiment(scripts("actor_critic/0")),
    "a2c-pong": Experiment(scripts("actor_critic/01", "--env Pong --steps 1000000"), 1),
    "continuous": Experiment(scripts("continuous/0"), picture="evaluations"),
    "trust_region": Experiment(scripts("trust_region/0"), picture="evaluations"),
    "ppo-hopper": Experiment(scripts("trust_region/01", "--env Hopper-v5"), 1, smooth=30),
    "black_box": Experiment(scripts("black_box/0"), smooth=32),
    "black-box-cheetah": Experiment(
        scripts("black_box/0[34]", "--env HalfCheetah-v5"),
        smooth=32,
        report="gym_basics/02_random_agent.py --env HalfCheetah-v5",
    ),
    "exploration": Experiment(
        ways_to_explore("02_dqn.py", "DQN", "epsilon")
        | ways_to_explore("03_ppo.py", "PPO", "plain"),
        picture="evaluations",
        first_above=-200,
    ),
    "river-swim": Experiment({}, 1, None, report="exploration/01_river_swim.py"),
    "beyond_rainbow": Experiment(
        scripts("beyond_rainbow/0")
        | {"DQN, no velocities": "rainbow/02_dqn_n_steps.py --env ptan2/CartPoleNoVelocity-v1"},
        picture="evaluations",
    ),
    "offline-cartpole": offline("CartPole-v1", "34", seeds=3),
    "offline-pendulum": offline("Pendulum-v1", "5", seeds=3),
    "offline-lunarlander": offline("LunarLander-v3", "34"),
    "offline-hopper": offline(
        "Hopper-v5", "5", teacher="trust_region/01_ppo.py --env Hopper-v5", noise="--std 0.1"
    ),
    "offline-pong": offline(
        "Pong", "3", teacher="speedup/05_fast_pong.py --seed 1", noise="--epsilon 0.1"
    ),
    "rainbow": Experiment(scripts("rainbow/0") | scripts("tour/06"), 3, None),
    "presets": Experiment({env: f"train {env}" for env in PRESETS}, 3, None),
    "rainbow-pong": Experiment(scripts("rainbow/08", "--env Pong"), 1),
    "chapter-8": Experiment(scripts("rainbow/0", "--env Pong --steps 100000 --eval-from 99"), 1),
    "breakout": Experiment(
        {"Breakout": "speedup/05_fast_pong.py --env Breakout --steps 100000"}, 1
    ),
    "envs-cartpole": Experiment(env_counts("CartPole-v1"), 3, "costs"),
    "envs-lunarlander": Experiment(env_counts("LunarLander-v3"), 2, "costs"),
}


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
    scores = read_episodes(folder)["reward"][-10:]
    last = scores.mean() if len(scores) else math.nan
    return dict(json.loads((folder / "result.json").read_text()), last=last, folder=folder)


def table(results: Results, offline: bool) -> str:
    beside, titles = "last", "Last 10 training episodes | Steps"
    if offline:
        beside, titles = "pass_mark", "The data's mean return | Updates"
    columns = {"eval_mean": ".1f", beside: ".1f", "steps": ",.0f", "wall_seconds": ",.0f"}
    lines = [f"| | Passed | Evaluation | {titles} | Seconds |", "|---|--:|--:|--:|--:|--:|"]
    for name, runs in results.items():
        passed = f"{sum(run['passed'] for run in runs)} of {len(runs)}"
        cells = [name, "no mark" if runs[0]["pass_mark"] is None else passed]
        for key, form in columns.items():
            values = [run[key] for run in runs]
            form = ".2f" if form == ".1f" and max(map(abs, values)) <= 1 else form
            low, middle, high = (format(f(values), form) for f in (min, median, max))
            cells.append(middle if low == high else f"{middle} ({low} to {high})")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def with_first_success(table: str, results: Results, score: float) -> str:
    def steps(run: dict[str, Any]) -> float:
        episodes = read_episodes(run["folder"])
        return float(min(episodes["step"][episodes["reward"] > score], default=math.inf))

    column = ["Steps to the first success", "--:"]
    for runs in results.values():
        firsts = list(map(steps, runs))
        low, middle, high = (
            f"{f(firsts):,.0f}".replace("inf", "never") for f in (min, median, max)
        )
        column.append(middle if low == high else f"{middle} ({low} to {high})")
    return "\n".join(f"{a} {b} |" for a, b in zip(table.splitlines(), column, strict=True))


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


def publish(name: str, results: Results, docs: Path) -> None:
    """Replace what stands between `<!-- name -->` and the next `<!-- end -->`."""
    experiment, picture = EXPERIMENTS[name], docs / "figures" / f"{name}.png"
    folders = [run["folder"] for runs in results.values() for run in runs]
    parts = [table(results, experiment.offline)] if experiment.scored else []
    if experiment.first_above is not None:
        parts = [with_first_success(parts[0], results, experiment.first_above)]
    if experiment.report:
        done = subprocess.run(
            program(experiment.report), check=True, stdout=subprocess.PIPE, text=True
        )
        output = done.stdout.strip()
        shown = output if output.startswith("|") else f"```text\n{output}\n```"
        parts.append(f"`{experiment.report}`:\n\n{shown}")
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
    publish(args.experiment, results, args.docs)


if __name__ == "__main__":
    main()
