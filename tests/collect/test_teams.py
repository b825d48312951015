import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from ptan2.collect import MultiAgentSource
from ptan2.errors import InputError
from ptan2.records import Batch
from tests.collect.test_sequences import Counting
from tests.toys import Always, Toy, take


class Lives(ParallelEnv):
    """Each member lives from one time to another. It sees the time, and earns it as its reward.

    There is no `possible_agents`, and every observation is one array that is overwritten.
    """

    metadata = {}  # noqa: RUF012
    render_mode = None

    def __init__(self, **lives):
        self.lives, self.clock, self.seeds, self.actions = lives, np.zeros(1), [], []

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.seeds.append(seed)
        self.clock[0] = 0
        self.agents = [name for name, life in self.lives.items() if life[0] == 0]
        return dict.fromkeys(self.agents, self.clock), {name: {} for name in self.agents}

    def step(self, actions):
        assert actions.keys() == set(self.agents)
        self.actions.append(actions)
        self.clock += 1
        t = int(self.clock[0])
        self.agents = [name for name, (born, gone, _) in self.lives.items() if born <= t < gone]
        ends = {name: ending for name, (_, gone, ending) in self.lives.items() if gone == t}
        shown = [*self.agents, *(name for name, ending in ends.items() if ending != "vanished")]
        flags = [{name: ends.get(name) == e for name in shown} for e in ("terminated", "truncated")]
        rewards = {name: float(t) for name in shown if name in actions}
        return dict.fromkeys(shown, self.clock), rewards, *flags, {name: {} for name in shown}


def rows(records, name):
    return [(r.state[0], r.reward, r.next_state[0], r.discount) for r in records if r.agent == name]


def test_each_member_has_its_own_window_from_joining_to_leaving():
    env = Lives(a_0=(0, 4, "terminated"), a_1=(0, 2, "terminated"), b_0=(1, 4, "truncated"))
    source = MultiAgentSource(env, Always(), 0.5, 2, env_seed=7)
    for _ in range(2):
        records = take(source, 9)
        assert rows(records, "a_0") == [
            (0, 2, 2, 0.25),
            (1, 3.5, 3, 0.25),
            (2, 5, 4, 0),
            (3, 4, 4, 0),
        ]
        assert rows(records, "a_1") == [(0, 2, 2, 0), (1, 2, 2, 0)]
        assert rows(records, "b_0") == [(1, 3.5, 3, 0.25), (2, 5, 4, 0.25), (3, 4, 4, 0.5)]
    assert source.team_scores == {"a": 6.5, "b": 9}
    assert source.pop_rewards_steps() == [(pytest.approx(22 / 3), 4)] * 2
    assert (env.seeds, source.env_steps) == ([7, None], 18)
    assert sorted(Batch.from_records(records).extras["team"]) == ["a"] * 6 + ["b"] * 3


@pytest.mark.parametrize(
    ("ending", "last"), [("vanished", (1, 0, 1, 0)), ("unflagged", (1, 2, 2, 0.5))]
)
def test_a_member_that_leaves_without_a_flag_still_ends_its_window(ending, last):
    source = MultiAgentSource(Lives(a=(0, 2, ending), b=(0, 3, "terminated")), Always(), 0.5, 3)
    assert rows(take(source, 5), "a")[-1] == last


def test_teams_have_their_own_agents_and_members_their_own_memories():
    env = Lives(a_0=(0, 3, "terminated"), a_1=(1, 3, "terminated"), b_0=(0, 3, "terminated"))
    source = MultiAgentSource(env, {"a": Counting(), "b": Always(7)}, 0.5, teams=["a"])
    assert {record.team for record in take(source, 6)} == {"a"}
    first = {"a_0": 1, "b_0": 7}
    assert env.actions == [first, {"a_0": 0, "a_1": 1, "b_0": 7}, {**first, "a_1": 0}, first]
    assert source.pop_total_rewards() == [5.5]


def test_a_load_keeps_the_open_steps_as_at_a_time_limit(tmp_path):
    def make():
        return MultiAgentSource(Lives(a=(0, 9, "terminated")), Always(), 0.5, 3, env_seed=0)

    take(source := make(), 1)
    torch.save(source.state_dict(), tmp_path / "state")
    with pytest.warns(UserWarning, match="restart"):
        (other := make()).load_state_dict(torch.load(tmp_path / "state", weights_only=True))
    assert rows(take(other, 3), "a") == [(1, 3.5, 3, 0.25), (2, 3, 3, 0.5), (0, 2.75, 3, 0.125)]
    assert other.env.seeds == [3]
    assert rows(take(source, 1), "a") == [(1, 4.5, 4, 0.125)]


def test_what_does_not_fit_says_so():
    env = Lives(a_0=(0, 2, "terminated"))
    env.possible_agents = ["a_0"]
    for wrong in (Toy(), [env]):
        with pytest.raises(InputError, match="one PettingZoo env"):
            MultiAgentSource(wrong, Always(), 0.5)
    with pytest.raises(InputError, match="no agent for the team 'a'"):
        take(MultiAgentSource(env, {"b": Always()}, 0.5), 1)
    with pytest.raises(InputError, match=r"The teams are \['a'\]"):
        take(MultiAgentSource(env, Always(), 0.5, teams=["b"]), 1)


def test_an_agent_that_gives_too_few_actions_is_refused():
    class One(Always):
        def __call__(self, states, agent_states):
            return [0], agent_states

    source = MultiAgentSource(Lives(a_0=(0, 2, "terminated"), a_1=(0, 2, "terminated")), One(), 0.5)
    with pytest.raises(InputError, match="The a agent gave 1 actions for 2"):
        take(source, 1)
