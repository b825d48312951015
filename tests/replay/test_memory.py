"""A buffer that cannot fit is refused early, with a size that can."""

import re
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

from ptan2._util import _memory
from ptan2.errors import InputError
from ptan2.replay import ArrayStorage, DeviceBuffer, ExperienceReplayBuffer, FrameStorage
from tests.commands import ptan2
from tests.toys import record

GB = 10**9


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with 8 GB. Call the result to put the process into control groups."""
    monkeypatch.setattr(_memory.psutil, "virtual_memory", lambda: SimpleNamespace(total=8 * GB))
    monkeypatch.setattr(_memory, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)

    def contain(groups, limits):
        for name, text in {"cgroup": groups, **limits}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return contain


@pytest.mark.parametrize(
    ("groups", "limits", "largest"),
    [
        ("0::/", {"memory.max": "max"}, "7,200,000"),
        ("0::/", {"memory.max": 2 * GB}, "1,800,000"),
        ("0::/a/b", {"a/b/memory.max": 4 * GB, "a/memory.max": GB}, "900,000"),
        ("4:memory:/docker/unseen\n1:cpu:/", {"memory/memory.limit_in_bytes": GB}, "900,000"),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, "7,200,000"),
    ],
)
def test_the_lowest_limit_counts(groups, limits, largest, machine):
    machine(groups, limits)
    with pytest.raises(InputError, match=f"needs 10.0 GB.* fits is about {largest}\\."):
        _memory.check_fits(10**7, 1000)


def test_a_gpu_counts_what_is_free_and_what_torch_has_cached():
    gpu = {
        "mem_get_info": lambda index: (3 * GB, 80 * GB),
        "memory_reserved": lambda index: 2 * GB,
        "memory_allocated": lambda index: GB,
    }
    with (
        mock.patch.multiple(torch.cuda, **gpu),
        pytest.raises(InputError, match=r"GPU can spare 4\.0 GB.* about 3,000,000\."),
    ):
        _memory.check_fits(10**7, 1000, torch.device("cuda"), fixed_bytes=0.55 * GB)


@pytest.mark.parametrize(
    ("make", "packed"),
    [
        (lambda size: ExperienceReplayBuffer(None, size, storage=ArrayStorage()), False),
        (lambda size: ExperienceReplayBuffer(None, size, storage=FrameStorage()), False),
        (lambda size: ExperienceReplayBuffer(None, size, storage=FrameStorage()), True),
        (lambda size: ExperienceReplayBuffer(None, size, storage=FrameStorage(True)), False),
        (lambda size: DeviceBuffer(None, size), False),
        (lambda size: DeviceBuffer(None, size, 0.5, stacked_frames=True), False),
    ],
)
def test_the_size_that_a_refusal_names_is_taken_and_a_larger_one_is_not(make, packed, machine):
    frames = np.random.default_rng(0).integers(256, size=(505, 30, 30), dtype=np.uint8)

    def fill(size):
        buffer = make(size)
        for i in range(501):
            buffer.add(record(i, frames[i].tobytes() if packed else frames[i : i + 4]))
        return buffer

    machine("0::/", {"memory.max": GB // 10})
    with pytest.raises(InputError, match=r"this container may use 0\.1 GB") as refusal:
        fill(10**6)
    named = re.search(r"about ([\d,]+)\.", str(refusal.value))[1]
    size = int(named.replace(",", ""))
    assert 10_000 < size < 100_000
    assert len(fill(size)) == 501
    with pytest.raises(InputError, match=named):
        fill(int(size * 1.11))


def test_the_command_refuses_before_its_warm_up(machine, tmp_path, capsys):
    machine("0::/", {"memory.max": 4 * GB})
    with pytest.raises(SystemExit, match="2"):
        ptan2("train CartPole-v1 --replay-size 100000000 --no-progress --out", tmp_path / "run")
    assert "The largest size that fits is about 64,000,000." in capsys.readouterr().err
