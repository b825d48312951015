"""Over generated spaces: what a source and a storage give back is what the env gave."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from ptan2 import collect, replay
from ptan2._util import _nest
from ptan2.agent import BaseAgent
from tests.toys import ENV_KINDS, Always, many, record, take

WHOLE = [np.int8, np.uint8, np.int16, np.int32, np.int64]
FLOATS = [np.float16, np.float32, np.float64]
FIXED = ["floats", "whole", "bools", "discrete", "multi", "binary", "dict", "tuple"]
FREE = ["text", "sequence", "graph", "one of"]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def pick(rng, options):
    return options[rng.integers(len(options))]


def generated(rng, kinds, kind, depth=0):
    def inner():
        allowed = [
            k for k in kinds if depth < 2 or k not in ("dict", "tuple", "sequence", "one of")
        ]
        return generated(rng, kinds, pick(rng, allowed), depth + 1)

    shape, start = pick(rng, [(), (1,), (3,), (2, 3), (2, 4, 4)]), int(rng.integers(-3, 4))
    match kind:
        case "floats":
            low, high = pick(rng, [(-1, 1), (0, np.inf), (-np.inf, np.inf), (2, 50)])
            return spaces.Box(low, high, shape, pick(rng, FLOATS))
        case "whole":
            return spaces.Box(abs(start), 100, shape, pick(rng, WHOLE))
        case "bools":
            return spaces.Box(0, 1, shape or (2,), np.bool_)
        case "discrete":
            return spaces.Discrete(5, start=start)
        case "multi":
            return spaces.MultiDiscrete([3, 4], pick(rng, WHOLE), start=[abs(start), 0])
        case "binary":
            return spaces.MultiBinary(shape or 2)
        case "dict":
            return spaces.Dict({key: inner() for key in "ab"})
        case "tuple":
            return spaces.Tuple([inner(), inner()])
        case "text":
            return spaces.Text(6)
        case "sequence":
            stack = bool(rng.integers(2))
            return spaces.Sequence(spaces.Box(0, 1, (2,)) if stack else inner(), stack=stack)
        case "graph":
            return spaces.Graph(spaces.Box(0, 1, (2,)), pick(rng, [None, spaces.Discrete(2)]))
    return spaces.OneOf([inner(), inner()])


def drawn(kinds, seed):
    rng = np.random.default_rng(seed)
    observations = generated(rng, kinds, kinds[seed % len(kinds)])
    actions = generated(rng, FIXED, pick(rng, FIXED))
    actions.seed(seed)
    return observations, actions


class Sampled(gym.Env):
    """It gives samples of its space, and notes each step. Its first of an episode is `spoiled`."""

    def __init__(self, observations, actions, seed, spoiled=copy.deepcopy):
        self.observation_space, self.action_space = copy.deepcopy(observations), actions
        self.observation_space.seed(seed)
        self.spoiled, self.steps = spoiled, []

    def reset(self, *, seed=None, options=None):
        self.seen = self.spoiled(self.observation_space.sample())
        return copy.deepcopy(self.seen), {}

    def step(self, action):
        before, self.seen = self.seen, self.observation_space.sample()
        reward = [1, 0.5, np.float32(2), np.int8(3), True][len(self.steps) % 5]
        self.steps.append((before, copy.deepcopy(action), reward, self.seen))
        return copy.deepcopy(self.seen), reward, len(self.steps) % 3 == 0, False, {}


class Sampling(BaseAgent):
    def __init__(self, space):
        self.space = space

    def __call__(self, states, agent_states):
        return [self.space.sample() for _ in agent_states], agent_states


def values(nest):
    return _nest.map_leaves(lambda leaf: np.asarray(leaf).tolist(), nest)


def dtypes(nest):
    return [np.asarray(leaf).dtype for leaf in _nest.leaves(nest)]


def fields(records):
    return [values((e.state, e.action, e.reward, e.next_state)) for e in records]


@pytest.mark.parametrize("seed", range(36))
def test_records_hold_what_an_env_of_any_space_gave(seed):
    observations, actions = drawn(FIXED + FREE, seed)
    env = Sampled(observations, actions, seed)
    records = take(collect.ExperienceSourceFirstLast(env, Sampling(actions), 1.0), 8)
    assert fields(records) == list(map(values, env.steps))
    assert [dtypes(e.next_state) for e in records] == [dtypes(step[3]) for step in env.steps]


@pytest.mark.parametrize("seed", range(32))
def test_storages_and_rollouts_hold_it_too_from_every_kind_of_env(seed, saved):
    observations, actions = drawn(FIXED, seed)
    kind = ENV_KINDS[seed // len(FIXED)]
    if actions.shape is None and kind != "list":  # A vector env takes those as columns.
        actions = spaces.Discrete(3, start=-1)
    for storage in (replay.ArrayStorage, replay.FrameStorage):
        env = Sampled(observations, actions, seed)
        source = collect.ExperienceSourceFirstLast(
            many(kind, [lambda e=env: e]), Sampling(actions), 1
        )
        buffer, loaded = (replay.ExperienceReplayBuffer(source, 8, storage=storage()) for _ in "ab")
        buffer.populate(8)
        loaded.load_state_dict(saved(buffer))
        assert fields(loaded) == list(map(values, env.steps))
        assert dtypes(loaded.buffer[0].state) == dtypes(env.steps[0][0])
    env = Sampled(observations, actions, seed)
    (rollout,) = take(collect.RolloutSource(many(kind, [lambda: env]), Sampling(actions), 1, 8), 1)
    columns = rollout.flat((rollout.states, rollout.actions, rollout.rewards, rollout.next_states))
    assert len(columns[2]) == len(env.steps)
    for i, step in enumerate(env.steps):
        for column, given in zip(_nest.leaves(columns), _nest.leaves(step), strict=True):
            assert np.array_equal(np.float32(column[i].numpy()), np.float32(given))


@pytest.mark.parametrize("seed", range(24))
def test_a_first_observation_in_another_dtype_is_stored_in_the_spaces(seed):
    def other_dtype(leaf):
        floats = np.asarray(leaf).dtype.kind == "f"
        return np.asarray(np.ceil(leaf) if floats else leaf, np.int64 if floats else np.float64)

    observations, actions = drawn(FIXED, seed)
    env = Sampled(observations, actions, seed, lambda seen: _nest.map_leaves(other_dtype, seen))
    source = collect.ExperienceSourceFirstLast(env, Always(), 1.0)
    buffer = replay.ExperienceReplayBuffer(source, 8, storage=replay.FrameStorage())
    buffer.populate(8)
    assert fields(buffer) == list(map(values, env.steps))
    assert dtypes(buffer.buffer[0].state) == dtypes(observations.sample())


@pytest.mark.parametrize("storage", [replay.ArrayStorage, replay.FrameStorage])
def test_actions_and_rewards_may_change_their_dtype(storage):
    given = [np.int8([1, 0]), np.int64([300, 0]), np.float32([0.5, 0]), np.array([True, False])]
    buffer = replay.ExperienceReplayBuffer(None, 4, storage=storage())
    for i, value in enumerate(given):
        buffer.add(record(i, value, action=value, reward=value))
    expected = [value.tolist() for value in given]
    assert fields(buffer) == [(value,) * 4 for value in expected]


def test_half_precision_rewards_add_up():
    env = gym.wrappers.TransformReward(gym.make("Recall-v0"), lambda _: np.float16(1025))
    take(source := collect.ExperienceSourceFirstLast(env, Always(), 1.0), 3)
    assert source.pop_total_rewards()[0].item() == 3075
