"""From run folders to rows of statistics, and to what a reader must know before trusting them."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ptan2._runs._groups import Group, group_runs
from ptan2._util._files import PathLike
from ptan2.errors import InputError
from ptan2.study import _notes, _statistics
from ptan2.study._atari import ATARI_5, atari_5, human_normalized, known_game
from ptan2.study._notes import NAMED_AT_MOST, some
from ptan2.study._runs import Finished, Which, find_runs, read_finished

Row = dict[str, Any]

# With more groups than this in a table, each is compared only with the best one.
_ALL_PAIRS_UP_TO = 12


@dataclass
class Comparison:
    """What `compare` found.

    Attributes:
        rows: A dict for each group, as `ptan2 compare --json` prints it. An env's rows are next to
            each other, with the best first. Then come those that pool several envs.
        notes: Sentences on what the rows do and do not show.
    """

    rows: list[Row]
    notes: list[str]


def tables_of(comparison: Comparison) -> list[list[Row]]:
    """The rows, split into those that are compared with each other."""
    by_table = groupby(comparison.rows, lambda row: (row["env"], row["unit"]))
    return [list(rows) for _, rows in by_table]


def words_in(table: list[Row], column: str) -> str:
    """Every policy or protocol that a table's rows have, such as "best and last"."""
    return " and ".join(sorted({word for row in table for word in row[column].split(" and ")}))


def compare(folders: Iterable[PathLike] | PathLike, score: Which = "last") -> Comparison:
    """Group the finished runs below `folders` by their settings, and compare the groups.

    Args:
        score: Whether to use each run's last policy or its best one. The best was picked from
            many evaluations, so it flatters a method that is unsteady.
    """
    if score not in ("last", "best"):
        raise InputError(f"score must be last or best, not {score!r}.")
    tops = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
    runs, notes = _read(tops, score)
    groups = group_runs({folder: run.config for folder, run in runs.items()})
    if repeats := [folder for group in groups for folder in _drop_repeats(group, runs)]:
        notes.append(f"These repeat a seed of their group, and are left out: {some(repeats)}.")

    by_env: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        by_env[group.env].append(group)
    rows = []
    for env, rivals in by_env.items():
        table = [_row(group.label, [group], runs) for group in rivals]
        notes += _notes.unequal_conditions(env, rivals, runs)
        notes += _rank(f"On {env}", table)
        rows += table
    methods: dict[str, list[Group]] = defaultdict(list)
    for group in sorted(groups, key=lambda group: group.env):
        methods[_method_of(group, groups)].append(group)
    for table in _pooled_tables(methods, runs):
        if table[0]["unit"] == "score":
            notes.append(
                "Over several envs, groups are in the order of how often their runs beat the "
                "others', which no env's units change. The IQM is of the scores as they are."
            )
        notes += _rank(f"Over {table[0]['env']}", table)
        rows += table
    notes += _notes.doubts_about_pooling(methods)
    notes += _notes.doubts_about_runs(groups, runs, score)
    return Comparison(rows, list(dict.fromkeys(map(_notes.printable, notes))))


def _read(folders: Sequence[PathLike], score: Which) -> tuple[dict[Path, Finished], list[str]]:
    runs, unfinished, damaged = {}, [], {}
    for folder in find_runs(folders):
        try:
            run = read_finished(folder, score)
        except (InputError, OSError) as error:
            damaged[folder] = error
            continue
        if run is None:
            unfinished.append(folder)
        else:
            runs[folder] = run
    unread = list(damaged)
    notes = [f"{folder} is left out. {damaged[folder]}" for folder in unread[:NAMED_AT_MOST]]
    if others := unread[NAMED_AT_MOST:]:
        notes.append(f"These cannot be read either, and are left out: {some(others)}.")
    if unfinished:
        notes.append(
            f"Runs that have not finished are left out: {some(unfinished)}. If they failed "
            "because they went badly, their groups look better than they are."
        )
    if not runs:
        raise InputError(" ".join([f"There is no finished run below {some(folders)}.", *notes]))
    return runs, notes


def _drop_repeats(group: Group, runs: dict[Path, Finished]) -> list[Path]:
    """A seed counts once, since a copy or a rerun is no further evidence."""
    first: dict[object, Path] = {}
    for folder in group.folders:
        first.setdefault(repr(runs[folder].config["settings"].get("seed", folder)), folder)
    repeats = sorted({*group.folders} - {*first.values()})
    group.folders = list(first.values())
    return repeats


def _method_of(group: Group, groups: list[Group]) -> str:
    """The name under which it is pooled over envs. A script that was edited is another method."""
    codes = {other.settings["code"] for other in groups if other.label == group.label}
    return group.label + (f", code={group.settings['code']}" if len(codes) > 1 else "")


def _row(label: str, groups: list[Group], runs: dict[Path, Finished]) -> Row:
    """The statistics of one group, or of one method's groups on several envs."""
    members = [runs[folder] for group in groups for folder in group.folders]
    raw = {group.env: [runs[folder].score for folder in group.folders] for group in groups}
    protocols = {run.protocol for run in members}
    percent = None
    if protocols == {"standard"} and all(map(known_game, raw)):
        percent = {env: human_normalized(env, np.array(raw[env])).tolist() for env in raw}
    # Each game has a scale of its own, so games are pooled as percentages.
    in_percent = percent is not None and len(groups) > 1
    scores = percent if percent and in_percent else raw
    low, high = _statistics.iqm_interval(list(scores.values())) or (None, None)
    row = {
        "group": label,
        "env": ", ".join(raw),
        "runs": len(members),
        "iqm": _statistics.iqm(list(scores.values())),
        "low": low,
        "high": high,
        "mean": float(np.mean([np.mean(of_env) for of_env in scores.values()])),
        "unit": "% of human" if in_percent else "score",
        "policy": " and ".join(sorted({run.which for run in members})),
        "protocol": " and ".join(sorted(protocols)),
        "steps": round(float(np.median([run.steps for run in members]))),
        "scores": scores,
        "folders": [str(folder) for group in groups for folder in group.folders],
    }
    if percent is not None:
        row["human_normalized"] = _statistics.iqm(list(percent.values()))
        if ATARI_5.keys() <= set(map(known_game, raw)):
            row |= _atari_5_with_interval(raw)
    return row


def _atari_5_with_interval(raw: dict[str, list[float]]) -> Row:
    def estimate(means: list[float]) -> float:
        return float(atari_5(dict(zip(raw, means, strict=True))))

    low, high = _statistics.interval_of_means(list(raw.values()), estimate) or (None, None)
    value = estimate([float(np.mean(runs)) for runs in raw.values()])
    return {"atari_5": value, "atari_5_low": low, "atari_5_high": high}


def _pooled_tables(methods: dict[str, list[Group]], runs: dict[Path, Finished]) -> list[list[Row]]:
    """A row for each label that has several envs. Rows share a table if they share their envs."""
    tables = defaultdict(list)
    for label, of_label in methods.items():
        if len(of_label) > 1:
            row = _row(label, of_label, runs)
            tables[row["env"], row["unit"]].append(row)
    return list(tables.values())


def _rank(where: str, table: list[Row]) -> list[str]:
    """Sort the rows, add their probabilities of improvement, and judge the first one's lead."""
    in_mixed_units = len(table[0]["scores"]) > 1 and table[0]["unit"] == "score"
    merit = {row["group"]: _wins(row, table) if in_mixed_units else row["iqm"] for row in table}
    table.sort(key=lambda row: -merit[row["group"]])
    rivals = table if len(table) <= _ALL_PAIRS_UP_TO else table[:1]
    for row in table:
        row["probability_of_improvement"] = {
            rival["group"]: _statistics.probability_of_improvement(_scores(row), _scores(rival))
            for rival in rivals
            if rival is not row
        }
    best, verdicts = table[0], defaultdict(list)
    # Any of the pairs might have been the one with the best group in it (Bonferroni).
    level = _statistics.SIGNIFICANCE / max(math.comb(len(table), 2), 1)
    test = "Mann-Whitney test, p < 0.05" + " after correcting for all pairs" * (len(table) > 2)
    needed = next(seeds for seeds in itertools.count(1) if 2 / math.comb(2 * seeds, seeds) <= level)
    for row in table[1:]:
        pair = _scores(best), _scores(row)
        if _statistics.smallest_p_value(*pair) > level:
            verdict = (
                "the seeds are too few to tell {best} from {others}, whatever the scores. "
                "It would take {needed} each, and more are better."
            )
        elif _statistics.p_value(*pair) > level:
            verdict = "the seeds are too few to tell {best} from {others}: the lead may be chance."
        elif _statistics.probability_of_improvement(*pair) < 0.5:
            verdict = "{best} comes first, but its runs mostly lose to those of {others} ({test})."
        else:
            verdict = "{best} is better than {others} ({test})."
        verdicts[verdict].append(f'"{row["group"]}"')
    return [
        f"{where}, "
        + verdict.format(best=f'"{best["group"]}"', others=some(others), test=test, needed=needed)
        for verdict, others in verdicts.items()
    ]


def _wins(row: Row, table: list[Row]) -> float:
    """The chance that one of its runs beats one of any other row's, on a random env."""
    others = [_scores(other) for other in table if other is not row] or [_scores(row)]
    together = [np.concatenate(on_env) for on_env in zip(*others, strict=True)]
    return _statistics.probability_of_improvement(_scores(row), together)


def _scores(row: Row) -> list[list[float]]:
    return list(row["scores"].values())
