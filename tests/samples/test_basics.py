import json
import math
import os
import re
import shutil
import signal
from unittest import mock

import imageio_ffmpeg
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ptan2.agent import TargetNet
from tests.commands import part, run_script, sample
from tests.toys import DEVICES, plain

GAN = sample("torch_basics/03")
TINY = "--env Pong --frames 12 --batch-size 4 --hidden 2 --picture-every 10 --no-progress"
NETS = ("generator", "discriminator", "average")

OUTPUTS = {
    "gym_basics/01": """\
action 8: higher, reward -1
action 12: lower, reward -1
action 10: higher, reward -1
action 11: found, reward +9
score: 6
""",
    "gym_basics/03": """\
S: at [1 0], reward -0.1
S: at [2 0], reward -0.1
E: at [2 1], reward -0.1
E: at [2 2], reward -0.1
S: at [3 2], reward -0.1
E: at [3 3], reward +0.9
score outside StepCost: 0.4, and inside: 1.0
unwrapped: FrozenLakeEnv, Discrete(16)
""",
    "torch_basics/01": """\
row sums: [3.0, 7.0]
plus a row: [[11.0, 22.0], [13.0, 24.0]]
matrix product: [[7.0, 10.0], [15.0, 22.0]]
gradient of the sum of squares: tensor([2., 6.])
after a second backward: tensor([ 4., 12.])
loss 80, then y = 2x + 4
loss 20, then y = 3x + 6
loss 5, then y = 3.5x + 7
parameters: ['0.slope', '0.offset']
outputs: [0.0, 14.0]
""",
}


def events(folder):
    return EventAccumulator(str(folder), {"histograms": 0}).Reload()


def error_of(capsys, script, *args):
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        run_script(script, *args)
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code in (1, 2)
    assert line.startswith("error: ")
    return line


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_output_is_right(name, capsys):
    run_script(sample(name))
    assert capsys.readouterr().out == OUTPUTS[name]


def test_a_random_car_pays_for_each_step_until_its_time_is_up(capsys):
    run_script(sample("gym_basics/02"), "--env MountainCar-v0 --episodes 2")
    assert capsys.readouterr().out.splitlines()[1:] == [
        "actions: Discrete(3)",
        "episode 0: score -200, truncated after 200 steps",
        "episode 1: score -200, truncated after 200 steps",
        "mean score: -200",
    ]


def test_a_seed_fixes_the_random_agent(capsys):
    def play(seed):
        run_script(sample("gym_basics/02"), f"--seed {seed}")
        return capsys.readouterr().out

    assert play(1) == play(1) != play(2)
    # CartPole pays 1 a step.
    assert len(re.findall(r"score (\d+), terminated after \1 steps", play(1))) == 5


def test_the_video_has_a_frame_for_each_step(tmp_path, capsys):
    gif, mp4 = tmp_path / "a.gif", tmp_path / "a.mp4"
    for path in (gif, mp4):
        run_script(sample("gym_basics/04"), "--env CartPole-v1 --video", path)
    (steps,) = set(map(int, re.findall(r"Played (\d+) steps", capsys.readouterr().out)))
    assert imageio_ffmpeg.count_frames_and_secs(mp4)[0] == steps > 5
    with Image.open(gif) as image:  # Equal frames in a row are merged.
        assert sum(f.info["duration"] for f in ImageSequence.Iterator(image)) == 20 * steps


def test_tensorboard_gets_each_learning_rates_curve(tmp_path, capsys):
    run_script(sample("torch_basics/02"), "--out", tmp_path)
    for lr in (0.05, 0.5, 1.9):
        log = events(tmp_path / f"lr-{lr}")
        weights = [event.value for event in log.Scalars("last_weight")]
        assert weights == pytest.approx([(1 - lr) ** step for step in range(50)], abs=1e-5)
        # n points spread over [-1, 1] have a mean square of (n + 1) / 3(n - 1).
        assert log.Scalars("loss")[0].value == pytest.approx(50 * 101 / 297)
        assert len(log.Histograms("weights")) == 50
    assert "not empty" in error_of(capsys, sample("torch_basics/02"), "--out", tmp_path)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("gym_basics/02", "--env CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("gym_basics/02", "--episodes 0", "--episodes must be"),
        ("gym_basics/02", "--seed -1", "--seed must be"),
        ("gym_basics/04", "--env CartPole-v1 --video a.avi", ".gif or .mp4"),
        ("torch_basics/03", "--env Pong,CartPole-v1", "not 'CartPole-v1'"),
        ("torch_basics/03", "--batch-size 0", "--batch-size must be"),
        ("torch_basics/03", "--lr nan", "--lr must be"),
        ("torch_basics/03", "--minutes -1", "--minutes must be"),
        ("torch_basics/03", "--steps many", "many"),
        ("torch_basics/03", "--step 5", "Did you mean --steps"),
        ("torch_basics/03", "--device abacus", "Unknown device"),
        ("torch_basics/03", "--resume nowhere", "not a run folder"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(
    name, flags, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert message in error_of(capsys, sample(name), flags)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gan")
    run_script(GAN, TINY, "--device cpu --steps 20 --out", folder)
    return folder


def test_the_gans_folder_is_whole(whole):
    config = json.loads((whole / "config.json").read_text())
    assert (config["format_version"], config["settings"]["hidden"]) == (2, 2)
    for name in ("generator_loss", "discriminator_loss"):
        losses = events(whole).Scalars(f"train/{name}")
        assert [event.step for event in losses] == [10, 20]
        assert all(0 < event.value < math.inf for event in losses)
    assert {image.step for image in events(whole / "pictures").Images("drawn and real")} == {10, 20}
    with Image.open(whole / "grid.png") as image:
        grid = np.array(image)
    assert grid.shape == (6 * 66, 6 * 66 + 16 + 2 * 66, 3)
    assert np.median(grid[-66:, -66:], axis=(0, 1)).tolist() == [144, 72, 17]  # Pong's court.


@pytest.mark.parametrize("device", DEVICES)
def test_an_interrupted_gan_goes_on_as_if_it_had_not_been(device, whole, tmp_path):
    blend, calls = TargetNet.alpha_sync, iter(range(1, 99))

    def interrupt_the_seventh(self, alpha):
        blend(self, alpha)
        if next(calls) == 7:
            signal.raise_signal(signal.SIGINT)

    patch = mock.patch.object(TargetNet, "alpha_sync", interrupt_the_seventh)
    with patch, pytest.raises(SystemExit, match="130"):
        run_script(GAN, TINY, "--device", device, "--steps 20 --out", tmp_path)
    assert part(tmp_path, "engine")["counters"]["iteration"] == 7
    early = {name: part(tmp_path, name) for name in NETS}
    run_script(GAN, "--resume", tmp_path)
    for name in NETS:
        late = part(tmp_path, name)
        weights = [key for key in late if key.endswith("weight")]
        assert weights
        assert not any(torch.equal(early[name][key], late[key]) for key in weights)
        assert device != "cpu" or plain(late) == plain(part(whole, name))
    if device == "cpu":
        assert (tmp_path / "grid.png").read_bytes() == (whole / "grid.png").read_bytes()


def test_a_finished_gan_trains_further_only_with_a_new_budget(whole, tmp_path):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    for flags, steps in (("", 20), ("--steps 23", 23)):
        run_script(GAN, flags, "--resume", tmp_path)
        assert part(tmp_path, "engine")["counters"]["iteration"] == steps


def test_minutes_end_a_gan(tmp_path):
    run_script(GAN, TINY, "--minutes 1e-9 --out", tmp_path)
    assert part(tmp_path, "engine")["counters"]["iteration"] <= 1
    assert (tmp_path / "grid.png").exists()


def test_a_gans_folder_is_neither_reused_nor_changed(whole, tmp_path, capsys):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    assert "not empty" in error_of(capsys, GAN, TINY, "--out", tmp_path)
    assert "cannot change" in error_of(capsys, GAN, "--hidden 3 --resume", tmp_path)
    assert plain(part(tmp_path, "generator")) == plain(part(whole, "generator"))
    os.truncate(tmp_path / "checkpoint.ptan2", 100)
    assert "checkpoint.ptan2" in error_of(capsys, GAN, "--resume", tmp_path)
    (tmp_path / "checkpoint.ptan2").unlink()
    assert "has lost" in error_of(capsys, GAN, "--resume", tmp_path)
    assert (tmp_path / "grid.png").read_bytes() == (whole / "grid.png").read_bytes()


def test_a_gan_that_diverges_says_so(tmp_path, capsys):
    assert re.search(
        "loss is nan|not finite", error_of(capsys, GAN, TINY, "--lr 1e30 --out", tmp_path)
    )
