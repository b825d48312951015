import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import checkpoint, masks, nets
from ptan2.evaluate import Policy, load_policy, score_policy
from ptan2.run import Run, RunConfig
from tests.commands import ROOT, ptan2

OLD_RUN = ROOT / "tests/fixtures/run-v1"
HERE = "tests.cli.test_eval"


class Corridor(gym.Env):
    """Each step costs 1, and action 1 moves on. It reports success after at most four steps."""

    def __init__(self, length=3, toll=0, doors=2):
        self.observation_space, self.action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(doors)
        self.length, self.toll = length, toll
        print("A corridor has been built.")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return np.ones(1, np.float32), {"action_mask": [0, 1]}

    def step(self, action):
        self.place, self.steps = self.place + action, self.steps + 1
        there = self.place == self.length
        info = {"is_success": there and self.steps <= 4, "place": self.place, "action_mask": [0, 1]}
        return np.ones(1, np.float32), -1.0 - self.toll, there, False, info


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Tipped(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 10


gym.register("eval/Corridor-v0", Corridor, max_episode_steps=9)
gym.register("eval/LongCorridor-v0", Corridor, kwargs={"length": 6})


def always(action):
    net = nn.Linear(1, 2, bias=False)
    net.load_state_dict({"weight": torch.eye(2)[action, :, None]})
    return net


def save(folder, net, **options):
    policy = Policy(net, {"env_id": "eval/Corridor-v0", **options}, continuous=False)
    policy.save(folder / "policy.ptan2")


@pytest.fixture
def evaluated(capsys):
    def run(*args):
        capsys.readouterr()
        ptan2("eval", *args, "--json")
        return json.loads(capsys.readouterr().out)

    return run


def test_the_json_has_the_scores_of_a_plain_loop(evaluated):
    def play(seed):
        env, score = gym.make("CartPole-v1"), 0
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            score, over = score + reward, terminated or truncated
        return score

    policy, found = load_policy(OLD_RUN), evaluated(OLD_RUN, "--episodes 5")
    scores = [play(seed) for seed in range(5)]
    assert sorted(found["scores"]) == sorted(scores)
    assert found["mean"] == pytest.approx(np.mean(scores))
    reach = 2.776 * np.std(scores, ddof=1) / 5**0.5
    assert reach > 0
    assert [found["mean"] - found["low"], found["high"] - found["mean"]] == pytest.approx(
        [reach, reach], rel=1e-3
    )
    assert (found["episodes"], found["success_rate"], found["info"]) == (5, None, {})


def test_a_seed_repeats_its_games_and_shares_none_with_the_next(tmp_path, evaluated):
    options = {"env_id": "Pendulum-v1", "env_kwargs": {"max_episode_steps": 1}}
    Policy(nn.Linear(3, 1), options, continuous=True).save(tmp_path / "policy.ptan2")
    first, again, second = (evaluated(tmp_path, f"--seed {seed}")["scores"] for seed in (1, 1, 2))
    assert first == again
    assert len({*first, *second}) == 40


def test_the_text_has_the_success_rate_and_info_keys(tmp_path, capsys):
    save(tmp_path, always(1))
    ptan2("eval", tmp_path, "--episodes 25 --info-keys place fuel")
    assert capsys.readouterr().out.splitlines() == [
        "The mean score over 25 episodes is -3.00.",
        "All have the same score, which gives no interval.",
        "The success rate is 100.0%.",
        "place: 3",
        "fuel: never reported",
    ]


@pytest.mark.parametrize(
    ("flags", "mean", "success_rate"),
    [
        ("", -2 * 4 * 2, 1),
        ('--env-kwargs {"length":5}', -2 * 5 * 2, 0),
        (f"--wrapper {HERE}:Doubled {HERE}:Tipped", -2 * 4 * 2 + 40, 1),
        ("--env eval/LongCorridor-v0", -2 * 6, 0),
        ("--env eval/Corridor-v0", -2 * 4 * 2, 1),
    ],
)
def test_changes_go_on_top_of_the_saved_env(flags, mean, success_rate, tmp_path, evaluated):
    save(tmp_path, always(1), env_kwargs={"length": 4, "toll": 1}, wrapper=[f"{HERE}:Doubled"])
    found = evaluated(tmp_path, "--episodes 2", flags)
    assert (found["mean"], found["success_rate"]) == (mean, success_rate)


def test_play_and_eval_use_the_saved_arguments_wrappers_and_masks(tmp_path, capsys, evaluated):
    options = {"env_kwargs": {"length": 5}, "wrapper": [f"{HERE}:Doubled"], "masks": True}
    save(tmp_path, masks.Masked(always(0)), **options)
    ptan2("play", tmp_path)
    assert capsys.readouterr().out.splitlines()[-1] == "Scores: -10."
    assert evaluated(tmp_path, "--episodes 1")["scores"] == [-10]


def test_a_policy_with_no_env_id_is_scored_on_the_env_that_is_named(tmp_path, capsys, evaluated):
    Policy(masks.Masked(always(0))).save(tmp_path / "policy.ptan2")
    assert evaluated(tmp_path, "--env eval/Corridor-v0")["scores"] == [-3] * 20
    with pytest.raises(SystemExit):
        ptan2("eval", tmp_path)
    assert "Name one with --env" in capsys.readouterr().err


def test_games_are_cut_where_the_run_cut_them(tmp_path, evaluated):
    folder = shutil.copytree(OLD_RUN, tmp_path / "run")
    save(folder, always(0), env_id="eval/LongCorridor-v0")
    with pytest.warns(UserWarning, match="cut at 27,000 steps"):
        assert evaluated(folder, "--episodes 1")["scores"] == [-27_000]
    config = json.loads((folder / "config.json").read_text())
    config["settings"] |= {"eval_max_steps": 30, "info_keys": ["place"]}
    (folder / "config.json").write_text(json.dumps(config))
    saved = checkpoint.read(folder / "policy.ptan2")
    del saved["acting"]["max_steps"]  # As in a file of 0.2.0.
    checkpoint.write(folder / "policy.ptan2", saved)
    with pytest.warns(UserWarning, match="cut at 30 steps"):
        found = evaluated(folder / "policy.ptan2", "--episodes 1")
    assert (found["scores"], found["info"]) == ([-30], {"place": 0})
    with pytest.warns(UserWarning, match="cut at 7 steps"):
        assert evaluated(folder, "--episodes 1 --eval-max-steps 7")["scores"] == [-7]


def test_with_the_runs_seed_it_plays_the_runs_own_atari_games(tmp_path, evaluated):
    config = RunConfig(env="ALE/Asterix-v5", frame_size=36, eval_episodes=2, device="cpu")
    run = Run(config)
    net = nn.Sequential(
        nets.encoder_for(run.observation_space, ()), nn.Linear(64, run.action_count)
    )
    run.task.policy(net).save(tmp_path / "policy.ptan2")
    scores = run.score(net, 0, True)
    assert min(scores) > 0
    assert evaluated(tmp_path, "--episodes 2")["scores"] == scores


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            "--env CartPole-v1",
            "observations of Box(shape=(1,)), but CartPole-v1 has Box(shape=(4,))",
        ),
        (
            '--env-kwargs {"doors":3}',
            "actions of Discrete(2), but eval/Corridor-v0 has Discrete(3)",
        ),
        ('--env-kwargs {"width":3}', "takes no argument 'width'"),
        ("--env-kwargs length=3", "write a JSON object"),
        ("--episodes 0", "episodes must be a whole number of at least 1"),
        ("--seed -1", "seed must be a whole number of at least 0"),
    ],
)
def test_a_mistake_is_one_line(flags, cause, tmp_path, capsys):
    save(tmp_path, always(1))
    with pytest.raises(SystemExit) as stop:
        ptan2("eval", tmp_path, flags)
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_a_policy_that_knows_no_spaces_is_tried_on_the_env_first():
    with pytest.raises(ValueError, match="cannot take the observations of CartPole-v1"):
        score_policy(Policy(always(1)), env="CartPole-v1")


def test_another_env_does_not_lift_the_guard_on_saved_wrappers(tmp_path, monkeypatch, capsys):
    (tmp_path / "bundled.py").write_text("raise SystemExit(9)")
    save(tmp_path, always(1), wrapper=["bundled:Bonus"])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        ptan2("eval . --env eval/LongCorridor-v0")
    assert "inside the run folder" in capsys.readouterr().err
