import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from ptan2 import agent, envs
from ptan2.common.wrappers import wrap_dqn
from ptan2.experience import ExperienceSourceFirstLast
from tests.toys import ENV_KINDS, Always, many, take


class Lives(gym.Env):
    """Plays back a script of (reward, lives left), one entry per step, as a v5 game would."""

    observation_space = spaces.Box(0, 255, (128,), np.uint8)
    action_space = spaces.Discrete(2)
    _frameskip = 4

    def __init__(self, *scripts, fire=False):
        self.scripts, self.fire, self.games = scripts, fire, 0

    def get_action_meanings(self):
        return ["NOOP", "FIRE" if self.fire else "UP"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.script = list(self.scripts[min(self.games, len(self.scripts) - 1)])
        self.games += 1
        return np.zeros(128, np.uint8), {"lives": 3}

    def step(self, action):
        reward, lives = self.script.pop(0)
        return np.ones(128, np.uint8), reward, lives == 0, False, {"lives": lives}


GAME = [(5, 3), (10, 2), (20, 1), (30, 0)]


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_three_lives_are_one_game_with_its_real_score(kind):
    game = Lives(GAME)
    source = ExperienceSourceFirstLast(many(kind, [lambda: wrap_dqn(game)]), Always(), 0.5)
    assert [(e.reward, e.discount) for e in take(source, 3)] == [(1, 0.5), (1, 0), (1, 0)]
    assert (game.games, source.pop_rewards_steps()) == (1, [])
    take(source, 1)
    ((score, steps),) = source.pop_rewards_steps()
    assert (score.sum(), steps) == (65, 4)


def test_a_users_reward_wrapper_changes_the_report():
    env = gym.wrappers.TransformReward(wrap_dqn(Lives(GAME)), lambda reward: reward + 1)
    source = ExperienceSourceFirstLast(env, Always(), 0.5)
    take(source, 4)
    assert source.pop_total_rewards() == [8]


@pytest.mark.parametrize(("fire", "noop_max"), [(True, 0), (False, 1)])
def test_a_game_that_ends_while_it_starts_is_reset_in_full(fire, noop_max):
    game = Lives([(9, 0)], [(2, 3), (1, 0)], fire=fire)
    source = ExperienceSourceFirstLast(wrap_dqn(game, noop_max=noop_max), Always(), 0.5)
    take(source, 1)
    assert source.pop_total_rewards() == [3]


def test_a_game_that_ends_on_the_fire_after_a_lost_life_is_reported():
    game = Lives([(0, 3), (4, 2), (3, 0)], fire=True)
    source = ExperienceSourceFirstLast(wrap_dqn(game), Always(), 0.5)
    take(source, 2)
    assert source.pop_total_rewards() == [7, 7]


@pytest.mark.parametrize("env_id", ["PongNoFrameskip-v4", "ALE/Pong-v5"])
def test_both_kinds_of_id_step_four_frames_and_pass_on_the_seed(env_id):
    env = wrap_dqn(gym.make(env_id), noop_max=30)
    starts = [env.reset(seed=seed)[1]["episode_frame_number"] for seed in (2, 3, 4, 1, 1)]
    assert len(set(starts)) > 1
    assert starts[-1] == starts[-2]
    observation, _, _, _, info = env.step(0)
    assert info["episode_frame_number"] == starts[-1] + 4
    assert (observation.shape, observation.dtype) == ((4, 84, 84), np.uint8)


def test_ram_is_the_emulators():
    env = envs.make("Pong", ram=True)
    env.reset(seed=0)
    observation = env.step(0)[0]
    assert observation.shape == (4, 128)
    assert np.array_equal(observation[-1], env.unwrapped.ale.getRAM())


@pytest.mark.parametrize("size", [75, 84])
def test_one_env_sees_what_the_vector_env_does(size):
    """A policy is trained on one of them and played on the other."""
    vector = envs.make_many("Pong", 1, size=size, noop_max=0, use_fire_reset=False)
    game = gym.make("PongNoFrameskip-v4", obs_type="grayscale")
    game.unwrapped.get_action_meanings = list  # No FIRE, so that both start on the same frame.
    single = envs.wrap_atari(game, noop_max=0, size=size)
    vector.reset(seed=0)
    single.reset(seed=0)
    for action in np.random.randint(6, size=60):
        ours, theirs = single.step(action)[0], vector.step([action])[0][0]
        assert np.abs(ours[-1].astype(int) - theirs[-1]).max() <= 1


@pytest.mark.parametrize("vector", [False, True])
def test_a_real_game_is_clipped_and_cut_into_lives_for_the_learner_alone(vector):
    def play(**options):
        env = (
            envs.make_many("MsPacman", 1, **options) if vector else envs.make("MsPacman", **options)
        )
        player = agent.RandomWarmup(Always(), spaces.Discrete(9), 10**6, seed=0)
        source, records = ExperienceSourceFirstLast(env, player, 1.0, env_seed=0), []
        while not (games := source.pop_rewards_steps()):
            records += take(source, 1)
        return games, [e.reward for e in records], sum(e.discount == 0 for e in records)

    games, rewards, endings = play()
    assert (games, endings) == ([(sum(rewards), len(rewards))], 1)
    assert max(rewards) >= 10
    assert play(clip_reward=True, episodic_life=True) == (games, list(np.sign(rewards)), 3)


@pytest.mark.parametrize("vector", [False, True])
def test_breakout_ends_for_an_agent_that_never_fires(vector):
    env = envs.make_many("Breakout", 1) if vector else envs.make("Breakout")
    source = ExperienceSourceFirstLast(env, Always(0), 1.0, env_seed=0)
    take(source, 1000)
    assert source.pop_total_rewards()
