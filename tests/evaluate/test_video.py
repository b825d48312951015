import ctypes.util
import sys
from functools import partial

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence
from torch import nn

from ptan2 import envs
from ptan2.errors import InputError
from ptan2.evaluate import Policy, Recorder, _video, watch


class Dawn(gym.Env):
    """A grey screen that brightens by 40 with each step."""

    observation_space = action_space = gym.spaces.Discrete(1)
    render_mode, level, closed = "rgb_array", 0, False

    def step(self, action):
        self.level += 40
        return 0, 1.0, False, False, {}

    def render(self):
        return np.full((16, 24, 3), self.level, np.uint8)

    def close(self):
        self.closed = True


def decode(path):
    """A video's frames, and how many it shows in a second."""
    if path.suffix == ".gif":
        with Image.open(path) as image:
            frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]
            return np.stack(frames), 1000 / image.info["duration"]
    about, *frames = imageio_ffmpeg.read_frames(path)
    pixels = np.frombuffer(b"".join(frames), np.uint8)
    return pixels.reshape(-1, *about["size"][::-1], 3), about["fps"]


@pytest.mark.parametrize("name", ["a.gif", "new folder/a.mp4"])
def test_each_step_is_one_frame_in_order(name, tmp_path):
    with Recorder(Dawn(), tmp_path / name, fps=10) as env:
        assert [env.step(0)[1] for _ in range(5)] == [1] * 5
    env.close()  # A second time does no harm.
    frames, fps = decode(tmp_path / name)
    assert (frames.shape, fps, env.unwrapped.closed) == ((5, 16, 24, 3), 10, True)
    assert frames.mean(axis=(1, 2, 3)) == pytest.approx([40, 80, 120, 160, 200], abs=3)


def test_a_long_gif_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(_video, "_GIF_FRAMES", 2)
    with Recorder(Dawn(), tmp_path / "a.gif") as env:
        for _ in range(5):
            env.step(0)
    assert decode(tmp_path / "a.gif")[0][:, 0, 0, 0].tolist() == [40, 80]


@pytest.mark.parametrize("suffix", [".gif", ".mp4"])
def test_no_steps_make_no_file_and_spoil_none(suffix, tmp_path):
    (old := tmp_path / f"old{suffix}").write_text("kept")
    for path in (old, tmp_path / f"new{suffix}"):
        Recorder(Dawn(), path).close()
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "kept")


@pytest.mark.parametrize(
    ("make", "env_id", "fps"),
    [
        (envs.make, "CartPole-v1", 50),
        (envs.make, "Pong", 15),
        (gym.make, "ALE/Pong-v5", 15),
        (gym.make, "PongNoFrameskip-v4", 60),
    ],
)
def test_a_video_runs_at_the_envs_own_speed(make, env_id, fps, tmp_path):
    with Recorder(make(env_id, render_mode="rgb_array"), tmp_path / "a.mp4") as env:
        env.reset(seed=0)
        env.step(0)
    assert decode(tmp_path / "a.mp4")[1] == fps


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("a.avi", {}, r"\.gif or \.mp4"),
        ("folder.gif", {}, "Cannot write"),
        ("file/a.mp4", {}, "Cannot write"),
        ("a.gif", {"render_mode": None}, "rgb_array"),
        ("a.mp4", {"render": lambda: np.zeros((4, 6, 3))}, r"float64 \[4, 6, 3]"),
        ("a.gif", {"render": lambda: None}, "must be uint8"),
    ],
)
def test_what_cannot_be_recorded_is_named(name, changes, message, tmp_path):
    (tmp_path / "folder.gif").mkdir()
    (tmp_path / "file").touch()
    vars(env := Dawn()).update(changes)
    with pytest.raises(InputError, match=message):
        Recorder(env, tmp_path / name).step(0)


@pytest.fixture
def pendulum(monkeypatch):
    """A policy for a MuJoCo env, on a machine with no display."""
    if sys.platform != "linux":
        pytest.skip("Only Linux can lack a display.")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.setenv(name, "")  # So that it is put back even if it was not set.
        monkeypatch.delenv(name)
    pytest.importorskip("mujoco")
    make = partial(gym.make, "InvertedPendulum-v5", width=64, height=48, max_episode_steps=3)
    policy = Policy(nn.Linear(4, 1))
    policy.make_env = lambda mode=None: make(render_mode=mode)
    return policy


@pytest.mark.skipif(not ctypes.util.find_library("EGL_mesa"), reason="needs Mesa's EGL")
def test_mujoco_is_recorded_with_no_display(pendulum, tmp_path):
    assert watch(pendulum, tmp_path / "a.mp4").scores == watch(pendulum).scores == [3]
    frames, fps = decode(tmp_path / "a.mp4")
    assert (frames.shape, fps) == ((3, 48, 64, 3), 25)
    assert frames.max() > 50  # Not a black screen.


def test_mujoco_without_opengl_names_the_fix(pendulum, tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    with pytest.raises(InputError, match=r"^.*MUJOCO_GL=glfw.*MUJOCO_GL=egl.*MUJOCO_GL=osmesa.*$"):
        watch(pendulum, tmp_path / "a.gif")
    assert not list(tmp_path.iterdir())


def test_mujoco_on_a_dead_display_does_not_abort(pendulum, monkeypatch):
    monkeypatch.setenv("DISPLAY", "nonsense")
    with pytest.raises(InputError, match="cannot open a window"):
        watch(pendulum)
