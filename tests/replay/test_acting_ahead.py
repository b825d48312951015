"""`BatchStream(act_ahead=True)` moves the agent's call, and changes no transition."""

import gymnasium as gym
import numpy as np
import pytest

from ptan2 import envs
from ptan2.agent import RandomAgent
from ptan2.collect import ExperienceSource, ExperienceSourceFirstLast
from ptan2.errors import InputError
from ptan2.replay import BatchStream, ExperienceReplayBuffer
from tests.collect.test_endings import Counting, Scripted
from tests.toys import ENV_KINDS, Always, Toy, many, plain, take


def stream_of(source, act_ahead=True, steps=4):
    buffer = ExperienceReplayBuffer(source, 500)
    return BatchStream(buffer, 2, warmup=0, steps_per_update=steps, act_ahead=act_ahead)


def test_the_envs_step_after_an_update_without_asking_the_agent():
    events = []

    class Logged(Toy):
        def step(self, action):
            events.append("step")
            return super().step(action)

    def player(states, agent_states):
        events.append("act")
        return [0], agent_states

    player.initial_state = lambda: None
    batches = iter(stream_of(ExperienceSourceFirstLast(Logged(), player, 0.5), steps=1))
    for _ in range(2):
        next(batches)
        events.append("learn")
    assert events == ["act", "step", "act", "learn", "step", "act", "learn"]


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize("steps", [1, 4, 40])
def test_the_records_are_the_same_for_an_agent_with_a_state(kind, steps):
    def records(act_ahead):
        makers = [lambda i=i: Scripted(i, 0, ["terminated", "truncated"], []) for i in range(4)]
        source = ExperienceSourceFirstLast(many(kind, makers), Counting(), 0.5, 3)
        take(batches := stream_of(source, act_ahead, steps), 120 // steps)
        return plain(list(batches.buffer)), source.pop_rewards_steps()

    assert records(True) == records(False)


def test_a_resumed_source_takes_the_actions_that_were_chosen(saved):
    def make():
        env = gym.make_vec("CartPole-v1", 4)
        player = RandomAgent(env.single_action_space, seed=0)
        return ExperienceSourceFirstLast(env, player, 0.5, 2, env_seed=0)

    source, loaded = make(), make()
    take(stream_of(source), 5)
    loaded.load_state_dict(saved(source))
    assert plain(take(loaded, 60)) == plain(take(source, 60))


def test_actions_for_episodes_that_restart_are_dropped(saved):
    source, loaded = (ExperienceSourceFirstLast(Toy(), Counting(), 0.5) for _ in range(2))
    take(stream_of(source, steps=2), 1)
    with pytest.warns(UserWarning, match="restart"):
        loaded.load_state_dict(saved(source))
    source.reset()
    for one in (source, loaded):
        assert [(e.state, e.action) for e in take(one, 2)] == [(0, 0), (1, 1)]


def test_a_source_that_cannot_act_ahead_is_refused():
    with pytest.raises(InputError, match="ExperienceSourceFirstLast"):
        stream_of(ExperienceSource(Toy(), Always()))


@pytest.mark.parametrize("observe", [None, lambda screens: [row.tobytes() for row in screens]])
@pytest.mark.parametrize("steps", [3, 4, 40])
def test_atari_steps_that_begin_early_give_the_same_records(observe, steps, monkeypatch):
    def records(act_ahead):
        # Random play soon loses lives and games here, so FIRE is sent in place of some actions.
        env = envs.make_many("Breakout", 4, episodic_life=True, size=8, observe=observe)
        player = RandomAgent(env.single_action_space, seed=0)
        source = ExperienceSourceFirstLast(env, player, 0.5, 3, env_seed=0)
        batches = stream_of(source, act_ahead, steps)
        monkeypatch.setattr(batches, "_draw", lambda size: None)
        take(batches, 720 // steps)
        games = env if observe is None else env.env
        assert (games._begun is not None) == act_ahead
        env.close()
        return plain(list(batches.buffer)), source.pop_rewards_steps()

    early = records(True)
    assert early[1]
    assert early == records(False)


def test_a_begun_atari_step_takes_no_other_actions_and_a_reset_drops_it():
    env = envs.make_many("Breakout", 2)
    start, _ = env.reset(seed=0)
    env.begin_step([2, 3])
    with pytest.raises(InputError, match="other actions"):
        env.step([3, 2])
    with pytest.raises(InputError, match="mid-step"):
        env.begin_step([2, 3])
    np.testing.assert_array_equal(env.reset(seed=0)[0], start)
    assert env.step([3, 2])[4]["episode_frame_number"].min() >= 4


def test_a_wrapper_that_changes_atari_actions_still_decides_them():
    games = envs.make_many("Freeway", 2, size=8)
    sent = []
    env = gym.wrappers.vector.TransformAction(games, lambda actions: sent.append(1) or actions * 0)
    take(stream_of(ExperienceSourceFirstLast(env, Always(1), 0.5), steps=2), 3)
    assert sent
    assert games._begun is None


def test_ctrl_c_as_an_atari_step_begins_leaves_the_games_in_step(monkeypatch):
    games = envs.make_many("Freeway", 2, size=8)
    source, send = ExperienceSourceFirstLast(games, Always(1), 0.5), games._ale.send

    def interrupted(actions):
        send(actions)
        raise KeyboardInterrupt

    take(source, 2)
    monkeypatch.setattr(games._ale, "send", interrupted)
    with pytest.raises(KeyboardInterrupt):
        source.act_ahead()
    monkeypatch.undo()
    assert not source.episodes_open
    start = games.reset(seed=0)[1]["episode_frame_number"]
    assert (games.step([1, 1])[4]["episode_frame_number"] - start).tolist() == [4, 4]
