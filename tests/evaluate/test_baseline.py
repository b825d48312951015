"""A policy beside a rule, the trace of their games, and acting on a batch."""

import csv
import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from torch import nn

from ptan2 import envs, nets
from ptan2.errors import InputError
from ptan2.evaluate import Policy, play_episodes, score_policy
from tests import simulators
from tests.commands import ptan2

SHOP = "tests.simulators:Shop"


def buying_above(price, start=0):
    net = nn.Linear(2, 2).requires_grad_(False)
    net.weight[:], net.bias[:] = torch.tensor([[0, 0], [1, 0]]), torch.tensor([price, 0])
    options = {"env_id": SHOP, "env_kwargs": {"start": start}}
    return Policy(net, options, action_space=spaces.Discrete(2, start=start))


@pytest.mark.parametrize(("start", "rule"), [(0, "rule"), (1, "rule_from_one")])
def test_the_command_gives_the_paired_difference(start, rule, tmp_path, capsys):
    buying_above(1030, start).save(tmp_path / "policy.ptan2")
    ptan2("eval", tmp_path, "--json --baseline", f"tests.simulators:{rule}")
    found = json.loads(capsys.readouterr().out)
    assert found["scores"] == score_policy(buying_above(1030, start)).scores
    paired = stats.ttest_rel(found["scores"], [5] * 20).confidence_interval()
    baseline = [found["baseline"][key] for key in ("mean", "difference", "low", "high")]
    assert baseline == pytest.approx([5, found["mean"] - 5, *paired])


def test_a_rule_plays_the_very_games_that_the_policy_did():
    played = score_policy(buying_above(0), baseline=simulators.always_yes)
    assert len(set(played.scores)) > 2
    assert played.difference.scores == [0] * 20
    assert "difference from it is +0.00" in str(played)

    left = Policy(nn.Linear(4, 2).requires_grad_(False), {"env_id": "CartPole-v1"})
    left.net.bias[0] = 99
    played = score_policy(left, baseline=lambda _: 0)
    assert played.scores == played.baseline.scores
    assert sorted(played.scores) == sorted(score_policy(left).scores)


def test_the_games_are_the_same_on_an_env_that_never_seeds_its_own_generator():
    class Careless(simulators.Shop):
        def __init__(self):
            super().__init__()
            self.luck = np.random.default_rng()

        def step(self, action):
            seen, _, *rest = super().step(action)
            return seen, self.luck.random(), *rest

    played = score_policy(simulators.rule, 3, env=Careless, baseline=simulators.rule)
    assert len(set(played.scores)) == 3
    assert played.difference.scores == [0] * 3


def test_a_baseline_that_can_have_no_env_is_refused_before_any_game(monkeypatch):
    monkeypatch.setitem(simulators.ENGINE, "started", 0)
    with pytest.raises(InputError, match=r"baseline.*has been started"):
        score_policy(pytest.fail, env=simulators.OncePerProcess, baseline=simulators.rule)


def test_any_function_can_be_scored():
    assert score_policy(simulators.rule, env=simulators.make_shop).mean == 15
    assert score_policy(simulators.rule, env=SHOP).mean == 5
    assert play_episodes(simulators.Shop(continuous=True), lambda seen: seen[0] - 1000, 2) == [5, 5]
    for env in (gym.make("CartPole-v1"), gym.make_vec("CartPole-v1", 2)):
        assert min(play_episodes(env, lambda seen: seen[2] + seen[3] > 0, 2)) > 100
    with pytest.raises(InputError, match="action 2, which is not in Discrete"):
        play_episodes(envs.make(SHOP), lambda _: 2, 1)


def test_a_trace_has_each_step_and_its_text_stays_text(tmp_path):
    buying_above(1030, start=1).save(tmp_path / "policy.ptan2")
    flags = "--episodes 2 --baseline tests.simulators:rule_from_one --trace"
    ptan2("eval", tmp_path, flags, tmp_path / "steps.csv")
    rows = list(csv.DictReader((tmp_path / "steps.csv").read_text("utf-8").splitlines()))
    places = [(row["player"], int(row["episode"]), int(row["step"])) for row in rows]
    players = {"policy": 1030, "baseline": 1000}
    assert places == [
        (who, game, step) for who in players for game in (1, 2) for step in range(1, 6)
    ]
    for row in rows:
        price = float(row["observation.0"])
        assert int(row["action"]) == 1 + (price > players[row["player"]])
        assert float(row["reward"]) == ((row["action"] == "2") == (price > 1000))
        assert (row["terminated"], row["info.note"]) == (str(row["step"] == "5"), "'=1+1")


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (3,)),
        spaces.Discrete(9),
        spaces.Dict(a=spaces.Box(-1, 1, (2, 2)), b=spaces.Discrete(3)),
        spaces.Tuple([spaces.Discrete(9), spaces.Discrete(3)]),
    ],
)
def test_a_policy_acts_on_a_batch_as_on_each_of_its_rows(space):
    torch.manual_seed(0)
    encoder = nets.encoder_for(space, ())
    net = nn.Sequential(encoder, nn.Linear(encoder.out_features, 5, bias=False))
    policy = Policy(net, observation_space=space, action_space=spaces.Discrete(5, start=-2))
    many = gym.vector.utils.batch_space(space, 30)
    many.seed(0)
    batch = many.sample()
    rows = list(gym.vector.utils.iterate(many, batch))
    expected = [policy(row) for row in rows]
    assert len(set(expected)) > 1
    for found in (policy(batch), policy(rows), policy.act(batch)):
        assert np.array_equal(found, expected)
