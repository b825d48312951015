"""Run one of the studies in samples/studies, and rewrite its table and plots in the manual.

The runs are those of `ptan2 sweep`, so it can be stopped and started again.
"""

import argparse
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

from ptan2.run import command_line, plot, plot_logged, read_episodes
from ptan2.study import Study, as_markdown, compare, read_study, sweep, write_report

SAMPLES = Path(__file__).resolve().parent
STUDIES = {path.stem: path for path in sorted(SAMPLES.glob("studies/*.toml"))}

Results = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Notes:
    """A study's [notes], which say how to publish it. Each of its variants is a row."""

    compared: bool = False
    """Publish `ptan2 compare`'s table and picture, of last policies with their intervals. It is
    for runs that use their whole budget. Otherwise the table says how soon each run passed."""
    published: dict[str, float] = field(default_factory=dict)
    """With `compared`: for some rows, the mean score that others published at the same steps."""
    by_time: bool = False
    """With `compared`: add a picture of the evaluations by wall time."""
    picture: str | None = None
    """curves, evaluations, or the name of a picture in the first run's folder."""
    smooth: int = 10
    logged: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Further pictures, of diagnostics, for the page's own text to show. Each is saved as
    STUDY-KEY.png. It has the `names` that `plot_logged` takes, and may keep to some `rows`."""
    report: str | None = None
    """A script of this folder and its flags, whose output goes below the table."""
    first_above: float | None = None
    """Add a column: the steps until a training episode first scored more than this."""
    offline: bool = False
    """The runs learn from a dataset, whose mean return is their pass mark."""
    before: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Folders to make first, and their settings."""


def run_all(study: Study, root: Path, jobs: int) -> None:
    summary = sweep(study, root, jobs)
    if summary.failed:
        raise SystemExit(str(summary))


def results_of(study: Study, root: Path) -> Results:
    """For each variant, its runs' folders and, if they train an agent, their result.json.

    Scores on different envs cannot be pooled, so with envs in the grid a variant has a row on each.
    """
    results: Results = {}
    for job in study.jobs() if study.variants else ():
        path = root / job.name / "result.json"
        scores = json.loads(path.read_bytes()) if path.exists() else {}
        row = f"{job.variant} on {job.settings['env']}" if "env" in study.grid else str(job.variant)
        results.setdefault(row, []).append({**scores, "folder": path.parent})
    return results


def folders_in(results: Results) -> list[Path]:
    return [run["folder"] for runs in results.values() for run in runs]


def table(results: Results, notes: Notes) -> str:
    """A column that no run has a value for is left out."""
    rows = {name: [cells(run, notes) for run in runs] for name, runs in results.items()}
    titles = list(dict.fromkeys(title for runs in rows.values() for run in runs for title in run))
    titles.sort(key=lambda title: title.startswith(("Steps", "Updates", "Seconds")))
    lines = [f"| | Passed | {' | '.join(titles)} |", "|---|" + "--:|" * (len(titles) + 1)]
    for name, runs in results.items():
        passed = f"{sum(run['passed'] for run in runs)} of {len(runs)}"
        line = [name, "no mark" if runs[0]["pass_mark"] is None else passed]
        line += [spread([run[title] for run in rows[name] if title in run]) for title in titles]
        lines.append(f"| {' | '.join(line)} |")
    return "\n".join(lines)


def cells(run: dict[str, Any], notes: Notes) -> dict[str, float]:
    """Counts are ints, and scores floats."""
    episodes, found = read_episodes(run["folder"]), {"Evaluation": run["eval_mean"]}
    found |= run.get("figures", {})
    if notes.offline:
        found["The data's mean return"] = run["pass_mark"]
    elif len(episodes["reward"]) and not run.get("figures"):
        found["Last 10 training episodes"] = episodes["reward"][-10:].mean()
    found["Updates" if notes.offline else "Steps"] = run["steps"]
    found["Seconds"] = round(run["wall_seconds"])
    if notes.first_above is not None:
        successes = episodes["step"][episodes["reward"] > notes.first_above]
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


def plot_beside_data(results: Results, out: Path) -> None:
    runs = [run for row in results.values() for run in row]
    figure = plot([run["folder"] for run in runs], evaluations=True)
    (axes,) = figure.axes
    axes.axhline(median(run["pass_mark"] for run in runs), color="grey", linestyle="--")
    axes.set(xlabel="Updates", title=f"{axes.get_title()} (dashed: the data's mean return)")
    figure.savefig(out)


def compared(results: Results, notes: Notes, picture: Path) -> list[str]:
    """The paragraphs of a study that ranks its variants. It draws their picture too."""
    comparison = compare(folders_in(results))
    write_report(comparison, picture)
    parts = [as_markdown(comparison).strip()]
    if notes.published:
        parts.append(beside_published(results, notes.published))
    parts.append(link_to(picture))
    if notes.by_time:
        timed = picture.with_stem(f"{picture.stem}-time")
        plot(folders_in(results), timed, x="time", evaluations=True)
        parts.append(link_to(timed))
    return parts


def beside_published(results: Results, published: dict[str, float]) -> str:
    lines = ["| | Our mean | Published mean | Share |", "|---|--:|--:|--:|"]
    for row, theirs in published.items():
        ours = fmean(run["last_eval_mean"] for run in results[row])
        lines.append(f"| {row} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.0%} |")
    return "\n".join(lines)


def summarised(results: Results, notes: Notes, root: Path, picture: Path) -> list[str]:
    """The paragraphs of any other study. It draws the picture if the notes ask for one."""
    folders = folders_in(results)
    scored = folders and (folders[0] / "result.json").exists()
    parts = [table(results, notes)] if scored else []
    if notes.report:
        script, *flags = (word.replace("{out}", str(root)) for word in shlex.split(notes.report))
        command = [sys.executable, str(SAMPLES / script), *flags]
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
        output = done.stdout.strip()
        shown = output if output.startswith("|") else f"```text\n{output}\n```"
        parts.append(f"`{notes.report.replace('{out}/', '')}`:\n\n{shown}")
    if kind := notes.picture:
        if notes.offline:
            plot_beside_data(results, picture)
        elif kind in ("curves", "evaluations"):
            plot(folders, picture, smooth=notes.smooth, evaluations=kind == "evaluations")
        else:
            shutil.copyfile(folders[0] / kind, picture)
        parts.append(link_to(picture))
    return parts


def link_to(picture: Path) -> str:
    return f"![{picture.stem}](figures/{picture.name})"


def publish(name: str, results: Results, notes: Notes, root: Path, docs: Path) -> None:
    """Replace what stands between `<!-- name -->` and the next `<!-- end -->`.

    That may be on a page of `docs`, or on a chapter's page in the samples folder beside it.
    """
    picture = docs / "figures" / f"{name}.png"
    picture.parent.mkdir(parents=True, exist_ok=True)
    if notes.compared:
        parts = compared(results, notes, picture)
    else:
        parts = summarised(results, notes, root, picture)
    for key, wanted in notes.logged.items():
        folders = folders_in({row: results[row] for row in wanted.get("rows", results)})
        plot_logged(folders, wanted["names"], picture.with_stem(f"{name}-{key}"), notes.smooth)
    text = "\n\n".join(parts)
    print(text)
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    for page in [*docs.glob("*.md"), *docs.parent.glob("samples/*/README.md")]:
        old = page.read_text("utf-8")
        if found := block.search(old):
            figures = Path(os.path.relpath(picture.parent, page.parent)).as_posix()
            linked = text.replace("](figures/", f"]({figures}/")
            page.write_text(f"{old[: found.start()]}\n{linked}\n\n{old[found.end() :]}", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", type=int, help="use seeds 0 to SEEDS - 1")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the runs go")
    parser.add_argument("--docs", type=Path, default=SAMPLES.parent / "docs", help="the pages")
    args = parser.parse_args()
    if args.jobs < 1 or (args.seeds is not None and args.seeds < 1):
        parser.error("--seeds and --jobs must be at least 1")

    study, root = read_study(STUDIES[args.study]), args.runs / args.study
    notes = Notes(**study.notes)
    if args.seeds:
        study.grid["seed"] = list(range(args.seeds))
    for name, settings in notes.before.items():
        if not (root / name / "data").exists():  # A dataset that has been recorded.
            run_all(Study(variants={name: settings}, folder=study.folder), root, 1)
    if study.variants:
        run_all(study, root, args.jobs)
    publish(args.study, results_of(study, root), notes, root, args.docs)


if __name__ == "__main__":
    with command_line():
        main()
