"""The games that an agent played, and what they say about its mean score."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptan2.envs._infos import SUCCESS

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Evaluation:
    """Whole games, in the order in which they ended.

    Attributes:
        info: For each key that was asked for, its value at the last step of each game, or NaN
            where that step did not have it. `is_success` is there if any game reported it.
        cut_episodes: How many of the games were stopped before the env had ended them.
        baseline: What a rule scored on the same games, if one played them too.
    """

    scores: list[float]
    lengths: list[int]
    info: dict[str, list[float]]
    cut_episodes: int = 0
    baseline: "Evaluation | None" = None

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% confidence interval for the mean score, or None if no two games differ.

        It covers the luck of the games, and not that of training with another seed.
        """
        from scipy import stats  # It takes a second to import.

        count = len(self.scores)
        if len(set(self.scores)) < 2:
            return None
        standard_error = np.std(self.scores, ddof=1) / math.sqrt(count)
        reach = float(stats.t.ppf((1 + _CONFIDENCE) / 2, count - 1) * standard_error)
        return self.mean - reach, self.mean + reach

    @property
    def difference(self) -> "Evaluation | None":
        """The scores less the baseline's, game by game. Its `interval` is the paired one."""
        if self.baseline is None:
            return None
        pairs = zip(self.scores, self.baseline.scores, strict=True)
        return Evaluation([ours - theirs for ours, theirs in pairs], self.lengths, {})

    @property
    def success_rate(self) -> float | None:
        """The share of games that ended with `is_success` true, or None if no game reported it."""
        if SUCCESS not in self.info:
            return None
        return float(np.mean(np.nan_to_num(self.info[SUCCESS]) != 0))

    @property
    def info_means(self) -> dict[str, float | None]:
        """Each key's mean over the games that reported it, or None if there were none."""
        means: dict[str, float | None] = {}
        for key, values in self.info.items():
            reported = [value for value in values if not math.isnan(value)]
            if key != SUCCESS:
                means[key] = float(np.mean(reported)) if reported else None
        return means

    def as_dict(self) -> dict[str, Any]:
        """What `ptan2 eval --json` prints."""
        low, high = self.interval or (None, None)
        found: dict[str, Any] = {
            "episodes": len(self.scores),
            "cut_episodes": self.cut_episodes,
            "mean": self.mean,
            "low": low,
            "high": high,
            "success_rate": self.success_rate,
            "info": self.info_means,
            "scores": self.scores,
            "lengths": self.lengths,
        }
        if self.baseline is not None and (lead := self.difference) is not None:
            low, high = lead.interval or (None, None)
            paired = {"difference": lead.mean, "low": low, "high": high}
            found["baseline"] = self.baseline.as_dict() | paired
        return found

    def __str__(self) -> str:
        count, interval = len(self.scores), self.interval
        lines = [f"The mean score over {count} episode{'s' * (count > 1)} is {self.mean:.2f}."]
        if interval is not None:
            lines.append(f"Its 95% confidence interval is {interval[0]:.2f} to {interval[1]:.2f}.")
            lines.append(f"The scores range from {min(self.scores):g} to {max(self.scores):g}.")
        elif count > 1:
            lines.append("All have the same score, which gives no interval.")
        if self.cut_episodes:
            lines.append(f"{self.cut_episodes} of them did not end, and had to be cut.")
        if self.success_rate is not None:
            lines.append(f"The success rate is {self.success_rate:.1%}.")
        for key, mean in self.info_means.items():
            lines.append(f"{key}: {'never reported' if mean is None else format(mean, 'g')}")
        if self.baseline is not None and (lead := self.difference) is not None:
            lines.append(f"The baseline scores {self.baseline.mean:.2f} on the same games.")
            lines.append(f"The policy's mean difference from it is {lead.mean:+.2f}.")
            if (paired := lead.interval) is not None:
                lines.append(f"That has a 95% interval of {paired[0]:+.2f} to {paired[1]:+.2f}.")
        return "\n".join(lines)
