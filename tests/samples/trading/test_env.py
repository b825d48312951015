import dataclasses

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from market import backtest, synthetic
from market.bars import Bars
from market.config import TradingConfig
from market.env import CASH, INVESTED, TradingEnv
from market.history import History

from ptan2.errors import InputError


def bars_of(opens, closes):
    open, close = np.array(opens, float), np.array(closes, float)
    time = np.datetime64("2024-01-01", "ms") + np.arange(len(open)) * np.timedelta64(1, "D")
    return Bars(time, open, np.maximum(open, close), np.minimum(open, close), close, 0 * open)


def trace(env, actions):
    """The observation before each action and after the last, and each action's reward."""
    first, _ = env.reset(seed=0)
    steps = [env.step(action) for action in actions]
    return np.array([first, *(step[0] for step in steps)]), np.array([step[1] for step in steps])


def test_it_is_a_gymnasium_env():
    env = TradingEnv(synthetic.generate(60, 0.005, 0)[0], length=20, render_mode="rgb_array")
    check_env(env, skip_render_check=True)
    assert env.render().shape == (240, 480, 3)


def test_an_order_is_filled_at_the_next_open_and_pays_its_commission():
    env = TradingEnv(bars_of([7, 8, 100, 120, 150, 40], [7, 9, 110, 130, 10, 50]), 1, commission=1)
    _, rewards = trace(env, [INVESTED, INVESTED, CASH, INVESTED])
    growth = [0.99 * 110 / 100, 130 / 110, 150 / 130 * 0.99, 0.99 * 50 / 40 * 0.99]
    assert np.exp(rewards / 100) == pytest.approx(growth)


def test_the_rewards_add_up_to_what_an_account_of_cash_and_shares_earns():
    bars, rng = synthetic.generate(200, 0.005, 0)[0], np.random.default_rng(0)
    actions = rng.integers(2, size=191)
    cash, shares = 1.0, 0.0
    for action, price in zip([*actions, CASH], [*bars.open[9:], bars.close[-1]], strict=True):
        if action == INVESTED:
            cash, shares = 0, shares + 0.997 * cash / price
        else:
            cash, shares = cash + 0.997 * shares * price, 0
    assert np.exp(trace(TradingEnv(bars, 8, 0.3), actions)[1].sum() / 100) == pytest.approx(cash)


def test_an_observation_is_the_latest_bars_and_the_position():
    bars = bars_of([100, 100, 101, 103], [100, 102, 104, 99])
    bars = dataclasses.replace(bars, high=bars.high + 1, volume=np.array([9.0, 9, 1, 16]))
    _, seen = trace(TradingEnv(bars, window=2), [INVESTED])[0]
    ratios = [[101 / 102, 103 / 104], [104 / 101, 99 / 103], [105 / 104, 104 / 103], [1, 1]]
    assert seen == pytest.approx(np.array([*100 * np.log(ratios), [-2, 2], [1, 1]]), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_up_to_a_bar_depends_on_any_later_bar(seed):
    rng = np.random.default_rng(seed)
    real, other = (synthetic.generate(60, 0.005, s)[0] for s in (seed, seed + 100))
    actions = rng.integers(2, size=51)
    observations, rewards = trace(TradingEnv(real, window=8), actions)
    for known in range(9, 60):
        pairs = zip(vars(real).values(), vars(other).values(), strict=True)
        mixed = Bars(*(np.concatenate([a[:known], b[known:]]) for a, b in pairs))
        seen, earned = trace(TradingEnv(mixed, window=8), actions)
        steps = known - 9
        assert np.array_equal(seen[: steps + 1], observations[: steps + 1])
        assert np.array_equal(earned[:steps], rewards[:steps])
        assert not np.array_equal(seen[steps + 1], observations[steps + 1])


def test_a_later_split_does_not_show_in_the_adjusted_prices_before_it():
    bars = synthetic.generate(30, 0.005, 0)[0]
    plain, halved = (trace(TradingEnv(b), [1] * 21) for b in (bars, bars.scaled(np.full(30, 0.5))))
    assert all(np.array_equal(a, b) for a, b in zip(plain, halved, strict=True))


def test_episodes_start_anywhere_that_leaves_room_and_end_by_truncation():
    env, starts = TradingEnv(bars_of(range(1, 9), range(1, 9)), window=2, length=3), set()
    for seed in range(30):
        env.reset(seed=seed)
        starts.add(env.state_dict()["start"])
        assert [env.step(1)[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]
    assert starts == {2, 3, 4}


@pytest.mark.parametrize("options", [dict(window=3), dict(commission=100), dict(length=0)])
def test_settings_that_cannot_work_are_refused(options):
    with pytest.raises(InputError):
        TradingEnv(bars_of([1] * 4, [1] * 4), **{"window": 1, **options})


def test_the_parts_follow_each_other_and_no_env_holds_a_later_bar():
    history = History(TradingConfig(eval_episodes=3))
    training, validation, test = history.rows.values()
    assert (training.stop, validation.stop, test.stop) == (1962, 2616, 3270)
    assert (validation.start, test.start) == (1962, 2616)
    assert history.training_env().bars.time[-1] == history.bars.time[1961]
    for part in ("validation", "test"):
        stretches = history.stretches(part)
        assert [row for rows in stretches for row in rows] == list(history.rows[part])
        assert history.env(stretches[-1]).bars.time[-1] == history.bars.time[history.rows[part][-1]]


def test_buy_and_hold_earns_the_move_from_the_first_open_less_two_commissions():
    history = History(TradingConfig(ticker="IBM"))
    held = backtest.summary(backtest.follow(history, "test", np.ones(3270, int)))
    closes = history.bars.close[2616:]
    assert held["growth"] == pytest.approx(closes[-1] / history.bars.open[2616] * 0.999**2)
    assert held["drawdown"] == pytest.approx(1 - min(closes / np.maximum.accumulate(closes)))
    assert (held["trades"], held["invested"]) == (2, 1)


def test_the_planted_drift_can_be_told_from_earlier_bars_alone():
    bars, drifts = synthetic.generate(3000, 0.005, 0)
    told = np.zeros(3000)
    for bar in np.flatnonzero(bars.volume > 2000):
        told[bar + 1 : bar + 6] = 0.005 * np.sign(bars.close[bar] - bars.open[bar])
    assert (told == drifts).mean() > 0.995
    assert np.log(bars.close / bars.open)[drifts > 0].mean() == pytest.approx(0.005, abs=0.001)


def test_the_oracle_beats_the_obvious_rivals_and_earns_nothing_on_a_random_walk():
    bars, drifts = synthetic.generate(4000, 0.005, 0)
    walk, _ = synthetic.generate(4000, 0, 0)

    def profit(bars, positions):
        return trace(TradingEnv(bars), positions[9:].astype(int))[1].sum()

    def expected(positions):
        return 100 * positions @ drifts - 0.1 * np.abs(np.diff(positions * 1)).sum()

    best = synthetic.oracle(drifts)
    assert all(expected(best) > expected(rival) for rival in (drifts > 0, drifts >= 0))
    noise = 3 * best.sum() ** 0.5
    assert profit(bars, best) == pytest.approx(expected(best), abs=noise)
    assert abs(profit(walk, best)) < noise < profit(bars, best)


def test_an_episode_that_is_cut_off_pays_for_no_sale():
    env = TradingEnv(bars_of([5] * 9, [5] * 9), window=1, commission=1, length=2)
    assert trace(env, [INVESTED] * 2)[1].tolist() == pytest.approx([100 * np.log(0.99), 0])
