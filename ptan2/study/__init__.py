"""Many runs: sweeping settings and seeds, comparing the results, and tuning."""

from ptan2.study._atari import atari_5, human_normalized
from ptan2.study._compare import Comparison, compare
from ptan2.study._plan import Job, Study, read_study
from ptan2.study._report import as_json, as_markdown, write_report
from ptan2.study._statistics import iqm, iqm_interval, probability_of_improvement
from ptan2.study._sweep import Summary, sweep
from ptan2.study._tune import tune

__all__ = [
    "Job",
    "Study",
    "as_markdown",
    "atari_5",
    "compare",
    "human_normalized",
    "iqm",
    "probability_of_improvement",
    "read_study",
    "sweep",
    "tune",
    "write_report",
]
