import pickle

import numpy as np
import pytest

from ptan2.distributed._frames import FrameReceiver, FrameSender
from tests.toys import plain


def trip(sender, receiver, value):
    message = pickle.loads(pickle.dumps(sender.encode(value)))
    return receiver.decode(message), len(message[1])


def test_each_frame_travels_once_and_old_ones_are_forgotten():
    frames = np.random.default_rng(0).integers(256, size=(60, 32, 32), dtype=np.uint8)
    sender, receiver, counts = FrameSender(memory=1), FrameReceiver(), []
    for start in range(0, 50, 10):
        stacks = [frames[t : t + 4] for t in range(start, start + 11)]
        pairs = [(stacks[t], stacks[t + 1]) for t in range(10)]
        copy, count = trip(sender, receiver, pairs)
        assert plain(copy) == plain(pairs)
        assert copy[0][1] is copy[1][0]
        counts.append(count)
    assert counts == [14, 10, 10, 10, 10]
    assert len(receiver._frames) == 14


@pytest.mark.parametrize("seed", range(5))
def test_any_stream_of_values_arrives_whole(seed):
    random = np.random.default_rng(seed)
    image = random.integers(256, size=(40, 30, 3), dtype=np.uint8)
    values = [
        *(image, image[::-1], image.transpose(2, 0, 1), image.tobytes(), image.view(np.int8)),
        *(random.random((2, 300)), random.random(300).astype(">f4"), np.zeros((4, 600), bool)),
        *(np.array(1.5), np.zeros((0, 900)), np.array(["text"] * 200, object), b"", "text"),
    ]
    sender, receiver = FrameSender(int(random.integers(1, 4))), FrameReceiver()
    for _ in range(30):
        chosen = {"some": [values[i] for i in random.integers(len(values), size=3)]}
        assert plain(trip(sender, receiver, chosen)[0]) == plain(chosen)
