"""`populate` and `next_columns` keep a vector env's steps in arrays. Records are the twin."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from ptan2 import envs, replay
from ptan2._data._state import unpack
from ptan2.collect import (
    ExperienceSourceFirstLast,
    VectorExperienceSourceFirstLast,
    _array_windows,
    _first_last,
)
from ptan2.collect._array_windows import ArrayWindows
from ptan2.errors import InputError
from ptan2.records import stack_records
from tests.collect.test_endings import CASES, Counting, Scripted
from tests.collect.test_failures import Crash, Steady, Tagged, crash, giving
from tests.toys import Always, Match, Toy, many, plain, row, take

MODES = [mode.name for mode in AutoresetMode]

pytestmark = pytest.mark.filterwarnings("ignore:.*open episodes restart")


@pytest.fixture
def blocks(monkeypatch):
    """The sizes of the blocks that were folded as arrays."""
    sizes, original = [], ArrayWindows.pop_block

    def counted(self, count):
        block = original(self, count)
        if block is not None:
            sizes.append(len(block))
        return block

    monkeypatch.setattr(ArrayWindows, "pop_block", counted)
    return sizes


@pytest.fixture
def eager(monkeypatch, blocks):
    """Arrays are used even where they do not pay, so that small tests read many blocks."""
    monkeypatch.setattr(_array_windows, "_FEWEST_ENVS", 1)
    monkeypatch.setattr(_first_last, "_FEWEST_RECORDS_A_FOLD", 1)
    monkeypatch.setattr(_first_last, "_MOST_RECORDS_A_FOLD", 25)
    return blocks


class ByRecord(ExperienceSourceFirstLast):
    """A subclass, and so never on the array path."""


class Drawing(Counting):
    """Seeded random actions, which depend on the agent's state too."""

    def __init__(self, actions=2):
        self.actions, self.rng = actions, np.random.default_rng(0)

    def __call__(self, states, agent_states):
        draws = self.rng.integers(self.actions, size=len(agent_states))
        return (draws + agent_states) % self.actions, [count + 1 for count in agent_states]


def into_arrays(source, size=70, kind=replay.ExperienceReplayBuffer, **options):
    return kind(source, size, storage=replay.ArrayStorage(), seed=0, **options)


def twins(make_env, make_agent, n=3, prioritized=False, size=70, **options):
    """(source, buffer) for the array path, and the same for the record path."""
    rule = {"kind": replay.PrioritizedReplayBuffer, "alpha": 0.6} if prioritized else {}
    sources = [
        kind(make_env(), make_agent(), 0.9, n, env_seed=0, **options)
        for kind in (ExperienceSourceFirstLast, ByRecord)
    ]
    return [(source, into_arrays(source, size, **rule)) for source in sources]


def typed(value):
    """Like `plain`, and it tells Python's numbers from NumPy's, and 0.0 from -0.0."""
    if isinstance(value, np.generic | float):
        return repr(value)
    if hasattr(value, "__dataclass_fields__"):
        return typed(vars(value))
    if isinstance(value, dict):
        return [(key, typed(item)) for key, item in value.items()]
    return [typed(item) for item in value] if isinstance(value, list | tuple) else plain(value)


def everything(source, buffer):
    """Both saved states, without the envs, and with NumPy's numbers equal to Python's."""
    state = source.state_dict() | {"envs": None}
    windows, ready = unpack(state.pop("in_flight"))
    return plain(unpack(state)), plain((windows, list(ready))), typed(unpack(buffer.state_dict()))


def play_the_same(pairs, seed, moves=25):
    """A random program, which must not be able to tell the twins apart."""
    rng = np.random.default_rng(seed)
    for _ in range(moves):
        move = rng.choice(["populate"] * 4 + ["columns", "loop", "learn", "gamma", "compare"])
        count, seen = int(rng.choice([1, 2, 4, 7, 30, 90])), []
        for source, buffer in pairs:
            result = None
            if move == "populate":
                buffer.populate(count)
            elif move == "columns":
                result = typed(source.next_columns(count))
            elif move == "loop":
                result = plain(take(source, count % 10))
            elif move == "learn" and len(buffer):
                batch = buffer.sample_batch(8)
                if hasattr(buffer, "update_priorities"):
                    buffer.update_priorities(batch.indices, batch.rewards.abs() + count)
                result = plain(batch)
            elif move == "gamma":
                source.gamma = 1 - 1 / (count + 2)
            elif move == "compare":
                result = everything(source, buffer)
            seen.append((result, source.env_steps, typed(source.pop_rewards_steps())))
        assert seen[0] == seen[1], move
    assert everything(*pairs[0]) == everything(*pairs[1])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("ending", "n"), CASES)
def test_the_table_of_endings_holds_for_arrays(mode, ending, n, blocks):
    source = VectorExperienceSourceFirstLast(
        many(mode, [lambda: Toy(ending)] * 4), Always(), 0.5, n
    )
    buffer = into_arrays(source)
    buffer.populate(32)
    assert blocks == [32]
    assert sorted(map(row, buffer)) == sorted(CASES[ending, n] * 8)
    assert sum(record.last_state is None for record in buffer) == 8 * min(n, 4)
    assert (source.pop_rewards_steps(), source.env_steps) == ([(10, 4)] * 8, 32)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("n", [1, 2, 3, 12])
@pytest.mark.parametrize("one_step", [False, True])
def test_any_program_sees_the_same_on_both_paths(mode, n, one_step, eager):
    def make_env():
        endings = ["terminated", "truncated", "both"]
        makers = [lambda i=i: Scripted(i, n, endings, []) for i in range(5)]
        return many(mode, makers, copy=False)

    play_the_same(twins(make_env, Counting, n, prioritized=n % 2, one_step=one_step), n + one_step)
    assert eager


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", ["vector", "discrete", "image", "dict", "tuple"])
def test_every_kind_of_observation_is_the_same_on_both_paths(mode, kind, eager):
    play_the_same(twins(lambda: many(mode, [lambda: Match(kind)] * 3), Drawing), 1, moves=12)
    assert eager


class Pushing(Drawing):
    def __call__(self, states, agent_states):
        return self.rng.uniform(-2, 2, (len(agent_states), 1)).astype(np.float32), agent_states


def pendulums():
    wrappers = [envs.ClipReward]
    return gym.make_vec("Pendulum-v1", 4, "sync", wrappers=wrappers, max_episode_steps=7)


@pytest.mark.parametrize(
    ("make_env", "make_agent"),
    [
        (lambda: gym.make_vec("CartPole-v1", 40, max_episode_steps=12), Drawing),
        (lambda: gym.make_vec("Blackjack-v1", 6), Drawing),
        (pendulums, Pushing),
    ],
)
def test_real_envs_are_the_same_on_both_paths(make_env, make_agent, blocks):
    pairs = twins(make_env, make_agent, prioritized=True)
    for _, buffer in pairs:
        buffer.populate(600)
    play_the_same(pairs, 2)
    assert blocks[0] == 600


def test_lost_lives_and_sent_actions_are_the_same_on_both_paths(blocks):
    def breakout():
        return envs.AtariGames("breakout", 4, img_height=12, img_width=12, num_threads=1)

    pairs = twins(breakout, lambda: Always(3), size=300)
    for _, buffer in pairs:
        buffer.populate(300)
    assert blocks == [300]
    assert {int(record.action) for record in pairs[0][1]} == {1, 3}  # FIRE follows a lost life.
    assert any(record.discount == 0 for record in pairs[0][1])
    assert everything(*pairs[0]) == everything(*pairs[1])


@pytest.mark.parametrize("first", [1, 33, 250])
def test_a_checkpoint_from_either_path_resumes_on_either(first, saved, eager):
    def make():
        return twins(lambda: gym.make_vec("CartPole-v1", 8), Swaying, prioritized=True)

    old, new = make(), make()
    for before, after in zip(old, reversed(new), strict=True):
        before[1].populate(first)
        for part, copy in zip(before, after, strict=True):
            copy.load_state_dict(saved(part))
    for _, buffer in old + new:
        buffer.populate(61)
    assert all(everything(*pair) == everything(*old[1]) for pair in old + new)


class Swaying(Counting):
    def __call__(self, states, agent_states):
        actions, counts = super().__call__(states, agent_states)
        return np.array(actions) // 3 % 2, counts


FAULTS = [
    (("step", 1, crash), 0, Crash),
    (("step", 8, crash), 0, Crash),
    (("reset", 2, crash), 0, Crash),
    (("step", 7, giving(1, np.nan)), 0, InputError),
    (("step", 7, giving(1, -1e34)), 0, InputError),
    (("step", 5, giving(0, np.float32([np.nan, 0]))), 0, InputError),
    ((), 9, Crash),
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize(("fault", "agent_fails_at", "kind"), FAULTS)
def test_a_failure_leaves_the_same_on_both_paths(mode, columns, fault, agent_fails_at, kind, eager):
    def make_env():
        return many(mode, [lambda: Tagged({}), lambda: Tagged({}, *fault), lambda: Tagged({})])

    pairs, messages = twins(make_env, lambda: Steady(agent_fails_at)), []
    for source, buffer in pairs:
        with pytest.raises(kind) as caught:
            (source.next_columns if columns else buffer.populate)(60)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert everything(*pairs[0]) == everything(*pairs[1])
    for _, buffer in pairs:
        buffer.populate(60)
    assert everything(*pairs[0]) == everything(*pairs[1])
    assert eager


@pytest.mark.parametrize("envs_count", [3, 4])
def test_both_kinds_of_buffer_store_the_records_from_before_a_failure(envs_count):
    stored = []
    for make_buffer in (into_arrays, lambda source: replay.DeviceBuffer(source, 70)):
        env = many("NEXT_STEP", [lambda: Tagged({})] * envs_count)
        buffer = make_buffer(ExperienceSourceFirstLast(env, Steady(3), 1.0))
        with pytest.raises(Crash):
            buffer.populate(60)
        stored.append(len(buffer))
    assert stored == [2 * envs_count] * 2


def test_records_from_before_a_failure_keep_their_gamma(eager):
    pairs = twins(lambda: many("NEXT_STEP", [lambda: Tagged({})] * 3), lambda: Steady(9))
    columns = []
    for source, _ in pairs:
        with pytest.raises(Crash):
            source.next_columns(60)
        source.gamma = 0.5
        columns.append(typed(source.next_columns(60)))
    assert columns[0] == columns[1]


def test_reading_records_one_by_one_does_not_put_off_later_blocks(blocks):
    source = ExperienceSourceFirstLast(gym.make_vec("CartPole-v1", 8), Drawing(), 0.9, 3)
    buffer = into_arrays(source)
    for _ in range(3):
        take(source, 1)
        buffer.populate(40)
    assert len(blocks) == 3


def test_an_envs_stop_iteration_does_not_pass_for_the_end_of_the_source():
    env = Tagged({}, "step", 2, lambda result: next(iter([])))
    with pytest.raises(RuntimeError, match="StopIteration"):
        take(ExperienceSourceFirstLast(env, Always(), 1.0), 5)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize(
    "make_buffer", [into_arrays, lambda source: replay.DeviceBuffer(source, 70)]
)
def test_an_envs_stop_iteration_does_not_end_a_stream_of_batches(make_buffer, count):
    env = many("NEXT_STEP", [lambda: Tagged({}, "step", 1, lambda result: next(iter([])))] * 4)
    buffer = make_buffer(ExperienceSourceFirstLast(env, Always(), 1.0))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(replay.BatchStream(buffer, 1, warmup=count))


class Words(Toy):
    observation_space = spaces.Text(5, charset="a")

    def observe(self):
        return "a" * (self.t + 1)


class Screens(Toy):
    observation_space = spaces.Box(0, 255, (80, 80), np.uint8)

    def observe(self):
        return np.full((80, 80), self.t, np.uint8)


class Changing(Drawing):
    """From its fourth call on, its actions have another dtype."""

    calls = 0

    def __call__(self, states, agent_states):
        self.calls += 1
        actions, counts = super().__call__(states, agent_states)
        return actions.astype(np.int8 if self.calls < 4 else np.int64), counts


@pytest.mark.parametrize(
    ("env", "make_agent", "options"),
    [
        (Words, Drawing, {}),
        (Screens, Drawing, {}),
        (Toy, Changing, {}),
        (Toy, Drawing, {"steps_delta": 2}),
        (Toy, Drawing, {"shaper": lambda states, actions, rewards, reached: rewards - states}),
    ],
)
def test_what_arrays_cannot_do_goes_record_by_record(env, make_agent, options, blocks):
    pairs = twins(lambda: many("NEXT_STEP", [env] * 4), make_agent, **options)
    for _, buffer in pairs:
        buffer.populate(50)
    assert everything(*pairs[0]) == everything(*pairs[1])
    assert (len(pairs[0][1]), blocks) == (50, [])


def test_subclasses_still_see_every_record(eager):
    seen = []

    class Source(ExperienceSourceFirstLast):
        def __iter__(self):
            for record in super().__iter__():
                seen.append("source")
                yield record

    class Buffer(replay.ExperienceReplayBuffer):
        def _add(self, sample):
            seen.append("buffer")
            super()._add(sample)

    class Storage(replay.ArrayStorage):
        def append(self, record):
            seen.append("storage")
            super().append(record)

    def source(kind=ExperienceSourceFirstLast):
        return kind(many("NEXT_STEP", [Toy] * 4), Always(), 0.5, 2)

    into_arrays(source(Source)).populate(40)
    source(Source).next_columns(40)
    into_arrays(source(), kind=Buffer).populate(40)
    replay.ExperienceReplayBuffer(source(), 70, storage=Storage()).populate(40)
    assert seen == ["source"] * 80 + ["buffer"] * 40 + ["storage"] * 40


def test_next_columns_of_a_plain_env_are_its_stacked_records():
    first, second = (ExperienceSourceFirstLast(Toy(), Always(), 0.5, 2) for _ in range(2))
    for count in (1, 6):
        assert plain(first.next_columns(count)) == plain(stack_records(take(second, count)))
    with pytest.raises(InputError, match="count must be a whole number of at least 1"):
        first.next_columns(0)
