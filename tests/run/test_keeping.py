"""Weights keep their meaning, and no stop leaves a folder that cannot go on."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from torch import nn
from tqdm import tqdm

from ptan2 import agent, checkpoint, evaluate, experience, masks, nets, run, train
from ptan2.errors import InputError, TooLargeError
from ptan2.evaluate import Policy, load_policy
from ptan2.nets._distributions import _log_normal_cdf
from ptan2.recipes import dqn, ppo, pqn
from ptan2.run._device import suits_the_cpu
from tests.commands import part, ptan2, result
from tests.dials import Dial

BRIEF = dict(steps=32, hidden=(8,), eval_episodes=1, progress=False, device="cpu")
PPO = dict(BRIEF, agent="ppo", n_envs=2, rollout=8, epochs=1)


class Fields(gym.Env):
    def __init__(self, keys="ab", high=1.0, reach=1.0, size=2):
        self.observation_space = spaces.Dict([(k, spaces.Box(0, high, (size,))) for k in keys])
        self.action_space = spaces.Dict([(k, spaces.Box(-reach, reach, (1,))) for k in keys])

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action["a"][0]), True, False, {}


@pytest.mark.parametrize("change", [dict(keys="ba"), dict(high=5.0)])
def test_a_fine_tuned_net_acts_as_it_did_however_the_space_is_written(change, tmp_path):
    old, new, raw = tmp_path / "old", tmp_path / "new", dict(PPO, normalize_states=False)
    train(Fields, **raw, tanh=False, lr=0.05, out=old)
    train(Fields, **raw, env_kwargs=change, init_from=old, lr=1e-20, out=new)
    train(Fields, resume=new, steps=48)
    seen, _ = Fields().reset(seed=0)
    before, after = load_policy(old)(seen), load_policy(new)(seen)
    assert all(after[key] == pytest.approx(before[key], abs=1e-6) for key in "ab")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (dict(tanh=True), "computes something else"),
        (dict(env_kwargs={"reach": 2}), "acts in"),
        (dict(env_kwargs={"keys": "ca"}), "Its observations are"),
    ],
)
def test_a_change_that_would_give_weights_another_meaning_is_refused(change, cause, tmp_path):
    train(Fields, **PPO, tanh=False, out=tmp_path / "old")
    with pytest.raises(InputError, match=cause):
        train(Fields, **PPO, **change, init_from=tmp_path / "old", out=tmp_path / "new")


def test_an_export_is_legal_on_nan_and_has_no_paths(tmp_path):
    space = spaces.Dict(
        observation=spaces.Box(-np.inf, np.inf, (2,)), action_mask=spaces.MultiBinary(6)
    )
    policy = Policy(
        masks.Masked(nets.MLP(2, (4,), 6)), action_space=spaces.Discrete(6), observation_space=space
    )
    for name in ("policy.pt2", "policy.onnx"):
        content = evaluate.export_policy(policy, tmp_path / name).path.read_bytes()
        for module in (torch, nets):
            assert os.fsencode(Path(module.__file__).parent) not in content
    assert onnx.load_from_string(content).ir_version == 8
    inputs = {
        "observation": np.float32([[np.nan, 0], [np.inf, -np.inf]] * 3),
        "action_mask": np.eye(6, dtype=np.int8),
    }
    assert onnxruntime.InferenceSession(content).run(None, inputs)[0].tolist() == list(range(6))


@pytest.mark.parametrize("side", [84, 64, 100, 20])
def test_the_resnets_pooling_is_torchs_adaptive_one_and_exports(side, tmp_path):
    encoder = nets.ImpalaEncoder((1, side, 84), channels=(2, 2, 2), spectral_norm=False)
    cells = encoder.stages(torch.rand(3, 1, side, 84))
    pooled = encoder.pool(cells)
    assert pooled.equal(nn.functional.adaptive_max_pool2d(cells, pooled.shape[2:]))
    if side == 84:
        space = spaces.Box(0, 255, (1, 84, 84), np.uint8)
        evaluate.export_policy(Policy(encoder, observation_space=space), tmp_path / "a.onnx")


def test_the_tail_of_a_clipped_gaussian_is_the_same_on_mps(monkeypatch):
    x = torch.linspace(-40, 8, 500, requires_grad=True)
    exact = torch.special.log_ndtr(x.double()).float()
    monkeypatch.setattr(torch.Tensor, "device", torch.device("mps"))
    ours = _log_normal_cdf(x)
    monkeypatch.undo()
    assert not ours.equal(exact)
    torch.testing.assert_close(ours, exact, rtol=1e-4, atol=1e-4)
    slopes = [torch.autograd.grad(y.sum(), x)[0] for y in (ours, exact)]
    torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-4)


def test_small_nets_stay_on_the_cpu_and_a_gpu_gets_its_own_buffer():
    cartpole = gym.make("CartPole-v1").observation_space
    for config in (pqn.Config(), ppo.Config(n_envs=64, rollout=256)):
        assert suits_the_cpu(config, cartpole)
    on = {device: dqn.Config.for_env("Pong", device=device) for device in ("cpu", "cuda:1")}
    assert [config.store for config in on.values()] == ["patches", "device"]


@pytest.mark.filterwarnings("ignore:An episode was cut")
def test_the_dqn_recipe_learns_from_a_device_buffer_and_resumes(tmp_path):
    small = dict(store="device", warmup=64, replay_size=200, batch_size=8, eval_max_steps=2)
    train("Pong", **BRIEF | dict(steps=128), **small, n_envs=2, out=tmp_path)
    train(resume=tmp_path, steps=192)
    buffer = part(tmp_path, "buffer")
    assert buffer["kind"] == "DeviceBuffer"
    assert len(buffer["priorities"]["weights"].unique()) > 10


def test_a_start_whose_actions_are_numbered_otherwise_is_refused(tmp_path):
    train(Dial, **PPO, env_kwargs={"start": -1}, out=tmp_path / "old")
    train(Dial, **PPO, env_kwargs={"start": -1}, init_from=tmp_path / "old", out=tmp_path / "same")
    with pytest.raises(InputError, match="Its actions are"):
        train(Dial, **PPO, init_from=tmp_path / "old", out=tmp_path / "new")


@dataclass
class Config(run.GymConfig):
    eval_episodes: int = 1


def leave_the_loop(out, how, wrap):
    with run.Run.from_settings(Config, out=out, progress=False) as one:
        net = nn.Linear(4, 2).requires_grad_(False)
        source = experience.ExperienceSourceFirstLast(one.make_envs(), agent.GreedyAgent(net), 1.0)
        loop = one.loop(source, source, net)
        with contextlib.suppress(ZeroDivisionError):
            for _ in wrap(loop):
                if one.updates == 5:
                    net.bias.fill_(7)
                    if how == "break":
                        break
                    with torch.no_grad():
                        raise ZeroDivisionError
        if how == "error and finish":
            with pytest.raises(InputError, match="not ended in order"):
                one.finish()


@pytest.mark.parametrize("wrap", [iter, enumerate, tqdm])
@pytest.mark.parametrize("how", ["break", "error", "error and finish"])
def test_a_break_saves_and_a_caught_error_keeps_the_sound_checkpoint(how, wrap, tmp_path):
    leave_the_loop(tmp_path, how, wrap)
    saved = part(tmp_path, "net")["bias"][0] == 7
    assert saved == (tmp_path / "result.json").exists() == (how == "break")


@pytest.mark.parametrize("again", ["resume", "out"])
def test_a_run_that_died_before_its_first_checkpoint_starts_again(again, tmp_path, monkeypatch):
    def die(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "save", die)
    with pytest.raises(KeyboardInterrupt):
        train("CartPole-v1", **PPO, out=tmp_path)
    monkeypatch.undo()
    assert (tmp_path / "policy.ptan2").exists()
    assert train("CartPole-v1", **PPO, **{again: tmp_path})["steps"] == 32
    with pytest.raises(InputError, match="not empty"):
        train("CartPole-v1", **PPO, out=tmp_path)


def test_what_does_not_fit_is_refused_at_once_and_leaves_the_folder_free(tmp_path):
    wide = dict(env_kwargs={"size": 5000}, out=tmp_path)
    with pytest.raises(TooLargeError, match=r"rollout of 1,000,000 steps.*largest size that fits"):
        train(Fields, **PPO | dict(n_envs=64, rollout=10**6), **wide)
    with pytest.raises(TooLargeError, match="buffer"):
        train("Pong", **BRIEF, n_envs=1, store="frames", replay_size=10**9, out=tmp_path)
    assert train(Fields, **PPO, **wide)["steps"] == 32


def test_rainbow_is_refused_for_very_many_actions_and_not_chosen(tmp_path):
    def many_actions():
        env = gym.wrappers.TransformAction(gym.make("CartPole-v1"), lambda a: a % 2, None)
        env.action_space = spaces.Discrete(10_000)
        return env

    with pytest.raises(InputError, match="can be at most 25"):
        train(many_actions, "rainbow", **BRIEF, out=tmp_path)
    train(many_actions, **BRIEF, n_envs=1, out=tmp_path)
    assert run.read_config(tmp_path)["settings"]["agent"] == "ppo"


def test_a_file_that_a_scanner_holds_for_a_moment_is_written(tmp_path, monkeypatch):
    replace, refused = os.replace, set()

    def busy_at_first(old, new):
        if new not in refused:
            refused.add(new)
            raise PermissionError(13, "Access is denied")
        replace(old, new)

    monkeypatch.setattr(os, "replace", busy_at_first)
    train("CartPole-v1", **PPO, out=tmp_path)
    assert result(tmp_path)["steps"] == 32
    assert len(refused) >= 5


def test_a_checkpoint_loads_whether_or_not_either_net_is_compiled(tmp_path):
    for saving, loading in ((torch.compile, lambda net: net), (lambda net: net, torch.compile)):
        old, new = saving(nn.Linear(2, 2)), loading(nn.Linear(2, 2))
        target = agent.TargetNet(new)
        checkpoint.Checkpoint(tmp_path / "a", {"net": old, "target": agent.TargetNet(old)}).save()
        checkpoint.Checkpoint(tmp_path / "a", {"net": new, "target": target}).load()
        assert new.weight.equal(old.weight)
        assert target.target_model.weight.equal(old.weight)


@pytest.mark.parametrize("path", [r"runs\trial", r"runs\new", r"C:\Users\me", r"runs\pong"])
def test_a_windows_path_in_double_quotes_is_explained(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.toml").write_text(f'out = "{path}"')
    with pytest.raises(SystemExit, match="2"):
        ptan2("train CartPole-v1 --config a.toml")
    assert "single quotes" in capsys.readouterr().err
