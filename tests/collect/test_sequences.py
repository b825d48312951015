import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import actions, agent, envs, nets, replay
from ptan2.collect import ExperienceSourceFirstLast, SequenceSource
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy
from ptan2.records import Batch
from tests.toys import DEVICES, ENV_KINDS, Always, Match, Toy, many, plain, take


class Counting(agent.BaseAgent):
    """Its memory is how many steps it has taken, in an array that it overwrites."""

    def initial_state(self):
        return np.zeros(1)

    def __call__(self, states, agent_states):
        for memory in agent_states:
            memory += 1
        return [int(memory[0]) % 2 for memory in agent_states], agent_states


class Numbered(gym.Env):
    """It shows (env, episode, time), and its episodes have random lengths and endings."""

    observation_space = spaces.Box(0, 1e6, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, name):
        self.name, self.episode = name, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return np.float32([self.name, self.episode, 0]), {}

    def step(self, action):
        self.t += 1
        luck, seen = self.np_random.random(), np.float32([self.name, self.episode, self.t])
        return seen, luck, luck < 0.1, luck > 0.9, {}


def recurrent(space, size=5):
    torch.manual_seed(0)
    net = nets.Recurrent(nets.encoder_for(space, (6,)), size, nn.Linear(size, 2))
    greedy = agent.DQNAgent(net.head, actions.ArgmaxActionSelector())
    return net, agent.RecurrentAgent(net, greedy)


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize(("ending", "last"), [("terminated", [0, 0]), ("truncated", [0.25, 0.5])])
def test_the_toys_sequences(kind, ending, last):
    env = many(kind, [lambda: Toy(ending)])
    records = take(SequenceSource(env, Counting(), 0.5, 3, burn_in=2, steps_count=2), 4)
    first, second = records[:2]
    assert plain(records[2:]) == plain(records[:2])
    assert (first.burn_in_mask.tolist(), first.memory.tolist()) == ([False, False], [0])
    assert first.state[2:].tolist() == [0, 1, 2, 3, 4]
    assert (first.action.tolist(), first.reward.tolist()) == ([1, 0, 1], [2, 3.5, 5])
    assert (first.discount.tolist(), first.steps_ahead.tolist()) == ([0.25, 0.25, last[0]], [2] * 3)
    assert (second.burn_in_mask.tolist(), second.memory.tolist()) == ([True, True], [1])
    assert (second.state[:4].tolist(), second.mask.tolist()) == ([1, 2, 3, 4], [True, False, False])
    assert (second.reward[0], second.discount[0], second.steps_ahead[0]) == (4, last[1], 1)


@pytest.mark.parametrize("kind", ["list", "NEXT_STEP"])
@pytest.mark.parametrize(
    ("length", "burn_in", "n", "delta"), [(1, 0, 1, 1), (4, 0, 3, 4), (3, 5, 2, 3), (4, 2, 1, 2)]
)
def test_a_full_buffers_sequences_are_the_n_step_records_of_one_episode(
    kind, length, burn_in, n, delta
):
    def make():
        return many(kind, [lambda name=name: Numbered(name) for name in range(3)])

    twin = ExperienceSourceFirstLast(make(), Counting(), 0.9, n, env_seed=0)
    right = {tuple(record.state): record for record in take(twin, 900)}
    source = SequenceSource(
        make(),
        Counting(),
        0.9,
        length,
        burn_in=burn_in,
        steps_count=n,
        steps_delta=delta,
        env_seed=0,
    )
    buffer = replay.PrioritizedReplayBuffer(source, 13, 0.5, storage=replay.ArrayStorage())
    learned = []
    for _ in range(10):
        buffer.populate(13)
        for one in buffer:
            env, episode, start = one.state[burn_in]
            earlier = range(int(max(start - burn_in, 0)), int(start))
            seen = one.state[:burn_in][one.burn_in_mask].tolist()
            assert seen == [[env, episode, t] for t in earlier]
            assert (one.memory[0], start % delta) == (start - len(earlier), 0)
            for t in np.flatnonzero(one.mask):
                assert one.state[burn_in + t].tolist() == [env, episode, start + t]
                step = right[env, episode, start + t]
                assert np.array_equal(one.state[burn_in + t + one.steps_ahead[t]], step.next_state)
                got = one.action[t], one.reward[t], one.discount[t]
                assert got == pytest.approx((step.action, step.reward, step.discount))
                learned.append((env, episode, start + t))
    assert {state for state in right if state[1] == 1} <= set(learned)
    assert delta < length or len(set(learned)) == len(learned)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("burn_in", [0, 2, 7])
def test_unrolling_gives_the_memories_that_the_agent_had(burn_in, device):
    net, player = recurrent(Numbered.observation_space)
    source = SequenceSource(Numbered(0), player, 0.9, 3, burn_in=burn_in, steps_count=2, env_seed=0)
    records = take(source, 20)
    steps = net.to(device).unroll(Batch.from_records(records, device))

    def memory_at(env, episode, t):
        memory = torch.zeros(1, 5, device=device)
        for time in range(int(t) + 1):
            memory = net(torch.tensor([[env, episode, time]], device=device), memory)
        return memory[0]

    places = [
        (one, burn_in + t, one.steps_ahead[t]) for one in records for t in one.mask.nonzero()[0]
    ]
    for got, ahead in ((steps.states, 0), (steps.next_states, 1)):
        right = [memory_at(*one.state[t + ahead * k].tolist()) for one, t, k in places]
        torch.testing.assert_close(got, torch.stack(right), atol=1e-3, rtol=0)
    assert steps.rewards.tolist() == [one.reward[t - burn_in] for one, t, _ in places]


def test_the_burn_in_counts_but_neither_it_nor_the_padding_gets_a_gradient():
    net, player = recurrent(Numbered.observation_space)
    source = SequenceSource(Numbered(0), player, 0.9, 3, burn_in=2, env_seed=0)
    record = next(one for one in source if one.burn_in_mask.all() and one.mask.sum() == 2)
    batch = Batch.from_records([record])
    batch.states.requires_grad_()
    (before := net.unroll(batch).states).sum().backward()
    assert batch.states.grad[0].any(dim=1).tolist() == [False, False, True, True, False, False]
    batch.states.data[0, 0] += 1
    assert not torch.equal(net.unroll(batch).states, before)


@pytest.mark.parametrize("kind", ["discrete", "image", "dict", "tuple"])
def test_any_observation_goes_through_any_storage(kind):
    net, player = recurrent(Match(kind).observation_space)
    records = take(SequenceSource(Match(kind), player, 0.9, 3, burn_in=1, env_seed=0), 9)
    results = []
    for storage in (None, replay.ArrayStorage(), replay.FrameStorage(compress=True)):
        buffer = replay.ExperienceReplayBuffer(records, 5, storage=storage, seed=0)
        buffer.populate(9)
        results.append(plain(net.unroll(buffer.sample_batch(4))))
    assert results[0] == results[1] == results[2]


def test_a_sequence_of_stacked_screens_keeps_each_screen_once():
    source = SequenceSource(envs.make("Pong"), Counting(), 0.9, 8, burn_in=4, env_seed=0)
    buffer = replay.ExperienceReplayBuffer(source, 10, storage=(storage := replay.FrameStorage()))
    buffer.populate(10)
    assert 40 < storage.frame_count <= 84


def test_a_source_resumes_in_mid_sequence_or_keeps_the_steps_of_an_env_that_cannot():
    def make(env):
        return SequenceSource(env, Counting(), 0.9, 3, burn_in=2, env_seed=0)

    take(source := make([gym.make("CartPole-v1") for _ in range(2)]), 3)
    (other := make([gym.make("CartPole-v1") for _ in range(2)])).load_state_dict(
        source.state_dict()
    )
    assert plain(take(other, 30)) == plain(take(source, 30))

    take(source := make([Numbered(0), Numbered(1)]), 5)
    with pytest.warns(UserWarning, match="restart"):
        (other := make([Numbered(2), Numbered(3)])).load_state_dict(source.state_dict())
    assert all(len(np.unique(one.state[:, :2], axis=0)) == 1 for one in take(other, 20))


def test_a_saved_policy_remembers_until_it_is_reset(tmp_path):
    net, _ = recurrent(spaces.Box(-9, 9, (1,)), size=1)
    for weight in net.gru.parameters():
        weight.data.zero_()
    net.gru.bias_ih_l0.data[2] = 9  # The memory goes half of the way to 1 at each step.
    net.head.weight.data, net.head.bias.data = torch.tensor([[0.0], [1.0]]), torch.tensor([0.8, 0])
    Policy(net, {"env_id": "CartPole-v1"}).save(tmp_path / "policy")
    policy = load_policy(tmp_path / "policy")
    for _ in range(2):
        assert list(map(policy, itertools.repeat(np.zeros(1), 4))) == [0, 0, 1, 1]
        policy.reset()


def test_parts_that_do_not_fit_a_memory_say_so():
    net, player = recurrent(Toy.observation_space)
    with pytest.raises(InputError, match="has no memory"):
        SequenceSource(Toy(), Always(), 0.9, 3)
    with pytest.raises(InputError, match="states of its own"):
        agent.RecurrentAgent(net, Counting())
    with pytest.raises(InputError, match="SequenceSource"):
        net.unroll(Batch.from_records(take(ExperienceSourceFirstLast(Toy(), player, 0.9), 2)))
