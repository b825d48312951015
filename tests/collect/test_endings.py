"""One table of episode endings, held against every kind of env. γ = 0.5."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from ptan2.experience import ExperienceSourceFirstLast, VectorExperienceSourceFirstLast
from tests.toys import ENV_KINDS, Always, Toy, many, row, take

# (ending, n): (state, reward, next_state, discount) for each step
CASES = {
    ("terminated", 1): [(0, 1, 1, 0.5), (1, 2, 2, 0.5), (2, 3, 3, 0.5), (3, 4, 4, 0)],
    ("terminated", 2): [(0, 2, 2, 0.25), (1, 3.5, 3, 0.25), (2, 5, 4, 0), (3, 4, 4, 0)],
    ("truncated", 2): [(0, 2, 2, 0.25), (1, 3.5, 3, 0.25), (2, 5, 4, 0.25), (3, 4, 4, 0.5)],
    ("terminated", 6): [(0, 3.25, 4, 0), (1, 4.5, 4, 0), (2, 5, 4, 0), (3, 4, 4, 0)],
    ("both", 1): [(0, 1, 1, 0.5), (1, 2, 2, 0.5), (2, 3, 3, 0.5), (3, 4, 4, 0)],
}


@pytest.mark.parametrize(("ending", "n"), CASES)
def test_one_env_gives_each_record_once(ending, n):
    source = ExperienceSourceFirstLast(Toy(ending), Always(), 0.5, n)
    assert [row(e) for e in take(source, 12)] == CASES[ending, n] * 3
    assert source.pop_rewards_steps() == [(10, 4)] * 3
    assert source.pop_rewards_steps() == []


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize(("ending", "n"), CASES)
def test_many_envs_give_the_same_records(kind, ending, n):
    source = VectorExperienceSourceFirstLast(
        many(kind, [lambda: Toy(ending)] * 3), Always(), 0.5, n
    )
    assert sorted(row(e) for e in take(source, 24)) == sorted(CASES[ending, n] * 6)
    assert source.pop_rewards_steps() == [(10, 4)] * 6
    assert source.env_steps == 24


def test_a_time_limit_keeps_the_bootstrap_but_has_no_last_state():
    records = take(ExperienceSourceFirstLast(Toy("truncated"), Always(), 0.5, 2), 4)
    assert [e.reward + e.discount * 10 for e in records] == [4.5, 6, 7.5, 9]
    assert [e.last_state for e in records] == [2, 3, None, None]


class Scripted(gym.Env):
    """Random lengths, rewards and endings. It keeps a log of its finished episodes."""

    observation_space = spaces.Box(0, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(100)

    def __init__(self, index, seed, endings, log):
        self.index, self.endings, self.log = index, endings, log
        self.rng, self.episode = np.random.default_rng([seed, index]), 0
        self.observation = np.zeros(3)  # One array, overwritten at every step.

    def reset(self, *, seed=None, options=None):
        self.episode += 1
        self.length, self.steps = self.rng.integers(1, 9), []
        self.observation[:] = self.index, self.episode, 0
        return self.observation, {}

    def step(self, action):
        state, reward = tuple(self.observation), float(self.rng.integers(-8, 8))
        self.observation[2] += 1
        self.steps.append((state, int(action), reward, tuple(self.observation)))
        ending = self.rng.choice(self.endings) if len(self.steps) == self.length else ""
        if ending:
            self.log.append((self.steps, ending != "truncated"))
        flags = (ending in ("terminated", "both"), ending in ("truncated", "both"))
        return self.observation, reward, *flags, {}


class Counting(Always):
    """Its action is its state: how often it has acted in this episode."""

    def initial_state(self):
        return 0

    def __call__(self, states, agent_states):
        return list(agent_states), [count + 1 for count in agent_states]


def oracle(steps, terminated, n, gamma, stride):
    for t in range(0, len(steps), stride):
        window, at_end = steps[t : t + n], t + n >= len(steps)
        reward = sum(gamma**k * step[2] for k, step in enumerate(window))
        discount = 0 if at_end and terminated else gamma ** len(window)
        yield steps[t][0], (t, reward, window[-1][3], discount, at_end)


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize("ending", ["terminated", "truncated", "both", "any"])
@pytest.mark.parametrize(("n", "stride"), [(1, 1), (2, 1), (3, 1), (5, 1), (12, 1), (2, 3), (4, 2)])
@pytest.mark.parametrize("count", [1, 4])
def test_sources_agree_with_a_whole_episode_oracle(kind, ending, n, stride, count):
    log, endings = [], ["terminated", "truncated", "both"] if ending == "any" else [ending]
    makers = [lambda i=i: Scripted(i, n, endings, log) for i in range(count)]
    source = ExperienceSourceFirstLast(many(kind, makers, copy=False), Counting(), 0.5, n, stride)
    records = take(source, 150)
    finished = list(log)
    assert sorted(source.pop_rewards_steps()) == sorted(
        (sum(step[2] for step in steps), len(steps)) for steps, _ in finished
    )
    records += take(source, 8 * count)  # Those that were made but not yet handed out.

    expected = dict(item for episode in finished for item in oracle(*episode, n, 0.5, stride))
    episodes = {state[:2] for state in expected}
    actual = [
        (
            tuple(e.state),
            (e.action, e.reward, tuple(e.next_state), e.discount, e.last_state is None),
        )
        for e in records
        if tuple(e.state[:2]) in episodes
    ]
    assert len(expected) > 100
    assert sorted(actual) == sorted(expected.items())
