"""The subcommands that use a trained policy: play, eval and export."""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from ptan2._util._named import find_named
from ptan2.errors import InputError
from ptan2.evaluate import export_policy, load_policy, score_policy, watch
from ptan2.run import read_config

_FOLDER = "a run folder, or a policy file"


def add_commands(commands: Any) -> None:
    play = commands.add_parser("play", help="play a run's policy")
    play.add_argument("folder", help=_FOLDER)
    play.add_argument("--video", help="record into this .gif or .mp4 file, and open no window")
    play.add_argument("--episodes", type=int, default=1, help="games to play (default: 1)")
    play.add_argument("--seed", type=int, default=0, help="the env's seed (default: 0)")
    play.add_argument("--device", default="cpu", help="where the net runs (default: cpu)")
    play.set_defaults(run=_play)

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
    score.set_defaults(run=_eval)

    export = commands.add_parser("export", help="write a policy that runs without ptan2")
    export.add_argument("folder", help=_FOLDER)
    export.add_argument("--out", required=True, help="a .pt2 file for torch, or an .onnx file")
    export.set_defaults(run=_export)

    for command in (play, score, export):
        command.add_argument(
            "--policy", choices=("best", "last"), default="best", help="of a run (default: best)"
        )


def _play(options: argparse.Namespace) -> None:
    policy = load_policy(options.folder, options.device, policy=options.policy)
    print(watch(policy, options.video, options.episodes, options.seed))


def _eval(options: argparse.Namespace) -> None:
    policy = load_policy(options.folder, options.device, policy=options.policy)
    info_keys = _info_keys(Path(options.folder))
    with contextlib.redirect_stdout(sys.stderr):  # What an env prints would spoil the JSON.
        evaluation = score_policy(
            policy,
            options.episodes,
            options.seed,
            env=options.env,
            env_kwargs=options.env_kwargs,
            wrapper=options.wrapper,
            info_keys=[*info_keys, *options.info_keys],
            max_steps=options.eval_max_steps,
            baseline=options.baseline and _baseline(options.baseline),
            trace=options.trace,
        )
    print(json.dumps(evaluation.as_dict()) if options.json else evaluation)


def _baseline(name: str) -> Any:
    rule = find_named(name, "baseline")
    if isinstance(rule, type) or not callable(rule):
        raise InputError(f"The baseline {name!r} must be a function of one observation.")
    return rule


def _info_keys(path: Path) -> list[str]:
    """The run's --info-keys, if the policy is still in its folder."""
    folder = path if path.is_dir() else path.parent
    if not (folder / "config.json").is_file():
        return []
    try:
        settings = read_config(folder)["settings"]
    except InputError:
        if path.is_dir():
            raise
        return []  # A lone policy file may lie beside any program's config.json.
    info_keys = settings.get("info_keys", [])
    if not (isinstance(info_keys, list) and all(isinstance(key, str) for key in info_keys)):
        raise InputError(f"The config.json in {folder} is damaged: info_keys is {info_keys!r:.60}.")
    return info_keys


def _json_object(text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise argparse.ArgumentTypeError(f"""write a JSON object such as '{{"size": 8}}', not {text}""")


def _export(options: argparse.Namespace) -> None:
    print(export_policy(load_policy(options.folder, policy=options.policy), options.out))
