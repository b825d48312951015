"""The subcommands and their arguments. It imports no torch, so help and refusals are quick."""

import argparse
import contextlib
import json
from pathlib import Path
from typing import Any, NoReturn

from ptan2._util._version import __version__

_FOLDER = "a run folder, or a policy file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")


def parser() -> argparse.ArgumentParser:
    """Each subcommand sets `run` to the module:function that takes its options."""
    description = "Train agents, and then score, watch, export and compare them."
    main = _Parser(prog="ptan2", description=description)
    main.add_argument("--version", action="version", version=__version__)
    commands = main.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="train an agent: ptan2 train ENV --agent NAME")
    for add in (_add_copy, _add_policy_commands, _add_plot, _add_study_commands):
        add(commands)
    return main


def _add_copy(commands: Any) -> None:
    copy = commands.add_parser("copy", help="write an agent's recipe as a script, to edit")
    copy.add_argument("agent", help="any name that ptan2 train takes, such as td3 or ppo+memory")
    copy.add_argument("file", help="the script to write, which must not exist yet")
    copy.set_defaults(run="ptan2.cli._copy:copy")


def _add_policy_commands(commands: Any) -> None:
    play = commands.add_parser("play", help="play a run's policy")
    play.add_argument("folder", help=_FOLDER)
    play.add_argument("--video", help="record into this .gif or .mp4 file, and open no window")
    play.add_argument("--episodes", type=int, default=1, help="games to play (default: 1)")
    play.add_argument("--seed", type=int, default=0, help="the env's seed (default: 0)")
    play.add_argument("--device", default="cpu", help="where the net runs (default: cpu)")
    play.set_defaults(run="ptan2.cli._policies:play")

    score = commands.add_parser("eval", help="score a run's policy, with an interval")
    score.add_argument("folder", help=_FOLDER)
    score.add_argument("--episodes", type=int, default=20, help="games to play (default: 20)")
    score.add_argument("--json", action="store_true", help="print JSON, with every score")
    score.add_argument("--seed", type=int, default=0, help="the env's seed (default: 0)")
    score.add_argument("--env", help="another env, which gets none of the saved arguments")
    score.add_argument(
        "--env-kwargs",
        type=_json_object,
        metavar="JSON",
        help="arguments of the env, over the saved ones, such as '{\"size\": 8}'",
    )
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    score.add_argument(
        "--wrapper", **several, metavar="MODULE:CLASS", help="wrappers around the saved ones"
    )
    score.add_argument(
        "--info-keys", **several, metavar="KEY", help="numbers in info, beside the run's own"
    )
    score.add_argument(
        "--eval-max-steps", type=int, metavar="STEPS", help="cut a game here (default: as the run)"
    )
    score.add_argument(
        "--baseline", metavar="MODULE:FUNCTION", help="a rule that plays the same games"
    )
    score.add_argument("--trace", metavar="FILE", help="write each step to this CSV file")
    score.add_argument("--device", default="cpu", help="where the net runs (default: cpu)")
    score.set_defaults(run="ptan2.cli._policies:score")

    export = commands.add_parser("export", help="write a policy that runs without ptan2")
    export.add_argument("folder", help=_FOLDER)
    export.add_argument("--out", required=True, help="a .pt2 file for torch, or an .onnx file")
    export.add_argument("--team", help="which one's policy, if the env has several teams")
    export.set_defaults(run="ptan2.cli._policies:export")

    for command in (play, score, export):
        command.add_argument(
            "--policy", choices=("best", "last"), default="best", help="of a run (default: best)"
        )


def _add_plot(commands: Any) -> None:
    curves = commands.add_parser("plot", help="draw the learning curves of runs")
    curves.add_argument("folders", nargs="+", help="run folders; seeds of one setting share a line")
    curves.add_argument("--out", default="curves.png", help="the picture (default: curves.png)")
    curves.add_argument("--x", choices=("steps", "time"), default="steps", help="the x axis")
    curves.add_argument("--smooth", type=int, default=10, help="points to average (default: 10)")
    curves.add_argument("--evaluations", action="store_true", help="plot those, not training")
    curves.add_argument(
        "--logged",
        nargs="+",
        metavar="NAME",
        help="plot these, such as loss or kl. Names joined by commas share a panel",
    )
    curves.set_defaults(run="ptan2.cli._plot:draw")


def _add_study_commands(commands: Any) -> None:
    sweep = commands.add_parser("sweep", help="run every combination in a study's TOML file")
    sweep.add_argument("study", type=Path, help="settings, and a [grid] of lists")
    sweep.add_argument("--out", type=Path, help="the study's folder (default: runs/ and its name)")
    sweep.add_argument("--jobs", type=int, help="runs at a time (default: 1, or all of a cluster)")
    sweep.add_argument("--ray", metavar="ADDRESS", help="run on this Ray cluster")
    sweep.add_argument("--no-progress", action="store_true", help="show no progress bar")
    sweep.set_defaults(run="ptan2.cli._study:sweep")

    compare = commands.add_parser("compare", help="compare runs, with intervals over their seeds")
    compare.add_argument("folders", nargs="+", help="runs are looked for below these")
    compare.add_argument("--json", action="store_true", help="print JSON, and not Markdown")
    compare.add_argument(
        "--score", choices=("last", "best"), default="last", help="which policy (default: last)"
    )
    compare.add_argument(
        "--out", action="append", default=[], help="also write this .md, .csv, .json or .png file"
    )
    compare.set_defaults(run="ptan2.cli._study:compare")

    tune = commands.add_parser("tune", help="search for an agent's best settings on an env")
    tune.add_argument("env", help="as for ptan2 train")
    tune.add_argument("--agent", required=True, help="as for ptan2 train")
    tune.add_argument("--trials", type=int, default=30, help="settings to try (default: 30)")
    tune.add_argument("--steps", type=int, required=True, help="the budget of each trial")
    tune.add_argument("--out", type=Path, required=True, help="the search's folder")
    tune.add_argument("--space", help="a TOML file of what to try (default: the agent's own)")
    tune.add_argument("--config", help="a TOML file of settings to hold fixed")
    tune.add_argument("--env-kwargs", type=json.loads, help="the env's arguments, as JSON")
    tune.add_argument("--wrapper", nargs="+", action="extend", help="as for ptan2 train")
    tune.add_argument("--masks", action="store_true", default=None, help="as for ptan2 train")
    tune.add_argument("--eval-episodes", type=int, help="as for ptan2 train")
    tune.add_argument("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    tune.add_argument("--seeds", type=int, default=5, help="fresh seeds at the end (default: 5)")
    tune.add_argument("--seed", type=int, help="seeds the search (default: 0)")
    tune.add_argument("--no-progress", action="store_true", help="show no progress bar")
    tune.set_defaults(run="ptan2.cli._study:tune")


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"""write a JSON object such as '{{"size": 8}}', not {text}""")
