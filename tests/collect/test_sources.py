import pickle
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from ptan2 import actions, agent, envs
from ptan2.errors import InputError
from ptan2.experience import (
    Experience,
    ExperienceFirstLast,
    ExperienceSource,
    ExperienceSourceFirstLast,
    ExperienceSourceRollouts,
    VectorExperienceSourceFirstLast,
)
from tests.toys import ENV_KINDS, TAXI, Always, Toy, many, plain, row, take


def chains(source, count):
    return [tuple(step.state for step in chain) for chain in take(source, count)]


def test_chains_shrink_at_the_end_of_an_episode():
    assert chains(ExperienceSource(Toy(), Always()), 8) == [(0, 1), (1, 2), (2, 3), (3,)] * 2
    assert take(ExperienceSource(Toy(), Always(1), 1), 4)[3] == (Experience(3, 1, 4.0, True),)


def test_a_stride_starts_again_with_each_episode():
    assert chains(ExperienceSource(Toy(), Always(), 2, 2), 6) == [(0, 1), (2, 3)] * 3
    assert chains(ExperienceSource(Toy(), Always(), 2, 3), 4) == [(0, 1), (3,)] * 2


def test_a_second_loop_goes_on_and_reset_starts_afresh():
    source = ExperienceSourceFirstLast(Toy(), Always(), 0.5, 3)
    assert [take(source, 1)[0].state for _ in range(6)] == [0, 1, 2, 3, 0, 1]
    source.reset()
    assert [e.state for e in take(source, 2)] == [0, 1]


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize("seed", [7, np.int64(7)])
def test_only_the_first_reset_is_seeded(kind, seed):
    toys = [Toy(), Toy()]
    env = many(kind, [lambda toy=toy: toy for toy in toys])
    take(ExperienceSourceFirstLast(env, Always(), 0.5, env_seed=seed), 18)
    assert [toy.seeds for toy in toys] == [[7, None, None], [8, None, None]]


class Nested(Toy):
    observation_space = spaces.Dict(
        t=spaces.Box(0, 4, (1,)), pair=spaces.Tuple([spaces.Discrete(5), spaces.Text(9)])
    )

    def __init__(self):
        super().__init__()
        self.reused = {"t": np.zeros(1, np.float32)}

    def observe(self):
        self.reused["t"][0], self.reused["pair"] = self.t, (self.t, f"at{self.t}")
        return self.reused


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_nested_observations_are_split_by_env_and_copied(kind):
    source = VectorExperienceSourceFirstLast(many(kind, [Nested] * 3, copy=False), Always(), 0.5)
    seen = [(e.state["t"].item(), e.next_state["pair"]) for e in take(source, 12)]
    assert seen == [(t, (t + 1, f"at{t + 1}")) for t in range(4) for _ in range(3)]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_envs_in_other_processes(mode):
    env = AsyncVectorEnv([Toy] * 2, autoreset_mode=mode)
    records = take(ExperienceSourceFirstLast(env, Always(), 0.5), 16)
    env.close()
    assert [(e.state, e.next_state) for e in records[::2]] == [(0, 1), (1, 2), (2, 3), (3, 4)] * 2


def test_native_cartpole_records_follow_the_physics():
    envs.make_many("Pong", 1).close()  # ALE overwrites the autoreset mode in shared metadata.
    source = ExperienceSourceFirstLast(gym.make_vec("CartPole-v1", 5), Always(1), 0.9, env_seed=0)
    for e in take(source, 300):
        assert e.next_state[0] == pytest.approx(e.state[0] + 0.02 * e.state[1], abs=1e-6)
        assert (e.reward, e.discount == 0) == (1, abs(e.next_state[2]) > 0.2094)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("batch_size", [3, 2])
def test_ale_records_are_one_frame_apart_even_across_a_time_limit(mode, batch_size):
    options = {"max_num_frames_per_episode": 120, "noop_max": 0, "autoreset_mode": mode}
    env = AtariVectorEnv("pong", 3, batch_size=batch_size, **options)
    source = ExperienceSourceFirstLast(env, Always(2), 0.5, env_seed=0)
    records = take(source, 250)
    assert all(np.array_equal(e.state[1:], e.next_state[:-1]) for e in records)
    assert {e.discount for e in records} == {0.5}
    lengths = [length for _, length in source.pop_rewards_steps()]
    assert len(lengths) >= 4
    assert len(set(lengths)) == 1


def test_nested_lists_hold_what_one_vector_step_completes():
    env = many("NEXT_STEP", [Toy] * 2)
    source = VectorExperienceSourceFirstLast(env, Always(), 0.5, 2, unnest_data=False)
    states = [[e.state for e in group] for group in take(source, 4)]
    assert states == [[0, 0], [1, 1], [2, 3, 2, 3], [0, 0]]


def test_an_episode_can_be_popped_by_its_first_ending_record():
    source = ExperienceSourceFirstLast(Toy(), Always(), 0.5, 2)
    assert next(e for e in source if e.last_state is None).state == 2
    assert source.pop_total_rewards() == [10]


def test_any_object_is_an_env_and_its_values_keep_their_types():
    class Bare:
        def reset(self):
            return "start", {}

        def step(self, action):
            return "end", np.array([1.0, 2.0]), True, False, {}

    source = ExperienceSourceFirstLast(Bare(), Always("go"), 0.5)
    (e,) = take(source, 1)
    assert (e.state, e.action, e.next_state, e.reward.tolist()) == ("start", "go", "end", [1, 2])
    assert source.pop_total_rewards()[0].tolist() == [1, 2]
    printed = repr(take(ExperienceSourceFirstLast(Toy(), Always(), 1), 1)[0])
    assert printed == "ExperienceFirstLast(state=0, action=0, reward=1.0, last_state=1)"


def test_records_can_be_subclassed_and_pickled():
    @dataclass(frozen=True)
    class WithTeam(ExperienceFirstLast):
        team: str

    assert WithTeam(0, 1, 2.0, 3, "red").next_state == 3
    (e,) = take(ExperienceSourceFirstLast(Toy(), Always(), 0.5, 2), 1)
    assert row(pickle.loads(pickle.dumps(e))) == (0, 2, 2, 0.25)
    assert e == ExperienceFirstLast(0, 0, 2, 2)


def test_a_record_can_carry_its_first_step():
    records = take(ExperienceSourceFirstLast(Toy(), Always(), 0.5, 2, one_step=True), 4)
    firsts = [(e.one_step_reward, e.one_step_next_state, e.one_step_discount) for e in records]
    assert firsts == [(1, 1, 0.5), (2, 2, 0.5), (3, 3, 0.5), (4, 4, 0)]
    assert row(records[1]) == (1, 3.5, 3, 0.25)


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize(("ending", "last"), [("terminated", [5, 4]), ("truncated", [15, 24])])
def test_rollouts_bootstrap_at_their_end_and_at_a_time_limit(kind, ending, last):
    critic = agent.ActorCriticAgent(lambda x: (torch.full((len(x), 2), 0.5), 10.0 * x))
    source = ExperienceSourceRollouts(many(kind, [lambda: Toy(ending)] * 2), critic, 0.5, 2)
    (states, returns, _, values), (_, last_returns, _, _) = take(source, 2)
    assert (states.tolist(), values.tolist()) == ([0, 1] * 2, [0, 10] * 2)
    assert returns.tolist() == [7, 12] * 2
    assert last_returns.tolist() == last * 2


class OldStep(Toy):
    def step(self, action):
        return 1, 0.0, False, {}


class OldReset(Toy):
    def reset(self):
        return np.zeros(2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"env": OldStep()}, "old Gym API.*shimmy"),
        ({"env": OldReset()}, "old Gym API.*shimmy"),
        ({"env": OldReset(), "env_seed": 0}, "takes no seed"),
        ({"env": [Toy()] * 2}, "twice"),
        ({"env": []}, "empty"),
        ({"env": "CartPole-v1"}, "Expected an env"),
        ({"gamma": 1.5}, "gamma must be between 0 and 1"),
        ({"steps_count": 0}, "steps_count"),
        (
            {"agent": agent.DQNAgent(lambda x: torch.ones(3, 2), actions.ArgmaxActionSelector())},
            "3 actions",
        ),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    arguments = {"env": Toy(), "agent": Always(), "gamma": 0.5} | arguments
    with pytest.raises(InputError, match=cause):
        take(ExperienceSourceFirstLast(**arguments), 1)


RESTORABLE = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "Pendulum-v1", "FrozenLake-v1"]
RESTORABLE += ["Blackjack-v1", "CliffWalking-v1", "MountainCarContinuous-v0", TAXI]


def random_source(env, seed=0):
    space = env[0].action_space if isinstance(env, list) else env.single_action_space
    player = agent.RandomWarmup(Always(), space, 10**6, seed=seed)
    return ExperienceSourceFirstLast(env, player, 0.9, 3, env_seed=seed)


@pytest.mark.parametrize(
    ("kind", "env_id"),
    [("list", env_id) for env_id in RESTORABLE]
    + [(kind, "CartPole-v1") for kind in (*ENV_KINDS[1:], "native")],
)
def test_a_restored_source_goes_on_exactly(kind, env_id, saved):
    def make():
        if kind == "native":
            return gym.make_vec(env_id, 3)
        return many(kind, [lambda: gym.make(env_id, max_episode_steps=17)] * 3)

    original = random_source(make())
    for pause in (0, 1, 7, 43):
        take(original, pause)
        copy = random_source(make(), seed=99)
        copy.load_state_dict(saved(original))
        assert plain(take(copy, 90)) == plain(take(original, 90))
        assert copy.pop_rewards_steps() == original.pop_rewards_steps()


@pytest.mark.parametrize("env_id", ["Pong", "LunarLander-v3"])
def test_envs_that_pickle_but_forget_restart_and_lose_no_step(env_id, saved):
    original, copy = (random_source(envs.make_many(env_id, 1)) for _ in range(2))
    take(original, 5)
    with pytest.warns(UserWarning, match="open episodes restart"):
        copy.load_state_dict(saved(original))
    assert [e.discount for e in take(copy, 3)] == pytest.approx([0.81, 0.9, 0.729])


def test_a_users_env_joins_in_with_two_methods(saved):
    class Saving(Toy):
        def state_dict(self):
            return {"t": self.t}

        def load_state_dict(self, state):
            self.t = state["t"]

    original, copy = (ExperienceSourceFirstLast(Saving(), Always(), 0.5) for _ in range(2))
    take(original, 2)
    copy.load_state_dict(saved(original))
    assert [row(e) for e in take(copy, 2)] == [(2, 3, 3, 0.5), (3, 4, 4, 0)]
    assert copy.pop_rewards_steps() == [(10, 4)]
    with pytest.raises(InputError, match="env count of 1, but this one has 2"):
        ExperienceSourceFirstLast([Saving(), Saving()], Always(), 0.5).load_state_dict(saved(copy))


def test_the_action_spaces_generator_is_saved(saved):
    class Sampling(Always):
        def __call__(self, states, agent_states):
            return [self.action.sample()], agent_states

    def make():
        env = gym.make("CartPole-v1")
        return ExperienceSourceFirstLast(env, Sampling(env.action_space), 0.9)

    original, copy = make(), make()
    take(original, 5)
    copy.load_state_dict(saved(original))
    assert plain(take(copy, 50)) == plain(take(original, 50))


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_a_tuple_of_numbers_reaches_the_net_as_a_vector(kind):
    seen = []
    player = agent.DQNAgent(lambda x: seen.append(x) or x[:, :2], actions.ArgmaxActionSelector())
    env = many(kind, [lambda: gym.make("Blackjack-v1")] * 2)
    states = tuple(e.state for e in take(ExperienceSourceFirstLast(env, player, 1), 2))
    assert (
        seen[0].tolist() == agent.float32_preprocessor(states).tolist() == list(map(list, states))
    )
