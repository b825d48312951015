"""A comparison as Markdown, CSV or JSON."""

import csv
import io
import json
import re
from pathlib import Path

from ptan2._runs._plots import save_figure
from ptan2._util._files import PathLike, inert, replacing
from ptan2.errors import InputError
from ptan2.study._compare import Comparison, Row, tables_of, words_in
from ptan2.study._notes import printable
from ptan2.study._picture import draw

_COLUMNS = ["group", "env", "runs", "iqm", "low", "high", "mean", "unit", "policy", "protocol"]
_COLUMNS += ["steps", "probability_of_beating_the_best", "human_normalized"]
_COLUMNS += ["atari_5", "atari_5_low", "atari_5_high"]


def write_report(comparison: Comparison, path: PathLike) -> None:
    """The name's ending picks the form: .md, .csv, .json, or a picture in .png, .svg or .pdf."""
    path = Path(path)
    ending = path.suffix.lower()
    if ending in (".png", ".svg", ".pdf"):
        save_figure(draw(comparison), path)
        return
    writers = {".md": as_markdown, ".csv": as_csv, ".json": as_json}
    if ending not in writers:
        raise InputError(f"{path.name!r} must end in .md, .csv, .json, .png, .svg or .pdf.")
    with replacing(path) as file:
        file.write(writers[ending](comparison).encode(errors="backslashreplace"))


def as_json(comparison: Comparison) -> str:
    """The rows, as `ptan2 compare --json` prints them. The notes are left out."""
    return json.dumps(comparison.rows, indent=2) + "\n"


def as_markdown(comparison: Comparison) -> str:
    """A table for each env, one for each set of pooled envs, and then the notes."""
    parts = [part for table in tables_of(comparison) for part in (_heading(table), _lines(table))]
    if comparison.notes:
        parts.append("\n".join(f"- {_as_text(note)}" for note in comparison.notes))
    return "\n\n".join(parts) + "\n"


def as_csv(comparison: Comparison) -> str:
    """A line for each row. A name that a spreadsheet would take for a formula gets a ' first."""
    writer = csv.DictWriter(text := io.StringIO(), _COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for table in tables_of(comparison):
        for row in table:
            cells = row | {"probability_of_beating_the_best": _beats_the_best(row, table)}
            writer.writerow({name: inert(value) for name, value in cells.items()})
    return text.getvalue()


def _beats_the_best(row: Row, table: list[Row]) -> float | None:
    probability: float | None = row["probability_of_improvement"].get(table[0]["group"])
    return probability


def _heading(table: list[Row]) -> str:
    policy, protocol = words_in(table, "policy"), words_in(table, "protocol")
    env, unit = _as_text(table[0]["env"]), table[0]["unit"]
    return f"**{env}**: the {policy} policy's {unit}, under the {_as_text(protocol)} protocol."


def _lines(table: list[Row]) -> str:
    mixed = [key for key in ("policy", "protocol") if len({row[key] for row in table}) > 1]
    rows = []
    for row in table:
        probability = _beats_the_best(row, table)
        cells = {
            "Group": _as_text(row["group"]),
            "Runs": f"{row['runs']:,}",
            "Steps": f"{row['steps']:,}",
            "IQM": _number(row["iqm"]),
            "95% interval": _range(row["low"], row["high"]),
            "P(beats the first)": "" if probability is None else f"{probability:.2f}",
        }
        cells |= {key.capitalize(): _as_text(row[key]) for key in mixed}
        if "human_normalized" in row and row["unit"] == "score":
            cells["% of human"] = _number(row["human_normalized"])
        if "atari_5" in row:
            cells["Atari-5, %"] = _number(row["atari_5"])
            cells["Its 95% interval"] = _range(row["atari_5_low"], row["atari_5_high"])
        rows.append(cells)
    titles = list(dict.fromkeys(title for cells in rows for title in cells))
    lines = [titles, ["---", *["--:"] * (len(titles) - 1)]]
    lines += [[cells.get(title, "") for title in titles] for cells in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _number(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def _range(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{_number(low)} to {_number(high)}"


def _as_text(text: str) -> str:
    """So that no name ends a cell, opens a tag, makes a link or sends a code to the terminal."""
    text = re.sub(r"[\\|`*~$]|(?<=\])[(\[]|&(?=#?\w+;)", r"\\\g<0>", printable(text))
    text = re.sub(r"\b_+", lambda run: r"\_" * len(run[0]), text)  # Inside a word, _ is plain.
    return re.sub(r"<(?! )", "&lt;", text)
