"""Statistics for a few runs: the measures of Agarwal et al. 2021, and what can be said of them.

Each function takes scores by env: a sequence that has, for each env, the scores of its runs. The
paper's bootstrap is not used, since with three runs its 95% interval covers only three in four.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ptan2.errors import InputError

Scores = Sequence[ArrayLike]

SIGNIFICANCE = 0.05
_TRIMMED = 0.25
_EXACT_UP_TO = 60  # Runs on one env, of both sides together.


def iqm(scores: Scores) -> float:
    """The interquartile mean: the mean of all runs but the best and the worst quarter."""
    return float(pooled_iqm(_arrays(scores)))


def iqm_interval(scores: Scores) -> tuple[float, float] | None:
    """A 95% interval of the `iqm`, or None if an env has one run, or if no runs of an env differ.

    It is Student's interval for a trimmed mean (Yuen 1974), with the variance taken within each
    env. The few runs in the middle may agree by chance, so it is never narrower than the mean's.
    """
    arrays = _arrays(scores)
    if min(map(len, arrays)) < 2 or not any(map(np.ptp, arrays)):
        return None
    reach = max(_reach_of_trimmed_mean(arrays, trimmed) for trimmed in (_TRIMMED, 0))
    return iqm(arrays) - reach, iqm(arrays) + reach


def _reach_of_trimmed_mean(arrays: list[np.ndarray], trimmed: float) -> float:
    pooled = np.sort(np.concatenate(arrays))
    cut = int(trimmed * len(pooled))
    kept = len(pooled) - 2 * cut
    winsorized = [runs.clip(pooled[cut], pooled[-cut - 1]) for runs in arrays]
    spreads = np.array([len(runs) * runs.var(ddof=1) for runs in winsorized])
    scale = (len(pooled) - 1) / (len(pooled) * kept * (kept - 1))
    return _reach(scale * spreads, arrays, most_freedom=kept - 1)


def pooled_iqm(scores: list[np.ndarray]) -> Any:
    """Over the last axis, so that it can take every point of a curve at once."""
    return stats.trim_mean(np.concatenate(scores, axis=-1), _TRIMMED, axis=-1)


def interval_of_means(
    scores: Scores, function: Callable[[list[float]], float]
) -> tuple[float, float] | None:
    """A 95% interval for a smooth function of each env's mean score, by the delta method."""
    arrays = _arrays(scores)
    if min(map(len, arrays)) < 2:
        return None
    means, errors = np.array([runs.mean() for runs in arrays]), list(map(stats.sem, arrays))
    changes = [function([*means + step]) - function([*means - step]) for step in np.diag(errors)]
    centre, reach = function([*means]), _reach(np.square(changes) / 4, arrays)
    return (centre - reach, centre + reach) if reach else None


def _reach(variances: np.ndarray, arrays: list[np.ndarray], most_freedom: float = np.inf) -> float:
    """Half of Student's interval, for an estimate to whose variance each env adds (Welch 1947)."""
    if not (total := variances.sum()):
        return 0.0
    freedom = 1 / sum((variances / total) ** 2 / [len(runs) - 1 for runs in arrays])
    return float(stats.t.isf(SIGNIFICANCE / 2, min(freedom, most_freedom))) * math.sqrt(total)


def probability_of_improvement(first: Scores, second: Scores) -> float:
    """The chance that a run of `first` beats one of `second` on a random env. A tie counts half."""
    return float(np.mean([_share_of_wins(ours, theirs) for ours, theirs in _pairs(first, second)]))


def p_value(first: Scores, second: Scores) -> float:
    """The chance of a `probability_of_improvement` this far from ½, were the two the same.

    It is the Mann-Whitney test, with the ranks summed over the envs. It is exact, ties included,
    unless an env has over 60 runs.
    """
    ranked = [
        ((2 * stats.rankdata(np.concatenate(pair))).astype(int), len(pair[0]))  # Ties give halves.
        for pair in _pairs(first, second)
    ]
    total = sum(ranks[:ours].sum() for ranks, ours in ranked)
    if all(len(ranks) <= _EXACT_UP_TO for ranks, _ in ranked):
        chances = functools.reduce(np.convolve, itertools.starmap(_chances_of_sums, ranked))
        return min(2 * float(min(chances[: total + 1].sum(), chances[total:].sum())), 1.0)
    lead = total - sum(ours * ranks.mean() for ranks, ours in ranked)
    variance = sum(ours * (1 - ours / len(ranks)) * ranks.var(ddof=1) for ranks, ours in ranked)
    approximate = 2 * stats.norm.sf(abs(lead) / math.sqrt(variance)) if variance else 1
    return max(float(approximate), smallest_p_value(first, second))


def _chances_of_sums(ranks: np.ndarray, count: int) -> np.ndarray:
    """The chance of each sum from 0 up, for `count` of the `ranks` that are drawn at random.

    SciPy's exact test takes no account of ties, and its permutation test lists every draw.
    """
    ways = np.zeros((count + 1, ranks.sum() + 1))  # By the number of ranks, and by their sum.
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    chances: np.ndarray = ways[count] / ways[count].sum()
    return chances


def smallest_p_value(first: Scores, second: Scores) -> float:
    """What this many runs would give if every run of one side beat every run of the other."""
    orders = math.prod(math.comb(len(a) + len(b), len(a)) for a, b in _pairs(first, second))
    return min(2 / orders, 1.0)


def _share_of_wins(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Mann and Whitney's U, over the number of pairs."""
    ranks = stats.rankdata(np.concatenate([ours, theirs]))[: len(ours)]
    return float(ranks.sum() - len(ours) * (len(ours) + 1) / 2) / (len(ours) * len(theirs))


def _pairs(first: Scores, second: Scores) -> list[tuple[np.ndarray, np.ndarray]]:
    if len(first) != len(second):
        raise InputError(f"One side has scores on {len(first)} envs, and one on {len(second)}.")
    return list(zip(_arrays(first), _arrays(second), strict=True))


def _arrays(scores: Scores) -> list[np.ndarray]:
    arrays = [np.asarray(runs, float) for runs in scores]
    if not arrays or any(runs.ndim != 1 or not runs.size for runs in arrays):
        raise InputError("Give a list of scores for each env. For one env, that is [[1.0, 2.0]].")
    if not all(np.isfinite(runs).all() for runs in arrays):
        raise InputError("Scores must be finite numbers.")
    return arrays
