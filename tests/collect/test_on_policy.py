import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from ptan2 import agent, envs, nets, returns
from ptan2.errors import InputError
from ptan2.experience import Batch, EpisodeSource, ExperienceSourceFirstLast, Rollout, RolloutSource
from tests.toys import DEVICES, ENV_KINDS, Always, Match, Toy, many, plain, take


class Counting(agent.BaseAgent):
    """Its action is its agent state: the number of steps that it has seen in this episode."""

    def initial_state(self):
        return 0

    def __call__(self, states, agent_states):
        return list(agent_states), [count + 1 for count in agent_states]


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize("length", [1, 3, 20])
def test_rollouts_hold_each_true_step_once_under_every_autoreset_mode(kind, length):
    source = RolloutSource(many(kind, [Toy, lambda: Toy("truncated")]), Counting(), 0.5, length)
    rollout = Rollout.join(take(source, 20 // length + 1))
    for env, last in enumerate([0, 0.5]):
        names = ("states", "actions", "rewards", "next_states", "discounts", "ended")
        columns = (getattr(rollout, name)[rollout.valid[:, env], env].tolist() for name in names)
        episode = [(t, t, t + 1, t + 1, last if t == 3 else 0.5, t == 3) for t in range(4)]
        assert list(zip(*columns, strict=True))[:16] == episode * 4
    resets = ~rollout.valid
    assert resets.any() == (kind == "NEXT_STEP" and length > 1)
    assert rollout.ended[resets].all()
    assert not rollout.rewards[resets].any()
    assert not rollout.discounts[resets].any()
    assert source.env_steps == rollout.valid.sum()
    assert source.pop_rewards_steps() == [(10, 4)] * int((rollout.next_states == 4).sum())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize(
    ("ending", "expected"), [("terminated", [3.25, 4.5, 5, 4]), ("truncated", [5.75, 9.5, 15, 24])]
)
def test_estimates_skip_resets_and_bootstrap_from_the_true_last_state(
    kind, ending, expected, device
):
    ticks = 6 if kind == "NEXT_STEP" else 5
    source = RolloutSource(many(kind, [lambda: Toy(ending)]), Always(), 0.5, ticks, device=device)
    steps = returns.estimate(next(iter(source)), lambda states: 10.0 * states, lam=1)
    assert steps.states.tolist() == [0, 1, 2, 3, 0]
    assert steps.returns.tolist() == [*expected, 1 + 0.5 * 10]
    assert (steps.returns - steps.advantages).tolist() == [0, 10, 20, 30, 0]
    steps.extras["row"] = torch.arange(5, device=device)
    batches = list(steps.minibatches(2))
    assert [len(batch) for batch in batches] == [2, 2, 1]
    rows = torch.cat([batch.extras["row"] for batch in batches])
    assert sorted(rows.tolist()) == [0, 1, 2, 3, 4] != rows.tolist()
    assert torch.equal(torch.cat([batch.returns for batch in batches]), steps.returns[rows])


@pytest.mark.parametrize("kind", [*ENV_KINDS, "dict", "native", "atari"])
def test_rollouts_agree_with_one_step_records(kind):
    def make():
        if kind == "native":
            return gym.make_vec("CartPole-v1", 3)
        if kind == "atari":
            return envs.AtariGames("space_invaders", 2, img_height=16, img_width=16)
        if kind == "dict":
            return many("SAME_STEP", [lambda: Match("dict")] * 3)
        return many(kind, [lambda: gym.make("CartPole-v1", max_episode_steps=9)] * 3)

    source = RolloutSource(make(), Always(1), 0.5, 50, env_seed=1)
    rollout = Rollout.join(take(source, 16 if kind == "atari" else 2))
    twin = ExperienceSourceFirstLast(make(), Always(1), 0.5, env_seed=1)
    batch = Batch.from_records(take(twin, source.env_steps))
    for name in ("states", "actions", "rewards", "discounts", "next_states"):
        assert plain(rollout.flat(getattr(rollout, name))) == plain(getattr(batch, name))
    games = source.pop_rewards_steps()
    assert games == twin.pop_rewards_steps()
    assert 0 < len(games) <= rollout.flat(rollout.ended).sum() - int(kind == "atari")


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_episodes_come_whole(kind):
    source = EpisodeSource(many(kind, [Toy, lambda: Toy("truncated")]), Always(), 0.5, 3)
    batches = take(source, 2)
    assert [len(batch) for batch in batches] == [3, 3]
    for i, episode in enumerate(batches[0] + batches[1]):
        assert episode.states.tolist() == [0, 1, 2, 3]
        assert episode.rewards.tolist() == episode.next_states.tolist() == [1, 2, 3, 4]
        assert episode.discounts.tolist() == [0.5, 0.5, 0.5, 0.5 * (i % 2)]
        assert episode.ended.tolist() == [False, False, False, True]


def test_a_long_episode_comes_in_pieces_that_end_as_at_a_time_limit():
    (pieces,) = take(EpisodeSource(Toy(), Always(), 0.5, 3, max_steps=3), 1)
    steps = Rollout.join(pieces)
    assert steps.states.tolist() == [0, 1, 2, 3, 0, 1, 2]
    assert steps.ended.int().tolist() == [0, 0, 1, 1, 0, 0, 1]
    assert steps.discounts.tolist() == [0.5, 0.5, 0.5, 0, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("source_type", [RolloutSource, EpisodeSource])
@pytest.mark.parametrize("kind", ENV_KINDS)
def test_a_restored_source_goes_on_exactly(source_type, kind, saved):
    def make():
        env = many(kind, [lambda: gym.make("CartPole-v1")] * 3)
        return source_type(env, Always(), 0.9, 5, env_seed=0)

    first, second = make(), make()
    take(first, 2)
    second.load_state_dict(saved(first))
    assert plain(take(second, 4)) == plain(take(first, 4))
    assert second.pop_rewards_steps() == first.pop_rewards_steps()


def test_the_record_keeps_the_draw_and_the_env_gets_it_clipped():
    torques = []
    env = envs.make("Pendulum-v1")
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: torques.append(action.item()) or step(action)
    policy = nets.GaussianPolicy(3, [-2], [2], std=3)
    rollout = next(iter(RolloutSource(env, agent.DistributionAgent(policy), 0.9, 30)))
    assert rollout.actions.shape == (30, 1, 1)
    assert rollout.actions.abs().max() > 2
    assert torques == rollout.actions.clamp(-2, 2).flatten().tolist()


def test_what_a_rollout_cannot_hold_is_named():
    class Words(Toy):
        observation_space = spaces.Text(5)

        def observe(self):
            return str(self.t)

    vectors = gym.wrappers.TransformReward(Toy(), lambda reward: np.array([reward, 0]))
    for env, cause in ((Words(), "text or objects"), (vectors, "one number as each reward")):
        with pytest.raises(InputError, match=cause):
            take(RolloutSource(env, Always(), 0.5, 3), 1)
