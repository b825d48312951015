import numpy as np
import pytest
import torch

from ptan2 import returns
from ptan2.errors import InputError

T = torch.tensor


@pytest.mark.parametrize(("discount", "advantage"), [(0.5, 4), (0.0, -1)])
def test_a_last_step_bootstraps_only_at_a_time_limit(discount, advantage):
    # The second row is the next episode, and a decoy.
    rewards, values, next_values = T([1.0, 900]), T([2.0, 70]), T([10.0, 80])
    found = returns.gae(rewards, T([discount, 0.5]), T([True, False]), values, next_values, 0.9)
    assert found.tolist() == [advantage, 870]


@pytest.mark.parametrize(
    ("last", "expected"), [(0.0, [3.25, 4.5, 5, 4]), (0.5, [3.875, 5.75, 7.5, 9])]
)
def test_discounted_returns_of_the_toy_episode(last, expected):
    rewards, discounts, ended = T([1.0, 2, 3, 4]), T([0.5, 0.5, 0.5, last]), T([0, 0, 0, 1]).bool()
    assert returns.discounted(rewards, discounts, ended, T([10.0] * 4)).tolist() == expected
    assert returns.discounted(rewards, discounts, ended).tolist() == [3.25, 4.5, 5, 4]


@pytest.mark.parametrize("lam", [0, 0.7, 1])
@pytest.mark.parametrize("seed", range(3))
def test_gae_is_the_weighted_mean_of_the_n_step_advantages(seed, lam):
    random, gamma = np.random.default_rng(seed), 0.9
    rewards, values, next_values = random.normal(size=(3, 12, 4))
    ended = random.random((12, 4)) < 0.25
    terminated = ended & (random.random((12, 4)) < 0.5)
    next_values[:-1] = np.where(ended[:-1], next_values[:-1], values[1:])
    expected = np.zeros((12, 4))
    for start, env in np.ndindex(12, 4):
        total = 0
        for n, t in enumerate(range(start, 12)):
            total += gamma**n * rewards[t, env]
            tail = 0 if terminated[t, env] else gamma ** (n + 1) * next_values[t, env]
            last = ended[t, env] or t == 11
            weight = lam**n * (1 if last else 1 - lam)
            expected[start, env] += weight * (total + tail - values[start, env])
            if last:
                break
    given = T(rewards), T(gamma * ~terminated), T(ended)
    np.testing.assert_allclose(returns.gae(*given, T(values), T(next_values), lam), expected)
    if lam == 1:
        np.testing.assert_allclose(returns.discounted(*given, T(next_values)), expected + values)


def test_standardize_survives_equal_values_and_a_single_one():
    assert returns.standardize(T([1.0, 5])).tolist() == [-1, 1]
    assert returns.standardize(T([3.0, 3])).tolist() == [0, 0]
    assert returns.standardize(T([3.0])).tolist() == [0]


def test_a_column_of_values_is_refused_and_not_broadcast():
    ones = torch.ones(3)
    with pytest.raises(InputError, match=r"values must have the rewards' shape \[3\]"):
        returns.gae(ones, ones, ones, ones.view(3, 1), ones)
