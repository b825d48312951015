"""Sentences on what makes a comparison unfair, or less certain than it looks."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ptan2._runs._groups import ENV_SETTINGS, Group, varied_settings
from ptan2.study._runs import Finished, Which

NAMED_AT_MOST = 5
_OF_AN_ENV = {"env", "env_code", "data", *ENV_SETTINGS}
_BUDGETS = ("steps", "minutes")
_EVALUATION = ("eval_episodes", "eval_max_steps", "protocol", "masks")


def unequal_conditions(env: str, groups: list[Group], runs: dict[Path, Finished]) -> Iterator[str]:
    for what, names in (("budgets", _BUDGETS), ("evaluation settings", _EVALUATION)):
        for name in names:
            values = [group.settings.get(name) or None for group in groups]
            if any(value != values[0] for value in values):
                distinct = list(dict.fromkeys(map(str, values)))
                yield f"On {env}, the {what} differ: {name} is {some(distinct)}."
    steps = [runs[folder].steps for group in groups for folder in group.folders]
    if min(steps) < 0.9 * max(steps):
        may_stop = any(group.settings["stop_early"] for group in groups)
        yield (
            f"On {env}, the runs trained for different budgets, from {min(steps):,.0f} to "
            f"{max(steps):,.0f} steps."
            + (" A run stops at its pass mark unless it has --no-stop-early." if may_stop else "")
        )


def doubts_about_pooling(methods: dict[str, list[Group]]) -> Iterator[str]:
    """`methods` has for each label its groups, one to an env."""
    envs = [{group.env for group in groups} for groups in methods.values()]
    every_env = set().union(*envs)
    partial = [f'"{label}"' for label, own in zip(methods, envs, strict=True) if own != every_env]
    if partial and sum(map(len, envs)) > len(every_env):  # Some env has rivals.
        yield (
            f"These have no runs on some of the envs: {some(partial)}. Groups are pooled by their "
            "name, and pooled rows are compared only if they have the same envs."
        )
    pooled = {f'"{label}"': groups for label, groups in methods.items() if len(groups) > 1}
    if uneven := [
        label
        for label, groups in pooled.items()
        if len({len(group.folders) for group in groups}) > 1
    ]:
        yield (
            "These have more runs on some envs than on others, and those envs count for more in "
            f"their pooled IQM: {some(uneven)}."
        )
    changes = {label: set(varied_settings(groups)) - _OF_AN_ENV for label, groups in pooled.items()}
    if changed := [label for label, names in changes.items() if names]:
        yield (
            f"The pooled rows of {some(changed)} have other settings on each env, perhaps from its "
            f"preset: {some(sorted(set().union(*changes.values())))}."
        )


def doubts_about_runs(
    groups: list[Group], runs: dict[Path, Finished], score: Which
) -> Iterator[str]:
    if old := [folder for folder, run in runs.items() if run.which != score]:
        yield (
            "These folders have only the best policy's score, as those of 0.1.0 do, so it stands "
            f"in for the last one's and may flatter them: {some(old)}."
        )
    if single := [f'"{group.label}"' for group in groups if len(group.folders) == 1]:
        yield f"One seed is too few for an interval: {some(list(dict.fromkeys(single)))}."


def printable(text: str) -> str:
    """With a space for each code that would steer a terminal, and each byte that is not text."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def some(items: Sequence[Any]) -> str:
    """Such as "a, b and c", or "a, b, c, d, e and 20 more"."""
    words = [str(item) for item in items[:NAMED_AT_MOST]]
    if len(items) > NAMED_AT_MOST:
        words.append(f"{len(items) - NAMED_AT_MOST:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
