from dataclasses import dataclass
from unittest import mock

import pytest
import torch
from gymnasium import spaces

from ptan2.devices import pick_device
from ptan2.run import Run, RunConfig
from ptan2.run._device import suits_the_cpu


@pytest.fixture(autouse=True)
def _with_a_gpu():
    with mock.patch("ptan2.devices._usable_count", lambda kind: int(kind == "cuda")):
        yield


@dataclass
class DQNConfig(RunConfig):
    hidden: tuple[int, ...] = (128, 128)
    batch_size: int = 64


@dataclass
class OnPolicyConfig(RunConfig):
    hidden: tuple[int, ...] = (64, 64)
    n_envs: int = 8
    rollout: int = 16


@dataclass
class OneWidth(RunConfig):
    hidden: int = 64


@pytest.mark.parametrize(
    ("config", "device"),
    [
        (DQNConfig(), "cpu"),
        (DQNConfig(env="FrozenLake-v1"), "cpu"),
        (DQNConfig(hidden=(1024, 1024)), "cuda"),
        (DQNConfig(hidden=(256, 256), batch_size=256), "cuda"),
        (DQNConfig(n_envs=1024), "cuda"),
        (DQNConfig(device="cuda"), "cuda"),
        (OnPolicyConfig(), "cpu"),
        (OnPolicyConfig(n_envs=64, rollout=128), "cuda"),
        (OneWidth(), "cpu"),
        (RunConfig(), "cuda"),
    ],
)
def test_auto_keeps_a_small_mlp_on_the_cpu(config, device):
    assert Run(config).device == torch.device(device)


def test_images_and_text_go_to_the_gpu_even_inside_a_dict():
    vector, image = spaces.Box(0, 1, (4,)), spaces.Box(0, 1, (1, 8, 8))
    assert suits_the_cpu(DQNConfig(), spaces.Dict(a=vector, b=spaces.Discrete(3)))
    for space in (image, spaces.Dict(a=vector, b=image), spaces.Tuple([vector, spaces.Text(9)])):
        assert not suits_the_cpu(DQNConfig(), space)


def test_pick_device_still_takes_any_gpu():
    assert pick_device("auto").type == "cuda"
