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


def play(options: argparse.Namespace) -> None:
    policy = load_policy(options.folder, options.device, policy=options.policy)
    print(watch(policy, options.video, options.episodes, options.seed))


def score(options: argparse.Namespace) -> None:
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


def export(options: argparse.Namespace) -> None:
    policy = load_policy(options.folder, policy=options.policy)
    if options.team is not None:
        if options.team not in policy.teams:
            known = ", ".join(policy.teams) or "only one, so leave out --team"
            raise InputError(f"This policy has no team {options.team!r}. It has {known}.")
        policy = policy.teams[options.team]
    print(export_policy(policy, options.out))
