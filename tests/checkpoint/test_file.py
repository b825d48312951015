import json
import pickle
import random
import tracemalloc
import zipfile
from collections import OrderedDict, deque

import numpy as np
import pytest
import torch

from ptan2._data._state import pack, unpack
from ptan2.checkpoint import read, write
from ptan2.errors import InputError
from tests.toys import plain, record

STATE = {
    "scalars": [None, True, 2**100, -0.5, float("inf"), "ünï\0", b"", b"\xff"],
    "numpy": [np.float32(1.5), np.arange(3), np.ones((50, 50)).T[::2], np.zeros((0, 3), bool)],
    "tensors": [torch.tensor(3), torch.arange(6.0).view(2, 3).T, torch.zeros(0)],
    "keys": {1: (2, [3]), ("a", 0): OrderedDict(b=1), "__ptan2__": "array"},
    "others": [deque([1, 2], maxlen=2), {5}, record(1), [b"a", b"", b"bc"]],
}


@pytest.fixture
def file(tmp_path):
    write(tmp_path / "a b é.ptan2", STATE)
    return tmp_path / "a b é.ptan2"


def test_what_is_written_is_read(file):
    assert plain(read(file)) == plain(STATE)
    assert (read(file)["others"][0].maxlen, read(file)["keys"][1]) == (2, (2, [3]))


def test_a_failed_write_leaves_the_old_file_and_no_litter(file):
    with pytest.raises(TypeError, match=r"Cannot save a builtins\.function"):
        write(file, [torch.ones(9), lambda: 0])
    assert (plain(read(file)), list(file.parent.iterdir())) == (plain(STATE), [file])


def test_writing_makes_no_copy_of_a_large_state(file):
    state = [np.ones(2**22), [bytes(4096)] * 8192]
    tracemalloc.start()
    write(file, state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.stat().st_size / 10


def test_a_file_cut_anywhere_is_called_truncated(file):
    data = file.read_bytes()
    for size in (0, 1, 20, 100, len(data) // 2, len(data) - 1):
        file.write_bytes(data[:size])
        with pytest.raises(InputError, match="truncated"):
            read(file)


def test_a_changed_byte_is_noticed_or_harmless(file):
    data, noticed = file.read_bytes(), 0
    for place in [*random.sample(range(len(data)), 100), *range(60), *range(-200, 0)]:
        changed = bytearray(data)
        changed[place] ^= 0x55
        file.write_bytes(changed)
        try:
            assert plain(read(file)) == plain(STATE)
        except InputError:
            noticed += 1
    assert noticed > 100


@pytest.mark.parametrize("save", [torch.save, lambda x, path: path.write_bytes(pickle.dumps(x))])
def test_a_foreign_file_is_refused_unread(file, save):
    class Trap:
        def __reduce__(self):
            return open, (str(file.parent / "ran"), "w")

    save(Trap(), file)
    with pytest.raises(InputError, match="not a ptan2 file"):
        read(file)
    assert not (file.parent / "ran").exists()


def test_a_newer_file_asks_for_an_upgrade(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.bin", b"")
        archive.writestr("state.json", json.dumps({"format": "ptan2", "version": 99}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        read(file)


def test_a_long_list_keeps_each_items_type_and_place(file):
    def items():
        shared = np.random.rand(2)
        yield from (None, 1, 2.5, True, "a", b"", np.int8(3), np.array(4), np.ones(600), (), {})
        yield from ((shared, {"k": shared}), [np.float32(5)], {6: 7}, record(random.randrange(9)))

    mixed = [item for _ in range(70) for item in items()]
    random.shuffle(mixed)
    write(file, pack(mixed))
    loaded = unpack(read(file))
    assert (plain(loaded), list(map(type, loaded))) == (plain(mixed), list(map(type, mixed)))
