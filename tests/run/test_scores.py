"""A run's score is what its policy earns, episode after episode, and is the same everywhere."""

import json
import shutil
from functools import partial
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import agent, envs, evaluate, experience, nets, train
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy, score_policy
from ptan2.recipes import dqn
from ptan2.run import make_config, read_episodes
from tests.commands import learned, part, ptan2, result, rows
from tests.toys import plain

BRIEF = dict(steps=64, hidden=(8,), progress=False, device="cpu")
PPO = dict(BRIEF, agent="ppo", n_envs=2, rollout=8, epochs=1)
SIMULATOR = {"clock": 0}


class Lasting(gym.Env):
    """Each step pays 1, whatever is done."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, length=1):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.clock += 1
        return np.zeros(1, np.float32), self.pay(), self.clock == self.length, False, {}

    def pay(self):
        return 1.0


class Days(Lasting):
    """Each reset brings the next day, and day k pays k. A seed may rewind the days."""

    def __init__(self, rewinds=False):
        super().__init__()
        self.day, self.rewinds = -1, rewinds

    def reset(self, *, seed=None, options=None):
        self.day = 0 if self.rewinds and seed is not None else self.day + 1
        return super().reset(seed=seed)

    def pay(self):
        return float(self.day)


class InGlobals(Lasting):
    clock = property(lambda _: SIMULATOR["clock"], lambda _, time: SIMULATOR.update(clock=time))


class InAFile(Lasting):
    def __init__(self, path):
        super().__init__(12)
        self.path = path

    clock = property(
        lambda self: int(self.path.read_text()), lambda self, time: self.path.write_text(str(time))
    )


class Lottery(Lasting):
    """Action 1 wastes a random number, which must not change the games that follow."""

    def step(self, action):
        result = super().step(action)
        self.np_random.random(action)
        return result

    def pay(self):
        return self.np_random.normal()


for kind in (Lasting, Days, InGlobals, Lottery):
    gym.register(f"Scored{kind.__name__}-v0", kind)


def command_gives(capsys, *args):
    capsys.readouterr()
    ptan2("eval", *args, "--json")
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("rewinds", [False, True])
def test_an_env_that_walks_through_its_data_is_played_day_after_day(rewinds, tmp_path, capsys):
    own = dict(env_kwargs={"rewinds": rewinds}, eval_every=16)
    assert train("ScoredDays-v0", **PPO, **own, out=tmp_path)["eval_mean"] == 9.5
    assert {float(reward) for _, reward in rows(tmp_path, "evaluations.csv")} == {9.5}
    assert command_gives(capsys, tmp_path)["scores"] == list(range(20))
    assert score_policy(load_policy(tmp_path)).mean == 9.5


@pytest.mark.parametrize("settings", [PPO, dict(BRIEF, agent="dqn", n_envs=1, warmup=8)])
def test_envs_that_drive_one_simulator_are_kept_apart(settings, tmp_path):
    own = dict(env_kwargs={"length": 12}, eval_every=16, eval_episodes=3, out=tmp_path)
    assert train("ScoredInGlobals-v0", **settings, **own)["eval_mean"] == 12
    assert set(read_episodes(tmp_path)["length"]) == {12}


def test_envs_that_no_process_keeps_apart_are_refused(tmp_path):
    with pytest.raises(InputError, match="disturb each other"):
        train(lambda: InAFile(tmp_path / "clock"), **PPO, out=tmp_path / "run")


def test_every_candidate_plays_the_same_games_and_the_result_others(tmp_path):
    final = train("ScoredLottery-v0", **PPO, eval_every=16, out=tmp_path)["eval_mean"]
    (candidates,) = {float(reward) for _, reward in rows(tmp_path, "evaluations.csv")}
    assert final != pytest.approx(candidates)

    def always(action):
        net = nn.Linear(1, 2).requires_grad_(False)
        net.bias[action] = 9
        return score_policy(Policy(net, {"env_id": "ScoredLottery-v0"})).scores

    assert always(0) == always(1)
    assert len(set(always(0))) == 20


def test_an_env_with_numpys_older_generator_keeps_it(tmp_path):
    class Older(Lasting):
        np_random = np.random.RandomState(0)

        def reset(self, *, seed=None, options=None):
            return super().reset()

        def pay(self):
            return self.np_random.randn()

    assert train(Older, **PPO, out=tmp_path)["eval_episodes"] == 20


def test_copies_side_by_side_play_the_games_that_one_env_would():
    policy = Policy(nn.Linear(4, 2), {"env_id": "CartPole-v1"})
    wrapper = ["gymnasium.wrappers:Autoreset"]  # It is not known to allow copies.
    assert sorted(score_policy(policy, 50).scores) == sorted(
        score_policy(policy, 50, wrapper=wrapper).scores
    )


def test_the_last_policy_is_kept_beside_the_best(tmp_path, capsys):
    run, flags = tmp_path / "run", dict(PPO, steps=400, eval_every=16, eval_episodes=2, lr=0.3)
    train("CartPole-v1", **flags, stop_early=False, out=run)
    best, last = (load_policy(run, policy=which) for which in ("best", "last"))
    assert plain(last.net.state_dict()) == plain(part(run, "net")) != plain(best.net.state_dict())
    assert command_gives(capsys, run, "--policy last")["scores"] == score_policy(last).scores
    start = dict(init_from=run, policy="last", lr=1e-20, out=tmp_path / "next")
    train("CartPole-v1", **PPO, **start)
    for name, weight in learned(part(tmp_path / "next", "net")).items():
        assert weight.allclose(last.net.state_dict()[name])
    (run / "policy-last.ptan2").unlink()  # As in a folder of 0.2.0.
    assert plain(load_policy(run, policy="last").net.state_dict()) == plain(part(run, "net"))


def test_a_long_episode_is_played_to_its_end(tmp_path):
    scores = train(lambda: Lasting(3000), **PPO, eval_episodes=1, out=tmp_path)
    assert (scores["eval_mean"], scores["cut_episodes"]) == (3000, 0)


@pytest.mark.filterwarnings("ignore:An episode was cut")
def test_a_runs_limit_goes_with_its_policy_and_cuts_are_counted(tmp_path, capsys):
    own = dict(env_kwargs={"length": 99}, eval_max_steps=50, eval_episodes=3)
    scores = train("ScoredLasting-v0", **PPO, **own, out=tmp_path / "run")
    assert (scores["eval_mean"], scores["cut_episodes"]) == (50, 3)
    shown = command_gives(capsys, tmp_path / "run")
    assert (shown["mean"], shown["cut_episodes"], shown["low"]) == (50, 20, None)
    policy = load_policy(shutil.copy(tmp_path / "run/policy.ptan2", tmp_path))
    assert score_policy(policy).mean == evaluate.measure(Lasting(99), policy, 2).mean == 50
    assert score_policy(policy, max_steps=99).cut_episodes == 0


@pytest.mark.filterwarnings("ignore:An episode was cut")
def test_the_best_policy_is_scored_again_when_a_resume_moves_the_cut(tmp_path):
    own = dict(env_kwargs={"length": 99}, eval_every=16, eval_episodes=1, out=tmp_path)
    train("ScoredLasting-v0", **PPO, **own)
    train(resume=tmp_path, steps=96, eval_max_steps=10)
    assert part(tmp_path, "evaluator")["best_reward"] == 10


def test_a_game_of_freeway_with_no_reward_is_played_to_its_end():
    idle = nn.Linear(512, 3).requires_grad_(False)
    idle.bias[0] = 1e9
    policy = Policy(nn.Sequential(from_ram(), idle), {"env_id": "Freeway", "ram": True})
    played = score_policy(policy, 1)
    assert (played.scores, played.cut_episodes) == ([0], 0)
    assert played.lengths[0] > 2000


def from_ram():
    return nets.encoder_for(spaces.Box(0, 255, (4, 128), np.uint8), hidden=())


@pytest.mark.parametrize(
    "env",
    [
        dict(env="MountainCar-v0", env_kwargs={"max_episode_steps": 50}),
        dict(env="MountainCar-v0", wrapper=["gymnasium.wrappers:TimeAwareObservation"]),
        dict(env=lambda: gym.make("MountainCar-v0", max_episode_steps=50)),
        dict(env=lambda: gym.wrappers.TransformReward(gym.make("MountainCar-v0"), abs)),
    ],
)
def test_a_changed_env_has_no_pass_mark(env, tmp_path):
    settings = dict(BRIEF, agent="rainbow", warmup=8, eval_every=16, eval_episodes=1)
    scores = train(**env, **settings, out=tmp_path)
    assert (scores["pass_mark"], scores["passed"]) == (None, False)
    assert scores["steps"] >= 64


def test_a_changed_game_keeps_the_preset_of_its_kind_alone():
    plain_pong = make_config(dqn.Config, env="Pong")
    changed = make_config(dqn.Config, env="Pong", env_kwargs={"mode": 1})
    assert (plain_pong.pass_mark, changed.pass_mark, changed.eval_from) == (18, None, None)
    assert changed.frame_size == plain_pong.frame_size == 75


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
def test_a_wrapper_whose_statistics_no_policy_holds_is_refused(wrapper, tmp_path):
    with pytest.raises(InputError, match=f"{wrapper} wrapper keeps running statistics"):
        train("CartPole-v1", **PPO, wrapper=[f"gymnasium.wrappers:{wrapper}"], out=tmp_path)


def test_a_plain_net_for_a_box_acts_with_its_output():
    pendulum = gym.make("Pendulum-v1")
    seen, _ = pendulum.reset(seed=0)
    net = nn.Sequential(nn.Linear(3, 1), nn.Tanh())
    for policy in (Policy(net), Policy(net, {"env_id": "Pendulum-v1"})):
        assert policy(seen) == pytest.approx(net(torch.tensor(seen)).detach().numpy())
    wide, reacher = nn.Linear(10, 2), gym.make("Reacher-v5")
    told = Policy(wide, action_space=reacher.action_space)
    assert evaluate.play_episodes(reacher, Policy(wide), 1) == evaluate.play_episodes(
        reacher, told, 1
    )
    with pytest.raises(InputError, match="observation holds a NaN"):
        Policy(net)(seen * np.nan)


def test_a_policys_agent_numbers_its_actions_as_its_sources_env_does():
    class FromOne(Lasting):
        action_space = spaces.Discrete(2, start=1)

        def step(self, action):
            return np.zeros(1, np.float32), float(action), True, False, {}

    net = nn.Linear(1, 2).requires_grad_(False)
    net.bias[0] = 9
    policy = Policy(net, action_space=FromOne.action_space)
    for env in (FromOne(), envs.make("its name", make_env=FromOne)):
        source = experience.ExperienceSourceFirstLast(env, policy.agent, 1.0)
        assert next(iter(source)).reward == 1


@pytest.mark.parametrize("native", [False, True])
def test_columns_know_which_records_met_a_time_limit(native):
    def source():
        limit = dict(max_episode_steps=3)
        env = (
            gym.make_vec("CartPole-v1", 64, **limit) if native else gym.make("CartPole-v1", **limit)
        )
        player = agent.RandomAgent(spaces.Discrete(2), seed=0)
        return experience.ExperienceSourceFirstLast(env, player, 0.9, env_seed=0)

    buffer = experience.ExperienceReplayBuffer(None, 640)
    buffer.extend(source().next_columns(640))
    ended = [record.last_state is None for record in islice(source(), 640)]
    assert [record.last_state is None for record in buffer] == ended
    assert any(ended)


class OldReset(Lasting):
    def reset(self):
        return super().reset()


class OffTheEnd(Lasting):
    observation_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return 0, {}

    def step(self, action):
        self.clock += 1
        return self.clock, 1.0, self.clock == 3, False, {}


@pytest.mark.parametrize("settings", [PPO, dict(BRIEF, agent="rainbow", warmup=32)])
def test_an_odd_env_trains_or_is_blamed(settings, tmp_path):
    for kind, cause in ((OldReset, r"reset\(self, \*, seed"), (OffTheEnd, "observation of 3")):
        with pytest.raises(InputError, match=cause):
            train(kind, **settings, out=tmp_path / kind.__name__)

    def paying_arrays():
        return gym.wrappers.TransformReward(Lasting(5), lambda reward: np.array([reward]))

    train(paying_arrays, **settings, out=tmp_path / "arrays")
    assert result(tmp_path / "arrays")["eval_mean"] == 5


@pytest.mark.parametrize("env", ["MountainCar-v0", "Pendulum-v1"])
@pytest.mark.filterwarnings("ignore:An episode was cut")
def test_games_that_a_flag_cuts_short_meet_only_a_given_mark(env, tmp_path):
    assert train(env, **PPO, eval_max_steps=5, out=tmp_path / "a")["pass_mark"] is None
    assert train(env, **PPO, eval_max_steps=5, pass_mark=-99, out=tmp_path / "b")["passed"]


def test_an_env_whose_constants_were_changed_has_no_pass_mark(tmp_path):
    def make(goal):
        env = gym.make("MountainCar-v0")
        env.unwrapped.goal_position = goal
        return env

    for goal, mark in ((0.5, -110), (-0.6, None)):
        found = train(partial(make, goal), **PPO, eval_episodes=1, out=tmp_path / str(goal))
        assert found["pass_mark"] == mark


def test_a_shared_simulator_is_found_in_long_and_noisy_games(tmp_path):
    class Noisy(InGlobals):
        def pay(self):
            return np.random.default_rng().random()

    train(partial(Noisy, 100), **PPO | {"steps": 240}, eval_episodes=1, out=tmp_path)
    assert set(read_episodes(tmp_path)["length"]) == {100}


@pytest.mark.parametrize("own", [False, True])
def test_candidates_play_the_same_games_whichever_generator_the_env_uses(own):
    class Other(Lasting):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.random = np.random.default_rng(seed) if own else np.random
            return super().reset(seed=seed)

        def step(self, action):
            result = super().step(action)
            self.random.random(action)
            return result

        def pay(self):
            return self.random.normal()

    def always(action):
        net = nn.Linear(1, 2).requires_grad_(False)
        net.bias[action] = 9
        return score_policy(Policy(net, {"env_id": f"ScoredOther{own}-v0"})).scores

    gym.register(f"ScoredOther{own}-v0", Other)
    assert always(0) == always(1)
    assert len(set(always(0))) == 20


@pytest.mark.filterwarnings("ignore:.*restart")
def test_the_best_policy_is_scored_again_when_a_resume_finds_other_data(tmp_path):
    class Paying(Lasting):
        def pay(self):
            return float(wage.read_text())

    (wage := tmp_path / "wage").write_text("10")
    train(Paying, **PPO, eval_every=16, out=(out := tmp_path / "run"))
    wage.write_text("1")
    train(Paying, resume=out, steps=96)
    assert part(out, "evaluator")["best_reward"] == 1


def test_lucky_games_do_not_stop_a_run(tmp_path):
    def run(name, **more):
        return train("ScoredLottery-v0", **PPO, seed=11, eval_every=16, out=tmp_path / name, **more)

    run("whole")
    ((lucky,),) = [{float(reward) for _, reward in rows(tmp_path / "whole", "evaluations.csv")}]
    assert lucky > 0.3  # This seed has such games. Every policy earns 0 on average.
    assert run("lucky", pass_mark=lucky - 0.01)["steps"] == 64
    assert run("sound", pass_mark=-0.3)["steps"] == 16
