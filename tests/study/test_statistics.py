import itertools

import numpy as np
import pytest

from ptan2 import study
from ptan2.errors import InputError
from ptan2.study._statistics import p_value, smallest_p_value


def test_the_iqm_drops_the_outer_quarters_of_all_envs_together():
    assert study.iqm([[-1000, 1, 2, 3], [4, 5, 6, 1000]]) == 3.5
    assert study.iqm([[1, 2, 6]]) == 3


def test_only_the_spread_within_each_env_counts():
    low, high = study.iqm_interval([[0, 0, 0, 0.1], [8, 8, 8, 8.1]])
    assert 3.9 < low < high < 4.2
    low, high = study.iqm_interval([[0, 0, 0, 0, 8, 8, 8, 8]])
    assert low < 1
    assert high > 7


def test_an_env_with_one_run_leaves_the_spread_unknown():
    assert study.iqm_interval([[9], [0, 3]]) is None


def test_the_probability_of_improvement_counts_ties_half_and_envs_equally():
    assert study.probability_of_improvement([[1, 2]], [[2, 0]]) == (0 + 1 + 0.5 + 1) / 4
    assert study.probability_of_improvement([[5] * 9, [0]], [[1], [1, 1]]) == 0.5


def test_the_p_value_is_the_share_of_relabellings_that_are_as_lopsided():
    first, second = [3.0, 7.0, 8.0, 9.0], [1.0, 2.0, 4.0, 5.0, 6.0]
    everything = first + second

    def lead(ours):
        theirs = [score for score in everything if score not in ours]
        return abs(sum(a > b for a in ours for b in theirs) - 10)

    leads = [lead(ours) for ours in itertools.combinations(everything, 4)]
    assert p_value([first], [second]) == pytest.approx(np.mean(np.array(leads) >= lead(first)))


def test_three_seeds_can_never_tell_two_groups_apart_even_with_ties():
    assert smallest_p_value([[500] * 3], [[9] * 3]) == pytest.approx(0.1)
    assert p_value([[500] * 3], [[9] * 3]) == pytest.approx(0.1)
    assert p_value([[500] * 10], [[500] * 10]) == 1


def test_two_tied_runs_are_not_told_from_many_by_an_approximation():
    # Three of these eleven runs have 500, so 3 in 55 pairs of them are as good as the first two.
    assert p_value([[500] * 2], [[500] + [9] * 8]) >= 3 / 55


def test_equal_methods_on_several_envs_are_told_apart_about_one_time_in_twenty():
    scores = np.random.default_rng(0).normal(size=(300, 2, 3, 5)) + np.array([[0], [100], [-7]])
    assert 0.02 < np.mean([p_value(list(a), list(b)) < 0.05 for a, b in scores]) < 0.08


@pytest.mark.parametrize("scores", [[], [1.0, 2.0], [[]], [[1.0, np.nan]]])
def test_scores_of_another_shape_are_refused(scores):
    with pytest.raises(InputError, match=r"for each env|finite"):
        study.iqm(scores)


@pytest.mark.slow
@pytest.mark.parametrize("envs", [1, 4])
def test_the_values_are_rliables(envs, monkeypatch):
    # rliable holds arch at a version that calls this with the arguments of pandas 2.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_, **__: lambda f: f)
    metrics = pytest.importorskip("rliable.metrics")
    first, second = np.random.default_rng(envs).gamma(3, size=(2, 10, envs)).round(1) + range(envs)
    assert study.iqm(first.T) == pytest.approx(metrics.aggregate_iqm(first))
    assert study.probability_of_improvement(first.T, second.T) == pytest.approx(
        metrics.probability_of_improvement(first, second)
    )


def test_human_normalised_scores_run_from_random_play_to_a_humans():
    assert study.human_normalized("ALE/BattleZone-v5", 2360) == 0
    assert study.human_normalized("DoubleDunk", -16.4) == pytest.approx(100)
    assert study.human_normalized("PongNoFrameskip-v4", 21) == pytest.approx(118.13, abs=0.01)
    with pytest.raises(InputError, match="57 Atari games"):
        study.human_normalized("CartPole-v1", 500)


def test_atari_5_gives_bbfs_published_72_percent_and_takes_no_game_below_random():
    bbf = dict(BattleZone=25_442, DoubleDunk=-15.6, NameThisGame=9464, Phoenix=8962, Qbert=2956)
    assert study.atari_5(bbf) == pytest.approx(72, abs=0.5)
    assert study.atari_5(dict.fromkeys(bbf, -1000)) == 0
    with pytest.raises(InputError, match="double_dunk"):
        study.atari_5({"BattleZone": 1})
