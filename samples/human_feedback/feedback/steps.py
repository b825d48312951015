"""So that each script works with no flags, the default folder's missing steps are run for it."""

import subprocess
import sys
from pathlib import Path

from feedback.store import Labels

__all__ = ["DEFAULT", "run_missing", "run_sample"]

DEFAULT = Path("runs", "feedback")

_SAMPLES = Path(__file__).resolve().parents[2]


def run_sample(script: str, *flags: object) -> None:
    """Its errors are its own to print."""
    command = [sys.executable, str(_SAMPLES / script), *map(str, flags)]
    if code := subprocess.run(command, check=False).returncode:
        raise SystemExit(code)


def run_missing(folder: Path, before: int, seed: int = 0, videos: bool = True) -> None:
    """Run those of the scripts before number `before` whose work is not in the folder."""
    if not (folder / "clips.ptan2").exists():
        flags = [] if videos else ["--no-videos"]
        run_sample("human_feedback/01_record_clips.py", folder, "--seed", seed, *flags)
    if before > 2 and not Labels(folder).all():
        run_sample("human_feedback/02_label.py", folder, "--scripted")
    if before > 3 and not (folder / "reward.ptan2").exists():
        run_sample("human_feedback/03_fit_reward.py", folder, "--seed", seed)
