import importlib.util

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from torch import nn

from ptan2 import nets
from ptan2.agent import GreedyAgent
from ptan2.errors import InputError
from ptan2.evaluate import Policy, load_policy, play_episodes, watch
from tests.commands import start
from tests.toys import ENV_KINDS, Aim, Always, Toy, many


class Lasting(Toy):
    def __init__(self, length):
        super().__init__()
        self.length = length

    def step(self, action):
        self.t += 1
        return 0, 1.0, self.t == self.length, False, {}


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_short_games_are_not_favoured_and_endless_ones_are_cut(kind):
    env = many(kind, [lambda n=n: Lasting(n) for n in (1, 9, -1)])
    with pytest.warns(UserWarning, match="cut at 50 steps"):
        assert sorted(play_episodes(env, Always(), 5, max_steps=50)) == [1, 1, 9, 9, 50]


class Stalling(Lasting):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.t in (4, 9, 15)), *rest


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize(("patience", "score"), [(3, 0), (4, 1), (5, 2), (6, 3)])
def test_a_game_is_cut_when_its_rewards_stop(kind, patience, score):
    env = many(kind, [lambda: Stalling(16), lambda: Stalling(-1)])
    assert play_episodes(env, Always(), 4, patience=patience) == [score] * 4


def pushing_left():
    net = nn.Linear(4, 2)
    net.load_state_dict({"weight": torch.zeros(2, 4), "bias": torch.tensor([1.0, 0.0])})
    return Policy(net, {"env_id": "CartPole-v1"})


def test_a_saved_policy_needs_none_of_its_code_and_has_no_noise(tmp_path):
    head = nets.Dueling(nets.NoisyLinear(8, 5), nets.NoisyLinear(8, 10))
    net = nets.Categorical(nn.Sequential(nets.MLP(4, (8,), layer_norm=True), head), 5, -1, 3)
    Policy(net, {"env_id": "CartPole-v1"}).save(tmp_path / "policy.ptan2")
    policy, x = load_policy(tmp_path), torch.randn(9, 4)
    assert head.value.noisy
    nets.set_noise(net, False)
    assert torch.equal(policy.net(x), net(x))
    assert policy(x[0].numpy()) == net(x)[0].argmax()


def test_a_net_of_the_users_own_is_filled_in(tmp_path):
    class Own(nn.Linear):
        pass

    with pytest.warns(UserWarning, match="Its Own is neither a nets.Layer"):
        Policy(net := Own(4, 2), {"env_id": "CartPole-v1"}).save(tmp_path / "p")
    with pytest.raises(InputError, match="pass net="):
        load_policy(tmp_path / "p")
    assert torch.equal(load_policy(tmp_path / "p", net=Own(4, 2)).net.weight, net.weight)


def test_code_that_came_with_a_run_folder_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "bundled.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    Policy(nn.Linear(1, 2), {"env_id": "run.bundled:X-v0"}).save(tmp_path / "run" / "policy.ptan2")
    monkeypatch.chdir(tmp_path / "run")
    policy = load_policy("policy.ptan2")
    assert policy([1.0]) in (0, 1)
    monkeypatch.chdir(tmp_path.parent)
    for make_its_env in (policy.make_env, lambda: watch(policy)):
        with pytest.raises(InputError, match="inside the run folder"):
            make_its_env()


def test_videos_have_a_frame_for_each_step(tmp_path):
    gif, mp4 = (watch(pushing_left(), tmp_path / name) for name in ("a b.gif", "-y é.mp4"))
    with Image.open(gif.video) as image:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(image)]
        assert sum(durations) == 20 * gif.scores[0]  # Equal frames in a row are merged.
        assert len(np.unique(image)) > 2
    assert imageio_ffmpeg.count_frames_and_secs(mp4.video)[0] == mp4.scores[0]
    with pytest.raises(InputError, match=r"\.gif or \.mp4"):
        watch(pushing_left(), tmp_path / "a.avi")


def test_a_window_and_no_display_give_the_same_game(monkeypatch):
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("DISPLAY", ":0")  # SDL's dummy driver stands in for it.
    in_a_window = watch(pushing_left())
    monkeypatch.delenv("DISPLAY")
    assert watch(pushing_left()) == in_a_window


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="not a CUDA build of torch")
def test_an_optimizer_can_be_made_after_filming_mujoco(tmp_path):
    (script := tmp_path / "film.py").write_text(
        "import sys, torch\nfrom ptan2 import envs, evaluate\n"
        "env = envs.make('InvertedPendulum-v5', render_mode='rgb_array')\n"
        "with evaluate.Recorder(env, sys.argv[1]) as env:\n"
        "    env.reset(), env.step(env.action_space.sample())\n"
        "torch.optim.Adam(torch.nn.Linear(1, 1).parameters())\n"
    )
    process = start(script, tmp_path / "a.gif")
    if "cannot draw" in process.communicate()[0]:
        pytest.skip("no OpenGL")
    assert process.returncode == 0


def test_a_continuous_head_is_never_read_as_scores_and_a_policy_can_be_scored(tmp_path):
    net = nets.DeterministicPolicy(2, low=[2.0], high=[6.0])
    nn.init.zeros_(net.mean.weight)
    Policy(net).save(tmp_path / "policy")
    policy = load_policy(tmp_path / "policy")
    assert policy([0.0, 0.0]).tolist() == [4]
    assert play_episodes(Aim(), policy, 3) == play_episodes(Aim(), GreedyAgent(net), 3)
