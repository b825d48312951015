"""What a run prints at its end."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def mean_of(scores: Sequence[float]) -> float | None:
    return float(np.mean(scores)) if np.size(scores) else None


def print_result(result: dict[str, Any], last_differs: bool) -> None:
    after = f"After {result['steps']:,} steps and {result['wall_seconds']:.0f} s"
    mean, count, mark = result["eval_mean"], result["eval_episodes"], result["pass_mark"]
    if mean is None:
        print(f"{after}, the last policy is saved. It was not evaluated.")
        return
    verdict = "" if mark is None else f", {'passing' if result['passed'] else 'short of'} {mark:g}"
    episodes = f"{count} fresh episode{'s' * (count > 1)}"
    print(f"{after}, the best policy averages {mean:.2f} over {episodes}{verdict}.")
    if cut := result["cut_episodes"]:
        print(f"{cut} of them did not end, and had to be cut.")
    for name, value in result["figures"].items():
        print(f"{name}: {value:.2f}")
    if last_differs:
        print(f"The last policy averages {result['last_eval_mean']:.2f}.")
