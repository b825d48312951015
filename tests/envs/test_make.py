import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from ptan2 import envs
from ptan2.common.wrappers_simple import FrameStack1D
from ptan2.errors import InputError
from ptan2.experience import ExperienceSourceFirstLast
from tests.toys import ENV_KINDS, Always, Toy, many, take


@pytest.mark.parametrize(
    ("env_id", "sticky"), [("Pong", 0), ("PongNoFrameskip-v4", 0), ("ALE/Pong-v5", 0.25)]
)
def test_an_atari_id_keeps_its_stickiness(env_id, sticky):
    assert envs.make(env_id).unwrapped.ale.getFloat("repeat_action_probability") == sticky


@pytest.mark.parametrize(
    ("env_id", "cause"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("Pnog", "no env called 'Pnog'"),
        ("CartPole-v9", "no env called"),
        ("no_such_module:Env-v0", "no_such_module"),
        ("a b:c:d", "not an env id"),
        ("", "not an env id"),
    ],
)
def test_a_wrong_id_names_its_cause(env_id, cause):
    with pytest.raises(InputError, match=cause):
        envs.make(env_id)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(InputError, match=r'pip install "ptan2\[box2d\]"'):
        envs.make("LunarLander-v3")


def test_actions_are_numbered_from_zero():
    inner = Toy()
    inner.action_space, inner.step = spaces.Discrete(3, start=-1), lambda action: action
    env = envs.ZeroBasedActions(inner)
    assert (env.action_space, [env.step(a) for a in range(3)]) == (spaces.Discrete(3), [-1, 0, 1])


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_ignored_terminations_bootstrap_and_clipped_rewards_are_reported_raw(kind):
    env = envs.ignore_terminations(many(kind, [lambda: envs.ClipReward(Toy(), 2)]))
    source = ExperienceSourceFirstLast(env, Always(), 0.5)
    assert [(e.reward, e.discount) for e in take(source, 4)] == [(1, 0.5)] + [(2, 0.5)] * 3
    assert source.pop_rewards_steps() == [(10, 4)]


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_one_envs_whole_rewards_do_not_round_anothers_score(kind):
    def paying(reward):
        return lambda: envs.ClipReward(gym.wrappers.TransformReward(Toy(), lambda _: reward))

    source = ExperienceSourceFirstLast(many(kind, [paying(2), paying(2.5)]), Always(), 0.5)
    take(source, 8)
    assert source.pop_total_rewards() == [8, 10]


@pytest.mark.parametrize("kind", ENV_KINDS[1:])
def test_mapped_observations_include_an_episodes_last(kind):
    env = envs.MapObservations(many(kind, [Toy]), lambda batch: [f"at{t}" for t in batch])
    records = take(ExperienceSourceFirstLast(env, Always(), 0.5), 8)
    assert [e.state + e.next_state for e in records] == [f"at{t}at{t + 1}" for t in range(4)] * 2


@pytest.mark.parametrize(("stack", "first"), [(envs.BufferWrapper, 0), (FrameStack1D, 1)])
def test_stacks_are_oldest_first_and_forget_the_last_episode(stack, first):
    box = spaces.Box(1, 5, (1,), np.int64)
    env = stack(gym.wrappers.TransformObservation(Toy(), lambda t: np.array([t + 1]), box), 3)
    for _ in range(2):
        assert env.reset(seed=5)[0].tolist() == [first, first, 1]
        assert [env.step(0)[0].tolist() for _ in range(2)] == [[first, 1, 2], [1, 2, 3]]
    assert env.unwrapped.seeds == [5, 5]


def test_channels_move_to_the_front():
    plain = gym.make("Match-image-v0")
    moved = envs.ImageToPyTorch(plain)
    assert moved.observation_space.shape == (3, 6, 6)
    assert np.array_equal(moved.reset(seed=0)[0][1], plain.reset(seed=0)[0][:, :, 1])


def test_further_keywords_reach_the_env():
    many = envs.make_many("Pendulum-v1", 2, g=1.62, num_threads=1, max_episode_steps=7)
    assert [(env.unwrapped.g, env.spec.max_episode_steps) for env in many] == [(1.62, 7)] * 2
    assert envs.make("Pendulum-v1", g=1.62).unwrapped.g == 1.62


@pytest.mark.parametrize("options", [("Pendulum-v1", False), ("Pong", False), ("Pong", True)])
def test_an_unknown_keyword_is_an_error(options):
    env_id, ram = options
    with pytest.raises(InputError, match="takes no argument 'gravity'"):
        envs.make(env_id, ram=ram, gravity=1)
    with pytest.raises(InputError, match="takes no argument 'gravity'"):
        envs.make_many(env_id, 2, ram=ram, gravity=1)


@pytest.mark.parametrize(("stack", "first"), [(envs.BufferWrapper, 0), (FrameStack1D, 1)])
def test_single_numbers_are_stacked_into_a_vector(stack, first):
    box = spaces.Box(1, 5, ())
    env = stack(gym.wrappers.TransformObservation(Toy(), lambda t: np.float32(t + 1), box), 3)
    assert env.reset()[0].tolist() == [first, first, 1]
    assert env.observation_space.shape == (3,)
    assert env.step(0)[0] in env.observation_space


@pytest.mark.parametrize("module", ["json", "json.mine"])
def test_a_module_that_an_installed_namesake_hides_is_named(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "json").mkdir()
    for name in ("__init__", "mine"):
        (tmp_path / "json" / f"{name}.py").write_text("raise SystemExit('it was run')")
    with pytest.raises(InputError, match=r"The name 'json' means .*json.*rename the one"):
        envs.make(f"{module}:Hidden-v0")
