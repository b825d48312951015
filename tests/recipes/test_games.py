"""PettingZoo's envs in ptan2 train: teams in parallel envs, and self-play in turn-based ones."""

import json
from itertools import islice

import numpy as np
import pytest
import torch
from pettingzoo.classic.tictactoe import tictactoe

import ptan2
from ptan2 import agent, evaluate, experience, nets
from ptan2.collect._game_stepper import GameStepper
from ptan2.collect._lineup import Lineup
from ptan2.envs._games import Cast
from ptan2.errors import InputError
from ptan2.run import read_config
from tests import commands
from tests.games import Guessing, Nim

GUESSING, NIM = "tests.games:Guessing", "tests.games:Nim"
QUICK = {
    "ppo": dict(rollout=16, batch_size=64, epochs=2),
    "rainbow": dict(warmup=200, hidden=(32,), batch_size=32, eps_steps=1000, lr=3e-3),
}


def train(env, name, out, **settings):
    quick = QUICK["ppo" if name.startswith("ppo") else "rainbow"]
    return ptan2.train(
        env, name, out=out, progress=False, **{"eval_episodes": 3, **quick, **settings}
    )


class Takes(agent.BaseAgent):
    """So many sticks, or the last one."""

    def __init__(self, sticks):
        self.sticks = sticks

    def __call__(self, states, agent_states):
        return [min(self.sticks, state["observation"]) - 1 for state in states], agent_states

    def draw(self):
        return 0

    def act(self, number, observation, agent_state):
        return self([observation], [None])[0][0], None

    def count_steps(self, steps):
        pass


def in_brief(record):
    sticks = record.state["observation"], record.next_state["observation"]
    return *sticks, round(record.reward, 6), record.discount


def test_a_step_runs_from_a_players_move_to_its_next_and_the_loser_gets_its_last_reward():
    players = {"white": Takes(2), "black": Takes(1)}
    records = list(islice(experience.MultiAgentSource(Nim(), players, 0.5), 5))
    # The sticks go 7, 5, 4, 2, 1, 0, so white takes the last. Each stick moves 0.1.
    assert [(record.agent, *in_brief(record)) for record in records] == [
        ("white", 7, 4, 0.1, 0.5),
        ("black", 5, 2, -0.1, 0.5),
        ("white", 4, 1, 0.1, 0.5),
        ("black", 2, 0, -1.0, 0.0),
        ("white", 1, 0, 1.1, 0.0),
    ]


def test_self_play_gives_the_learner_either_seat_and_only_its_own_steps():
    cast = Cast(Nim(), masks=True)
    stepper = GameStepper([Nim()], cast, Lineup(cast.teams, True), opponents=Takes(1))
    source = experience.ExperienceSourceFirstLast(stepper, Takes(2), 0.5, 2, env_seed=0)
    as_white = {(7, 1, 0.1 + 0.05, 0.25), (4, 0, 0.1 + 0.55, 0.0), (1, 0, 1.1, 0.0)}
    as_black = {(6, 0, 0.1 - 0.45, 0.0), (3, 0, -0.9, 0.0)}
    expected = {(a, b, round(reward, 6), d) for a, b, reward, d in as_white | as_black}
    assert set(map(in_brief, islice(source, 40))) == expected


def test_members_that_join_and_leave_have_only_their_own_steps_in_a_rollout():
    cast = Cast(Guessing(), masks=False)
    stepper = GameStepper([Guessing()], cast, Lineup(cast.teams, False))

    def honest(states, agent_states):
        return np.array([int(state[0]) for state in states]), agent_states

    honest.initial_state = lambda: None
    source = experience.RolloutSource(stepper, honest, 0.5, 7, env_seed=0)
    rollout = next(iter(source))
    # The third hen takes the place that the first has left.
    assert rollout.valid.T.tolist() == [[1, 1, 1, 0, 1, 1, 1], [1] * 7, [0] * 4 + [1] * 3, [0] * 7]
    assert torch.equal(rollout.rewards, rollout.valid.float())
    assert rollout.discounts[:, 0].tolist() == [0.5, 0.5, 0, 0, 0.5, 0.5, 0.5]
    assert sorted(source.pop_rewards_steps()) == [(3, 3), (3, 3), (3, 3), (7, 7)]


@pytest.mark.parametrize("name", ["ppo", "rainbow"])
def test_each_team_learns_its_own_task_and_exports_its_own_net(name, tmp_path, capsys):
    result = train(GUESSING, name, tmp_path, env_kwargs={"foxes": 1}, steps=5000)
    # The hens live for 3, 7, 3 and 3 steps, and the fox for 7.
    assert result["figures"] == {
        "hen": 4, "fox": 7, "hen against random play": 4, "fox against random play": 7
    }  # fmt: skip
    policy = evaluate.load_policy(tmp_path)
    assert [policy.teams["hen"](np.float32([n])) for n in range(3)] == [0, 1, 2]
    assert [policy.teams["fox"](np.float32([n, n])) for n in range(3)] == [1, 2, 3]
    with pytest.raises(InputError, match="teams hen, fox"):
        policy(np.float32([0]))
    commands.ptan2("export", tmp_path, "--team fox --out", tmp_path / "fox.pt2")
    exported = torch.export.load(tmp_path / "fox.pt2").module()
    assert exported(torch.tensor([[0.0, 0.0], [2.0, 2.0]])).tolist() == [1, 3]
    capsys.readouterr()
    commands.ptan2("eval", tmp_path, "--json --episodes 2")
    assert json.loads(capsys.readouterr().out)["info"] == result["figures"]


def test_a_policy_for_one_team_acts_on_one_members_observation(tmp_path):
    unlisted = {"listed": False}
    assert train(GUESSING, "ppo", tmp_path, env_kwargs=unlisted, steps=3000)["eval_mean"] == 4
    policy = evaluate.load_policy(tmp_path)
    assert policy(np.float32([2])) == 2
    assert evaluate.play_episodes(Guessing(), policy, 2) == [4, 4]
    assert evaluate.play_episodes(Guessing(), lambda seen: int(seen[0]), 2) == [4, 4]
    assert evaluate.watch(policy, tmp_path / "hens.gif").scores == [4]


@pytest.mark.parametrize("name", ["ppo", "iqn+munchausen"])
def test_several_teams_keep_to_their_masks(name, tmp_path):
    game = {"foxes": 2, "masks": True}  # It asserts that every action is legal.
    assert train(GUESSING, name, tmp_path, env_kwargs=game, masks=True, steps=500)["steps"] >= 500


@pytest.mark.parametrize("name", ["ppo", "rainbow"])
def test_self_play_finds_the_winning_moves_of_nim(name, tmp_path):
    result = train(NIM, name, tmp_path, masks=True, steps=6000, eval_episodes=20)
    policy = evaluate.load_policy(tmp_path)
    legal = np.ones(2, np.int8)
    taken = [policy({"observation": n, "action_mask": legal}) + 1 for n in (2, 4, 5, 7)]
    assert taken == [2, 1, 2, 1]  # Each leaves a multiple of three.
    assert read_config(tmp_path)["settings"]["preset"] == "self-play"
    figures = result["figures"]
    assert figures["white against random play, % lost"] == 0
    assert figures["white against the pool, % lost"] == 0
    assert figures["black against the pool"] < figures["black against random play"]


@pytest.mark.parametrize(
    ("env", "name", "settings"),
    [
        (GUESSING, "ppo", {"env_kwargs": {"foxes": 1}}),
        (GUESSING, "rainbow", {"env_kwargs": {"foxes": 1}}),
        (GUESSING, "ppo+memory", {}),
        (GUESSING, "drqn", {}),
        (NIM, "dueling", {"masks": True, "steps_per_update": 64}),
        (NIM, "ppo+memory", {"masks": True}),
    ],
)
def test_a_resumed_run_is_the_whole_one(env, name, settings, tmp_path):
    half = 2300 if env == NIM else 400  # By then the pool has a copy.
    train(env, name, tmp_path / "whole", steps=half + 300, **settings)
    train(env, name, tmp_path / "parts", steps=half, **settings)
    ptan2.train(resume=tmp_path / "parts", steps=half + 300)
    assert commands.outcome(tmp_path / "parts") == commands.outcome(tmp_path / "whole")


def test_an_env_that_ignores_its_seed_resumes_with_new_episodes(tmp_path):
    train(GUESSING, "ppo", tmp_path, env_kwargs={"own_rng": False}, steps=200)
    with pytest.warns(UserWarning, match="does not repeat an episode"):
        assert ptan2.train(resume=tmp_path, steps=500)["steps"] >= 500


def test_other_packages_games_get_an_agent_by_themselves(tmp_path, capsys):
    commands.ptan2(
        "train mpe2.simple_spread_v4:env --steps 100 --eval-episodes 1 --out", tmp_path / "a"
    )
    assert "The agent is rainbow" in (said := capsys.readouterr().err)
    assert "one team" in said
    ptan2.train(tictactoe.env, masks=True, steps=100, eval_episodes=1, out=tmp_path / "b")
    assert "earlier selves" in capsys.readouterr().err


def test_teams_may_have_continuous_actions_of_different_widths(tmp_path):
    game = "mpe2.simple_speaker_listener_v4:parallel_env"
    result = train(game, "ppo", tmp_path, env_kwargs={"continuous_actions": True}, steps=300)
    policy = evaluate.load_policy(tmp_path)
    assert isinstance(policy.net, nets.ByTeam)
    assert policy.teams["speaker"](np.zeros(3, np.float32)).shape == (3,)
    assert policy.teams["listener"](np.zeros(11, np.float32)).shape == (5,)
    assert result["eval_mean"] == pytest.approx(result["figures"]["speaker"])  # They cooperate.


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        (NIM, {"agent": "ppo"}, "needs --masks"),
        (GUESSING, {"agent": "pqn"}, "ppo and the DQN agents take it"),
        (GUESSING, {"agent": "dqn+her"}, "without \\+her"),
        (GUESSING, {"agent": "dqn", "bonus": "rnd"}, "--bonus needs a Gymnasium env"),
        (GUESSING, {"agent": "drqn", "env_kwargs": {"foxes": 1}}, "one team"),
    ],
)
def test_what_a_game_cannot_go_with_is_refused_before_there_is_a_folder(
    env, settings, cause, tmp_path
):
    with pytest.raises(InputError, match=cause):
        ptan2.train(env, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


class Tied(Guessing):
    """Only the two first hens play, and each gets `share` of what the other earns."""

    def __init__(self, share):
        super().__init__()
        self.share, self.possible_agents = share, ["hen_0", "hen_1"]

    def step(self, actions):
        seen, earned, terminated, truncated, infos = super().step(actions)
        first, second = earned.values()
        rewards = {"hen_0": first + self.share * second, "hen_1": second + self.share * first}
        self.agents = []
        return seen, rewards, dict.fromkeys(terminated, True), truncated, infos


def test_rivals_are_scored_against_random_play_and_partners_together():
    def honest(seen):
        return int(seen[0])

    assert evaluate.play_episodes(Tied(0.9), honest, 3) == [1.9] * 3
    # A random rival is right one time in three.
    assert np.mean(evaluate.play_episodes(Tied(-1), honest, 200)) == pytest.approx(2 / 3, abs=0.1)


def test_several_teams_start_from_an_earlier_run(tmp_path):
    game = {"env_kwargs": {"foxes": 1}}
    train(GUESSING, "ppo", tmp_path / "a", steps=4000, **game)
    result = train(GUESSING, "ppo", tmp_path / "b", steps=1, init_from=tmp_path / "a", **game)
    assert result["figures"]["fox"] == 7


def test_an_env_that_mislays_its_agents_is_refused_and_gives_no_false_steps():
    class Abrupt(Nim):
        def step(self, action):
            super().step(action)
            self.agents = self.agents if self.sticks else []

    class Haunted(Guessing):
        def step(self, actions):
            seen, rewards, terminated, truncated, infos = super().step(actions)
            self.agents = list(seen)
            return seen, rewards, terminated | {"hen_0": self.time >= 3}, truncated, infos

    for game, player, cause in (
        (Abrupt(), Takes(1), "with no last turn"),
        (Haunted(), agent.RandomAgent(Guessing().action_space("hen_0")), "stays in the env"),
    ):
        with pytest.raises(InputError, match=cause):
            list(islice(experience.MultiAgentSource(game, player, 0.5), 50))
