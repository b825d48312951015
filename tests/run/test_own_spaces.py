"""Runs on envs whose spaces are unlike ours, and on folders from before those were read right."""

import shutil
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import Categorical
from torch.testing import assert_close

from ptan2 import agent, checkpoint, envs, nets
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy, play_episodes, watch
from ptan2.run import Run, RunConfig
from tests.boards import Echo, Panel
from tests.commands import ROOT, part, ptan2, result, run_script, sample

# Release 0.1.0 made these in 20 steps: "dqn" by `ptan2 train`, and "sac" by its SAC sample. It
# also made expected.ptan2, by playing them and by resuming them twice. Never make them anew.
OLD = ROOT / "tests/fixtures/inputs-v1"
QUICK = "--no-progress --device cpu --hidden 16 --warmup 20 --batch-size 16 --replay-size 200"


def test_a_policy_trained_on_offset_actions_gives_the_envs_own(tmp_path, capsys):
    flags = "--agent dqn --steps 300 --steps-per-update 1 --lr 0.01 --out"
    ptan2("train boards/Echo-v0", QUICK, flags, tmp_path)
    assert result(tmp_path)["eval_mean"] == 1
    policy = load_policy(tmp_path)
    assert [policy(shown) for shown in range(3)] == [1, 2, 3]
    assert policy.make_env().action_space == spaces.Discrete(3, start=1)
    assert envs.make("boards/Echo-v0").action_space == spaces.Discrete(3)
    own = gym.make_vec("boards/Echo-v0", 2)
    for env in (Echo(), own, policy.make_env(), envs.make_many("boards/Echo-v0", 2)):
        assert play_episodes(env, policy, 4) == [1] * 4
    assert watch(policy, episodes=4).scores == [1] * 4
    ptan2("play --episodes 3", tmp_path)
    ptan2("train --play", tmp_path)
    assert capsys.readouterr().out.splitlines()[-2:] == ["Scores: 1, 1, 1.", "Scores: 1."]


class Twice(nets.Layer):
    def forward(self, x):
        return Categorical(logits=torch.stack([x, x], dim=1))


@pytest.mark.parametrize(("start", "actions"), [(-2, -1), ([1, -4], [2, -3])])
def test_an_overridden_make_env_trains_from_zero_and_plays_in_its_own_space(
    start, actions, tmp_path
):
    class Own(Run):
        def make_env(self, render_mode=None):
            return Echo(start)

    run = Own(RunConfig(eval_episodes=4, device="cpu"))
    (env,) = run.make_envs()
    shown, _ = env.reset(seed=0)
    assert env.action_space == run.action_space
    assert env.step(np.full(np.shape(start), shown))[1] == 1
    assert envs.snapshot(env) is not None
    head = Twice() if np.ndim(start) else nn.Identity()
    net = nn.Sequential(nets.encoder_for(run.observation_space, ()), head)
    assert (run.score(net, 0, True), run.show(net)) == ([1] * 4, {"scores": [1]})
    run.task.policy(net).save(tmp_path / "policy.ptan2")
    assert load_policy(tmp_path)(1) == actions


def test_a_wrapper_with_running_statistics_is_named():
    with pytest.raises(InputError, match="NormalizeObservation wrapper"):
        Run(RunConfig(env="boards/Normalized-v0"))
    with pytest.warns(UserWarning, match="NormalizeObservation wrapper"):
        Policy(nn.Linear(4, 2), {"env_id": "boards/Normalized-v0"}).make_env()


def test_a_long_episode_is_played_to_its_end_unless_a_flag_cuts_it(recwarn):
    def score(flags):
        with Run.from_flags(RunConfig, args=f"--env boards/Long-v0 {flags}".split()) as run:
            return run.score(nn.Linear(1, 2), 0, True)

    assert score("--eval-episodes 1") == [2100]
    assert not recwarn
    with pytest.warns(UserWarning, match="cut at 2,000 steps.*--eval-max-steps"):
        assert score("--eval-episodes 1 --eval-max-steps 2000") == [2000]


def output_of(policy):
    (env := Panel()).column = 1
    output = policy.net(agent.default_states_preprocessor([env.observe()]))
    return output if isinstance(output, torch.Tensor) else output.mode


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_an_old_folder_keeps_its_inputs_when_loaded_played_and_resumed_twice(name, tmp_path):
    def command(*flags):
        return ptan2("train", *flags) if name == "dqn" else run_script(sac, *flags)

    sac, expected = sample("trust_region/04"), checkpoint.read(OLD / "expected.ptan2")[name]
    folder = shutil.copytree(OLD / name, tmp_path / name)
    assert_close(output_of(load_policy(folder)), expected["output"])
    command("--play", folder)
    for steps in (30, 40):
        command(f"--steps {steps} --resume", folder)
    assert_close(part(folder, "net"), expected["weights at 40"], rtol=1e-3, atol=1e-4)
    assert checkpoint.read(folder / "policy.ptan2")["acting"]["inputs"] == 1


def test_a_runs_encoders_keep_an_old_folders_inputs_and_a_new_runs_do_not():
    @dataclass
    class Config(RunConfig):
        env: str = "boards/ContinuousPanel-v0"

    def inputs(**settings):
        run = Run(Config(**settings))
        board, gauge, planes = run.encoder(()).first.encoders
        action = run.encoder((), with_actions=True).first.encoders[1]
        fed = [float(layer(torch.tensor([[x]]))) for layer, x in ((gauge, 75), (action, 10))]
        return board.divisor, planes.layers[0].in_channels, fed

    assert inputs(resume=str(OLD / "sac")) == (None, 2, [75, 10])
    assert inputs() == (1, 3, [0.5, 1])


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 1, (4, 4, 1), np.uint8), spaces.Box(0, 100, (2,))], ids=str
)
@pytest.mark.parametrize("old", [True, False])
@pytest.mark.parametrize("start", [0, 1])
def test_weights_bring_their_scale_into_a_net_that_is_passed_in(space, old, start, tmp_path):
    trained = nets.encoder_for(nets.with_old_inputs(space) if old else space, (3,))
    Policy(trained, action_space=spaces.Discrete(3, start=start)).save(tmp_path / "policy.ptan2")
    loaded = load_policy(tmp_path, net=nets.encoder_for(space, (3,)))
    x = torch.from_numpy(space.high[None])
    assert torch.equal(loaded.net(x), trained(x))
