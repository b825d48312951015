"""Learning from logs with ptan2 train: cloning, ReBRAC, and starting an online agent."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import ptan2
from ptan2 import agent, evaluate, experience, offline, replay
from ptan2.errors import InputError
from tests import commands

ACTIONS = {
    "choice": (spaces.Discrete(3, start=5), lambda x: 5 + 2 * (x > 0)),
    "amount": (spaces.Box(0, 100, (1,)), lambda x: np.float32([50 + 40 * x])),
    "choices": (spaces.MultiDiscrete([2, 3], start=[1, 0]), lambda x: np.array([1 + (x > 0), 2])),
    "switches": (spaces.MultiBinary(2), lambda x: np.int8([x > 0, x < 0])),
    "mixed": (
        spaces.Dict(gear=spaces.Discrete(2, start=1), push=spaces.Box(-1, 1, (1,))),
        lambda x: {"gear": 1 + (x > 0), "push": np.float32([x / 2])},
    ),
}


class Dial(gym.Env):
    """It shows x in odd units, and pays for being near the action that ACTIONS gives for it."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, kind):
        self.action_space, self.right = ACTIONS[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def look(self):
        self.x = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.2, 1)
        return np.float32([1000 + 100 * self.x])

    def step(self, action):
        taken, right = (spaces.flatten(self.action_space, a) for a in (action, self.right(self.x)))
        miss = np.abs(taken - right).sum() / (50 if self.action_space.shape == (1,) else 1)
        self.time += 1
        return self.look(), 1 - float(miss), self.time == 5, False, {}

    def state_dict(self):
        return {"x": self.x, "time": self.time}

    def load_state_dict(self, state):
        vars(self).update(state)


DIAL = f"{__name__}:Dial"


def logs(tmp_path, kind, spoil=lambda action: action):
    """A trace of the rule's play, whose columns need no naming."""
    right = ACTIONS[kind][1]
    path = tmp_path / "logs.csv"

    def rule(seen):
        return spoil(right((seen[0] - 1000) / 100))

    evaluate.score_policy(rule, 100, env=Dial, env_kwargs={"kind": kind}, trace=path)
    return path


def train(kind, name, out, **settings):
    return ptan2.train(
        DIAL, name, env_kwargs={"kind": kind}, out=out, progress=False, hidden=(32, 32), **settings
    )


@pytest.mark.parametrize("kind", ACTIONS)
def test_cloning_copies_every_kind_of_action(kind, tmp_path):
    result = train(kind, "bc", tmp_path / "run", dataset=logs(tmp_path, kind), steps=500, lr=3e-3)
    assert result["eval_mean"] > 4.7


@pytest.mark.parametrize(("kind", "name"), [("choice", "bc"), ("choice", "dqn"), ("amount", "td3")])
def test_with_no_env_the_spaces_come_from_the_logs_and_the_policy_exports(kind, name, tmp_path):
    run, flags = tmp_path / "run", f"--agent {name} --eval-episodes 0 --hidden 32 32 --lr 3e-3"
    commands.ptan2("train --steps 300 --dataset", logs(tmp_path, kind), flags, "--out", run)
    commands.ptan2("train --steps 500 --resume", run)
    commands.ptan2("export", run, "--out", tmp_path / "policy.pt2")
    actions = torch.export.load(tmp_path / "policy.pt2").module()(torch.tensor([[950.0], [1050.0]]))
    expected = [5, 7] if kind == "choice" else pytest.approx([30, 70], abs=8)
    assert actions.flatten().tolist() == expected
    with pytest.raises(InputError, match="no env to play"):
        ptan2.train(play=run)


def test_offline_td3_improves_on_logs_that_cloning_can_only_copy(tmp_path):
    random = np.random.default_rng(0)
    path = logs(tmp_path, "amount", lambda action: (action + random.uniform(-5, 35)).clip(0, 100))
    settings = dict(dataset=path, steps=1200, lr=3e-3)
    cloned = train("amount", "bc", tmp_path / "bc", **settings)["last_eval_mean"]
    assert (
        train("amount", "td3", tmp_path / "td3", leeway=1, n_steps=1, **settings)["last_eval_mean"]
        > cloned + 0.5
    )


ONLINE = [("choice", "rainbow"), ("mixed", "ppo"), ("amount", "sac"), ("amount", "td3")]


@pytest.mark.parametrize(("kind", "name"), ONLINE)
def test_an_agent_starts_as_good_as_its_demonstrations_and_resumes_exactly(kind, name, tmp_path):
    settings = dict(demos=logs(tmp_path, kind), demo_updates=400, batch_size=32, lr=3e-3)
    settings |= {"rollout": 5} if name == "ppo" else {}
    assert train(kind, name, tmp_path / "whole", steps=80, **settings)["eval_mean"] > 4.3
    train(kind, name, tmp_path / "parts", steps=40, **settings)
    ptan2.train(resume=tmp_path / "parts", steps=80)
    assert commands.outcome(tmp_path / "parts") == commands.outcome(tmp_path / "whole")
    logs(tmp_path, kind).write_text("".join(logs(tmp_path, kind).read_text().splitlines(True)[:-5]))
    with pytest.raises(InputError, match="no longer has the steps"):
        ptan2.train(resume=tmp_path / "parts", steps=120)


def test_a_guided_batch_has_the_agents_records_first_and_the_logs_at_a_fading_weight(tmp_path):
    env = Dial("amount")
    data = offline.load(logs(tmp_path, "amount"), env.observation_space, env.action_space)
    demos = offline.Demonstrations(data.buffer(0.9), first_updates=1, fade_steps=2)
    source = experience.ExperienceSourceFirstLast(env, agent.RandomAgent(env.action_space), 0.9)
    buffer = experience.ExperienceReplayBuffer(source, 100, storage=replay.ArrayStorage())
    stream = iter(offline.GuidedStream(demos, buffer, 4, warmup=0))
    batches = [next(stream) for _ in range(4)]
    expected = [[1, 1, 1, 1], [0, 2 / 3, 2 / 3, 2 / 3], [0, 0, 0.5, 0.5], [0, 0, 0.4, 0.4]]
    assert np.allclose([batch.extras["imitation"].tolist() for batch in batches], expected)
    assert [len(batch.indices) for batch in batches] == [0, 1, 2, 2]
    for batch in batches:  # The rule earns 1 at every step, and random play never does.
        assert torch.equal(batch.rewards > 0.99999, batch.extras["imitation"] > 0)


def test_logs_with_no_rewards_can_be_cloned_and_nothing_else(tmp_path):
    (path := tmp_path / "logs.csv").write_text("t,u\n" + "1,0.5\n2,1.5\n" * 5)
    settings = dict(dataset=path, columns={"observation": "t", "action": "u"}, eval_episodes=0)
    assert ptan2.train(steps=3, out=tmp_path / "a", **settings)["steps"] == 3
    with pytest.raises(InputError, match="has no rewards"):
        ptan2.train(agent="td3", out=tmp_path / "b", **settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (dict(agent="bc"), "needs a --dataset"),
        (dict(agent="td3", dataset="a.csv"), "Name the env"),
        (dict(env="Pendulum-v1", agent="td3", dataset="a.csv", demos="a.csv"), "or --demos"),
        (dict(agent="ppo+memory", demos="a.csv"), "memories"),
        (dict(agent="ppo", columns=["action=a"]), "none is given"),
        (dict(agent="ppo", demos="a.csv", columns=["a", "b"]), "observation=a,b"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        ptan2.train(out=tmp_path, **settings)
