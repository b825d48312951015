"""`ptan2 sweep`, `compare` and `tune`."""

import argparse
import sys
from pathlib import Path

from ptan2 import study
from ptan2.run import quote_path, read_settings


def sweep(options: argparse.Namespace) -> None:
    out = options.out or Path("runs", options.study.stem)
    progress = not options.no_progress
    summary = study.sweep(options.study, out, options.jobs, ray=options.ray, progress=progress)
    print(summary)
    if summary.failed:
        print(f"Their output is in {out / 'logs'}. The same command tries them again.")
        raise SystemExit(1)
    print(f"Compare them with: ptan2 compare {quote_path(out)}")


def compare(options: argparse.Namespace) -> None:
    comparison = study.compare(options.folders, options.score)
    for path in options.out:
        study.write_report(comparison, path)
    if options.json:
        print(study.as_json(comparison), end="")
        for note in comparison.notes:
            print(note, file=sys.stderr)
    else:
        print(study.as_markdown(comparison), end="")


def tune(options: argparse.Namespace) -> None:
    settings = read_settings(options.config) if options.config else {}
    names = ["env", "agent", "trials", "steps", "out", "space", "jobs", "seeds", "seed"]
    names += ["env_kwargs", "wrapper", "masks", "eval_episodes"]
    settings |= {name: value for name in names if (value := getattr(options, name)) is not None}
    settings["progress"] = not options.no_progress
    comparison = study.tune(**settings)
    print(study.as_markdown(comparison))
    print(f"Train with the winner: ptan2 train --config {quote_path(options.out / 'best.toml')}")
