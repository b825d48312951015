import io
import os

import pytest
import torch

from ptan2._data._random import seed_globals

os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"


@pytest.fixture(autouse=True)
def _seeded():
    torch.set_num_threads(1)
    seed_globals(0)


@pytest.fixture
def saved():
    """A part's state after a trip through `torch.save` and a safe `torch.load`."""

    def trip(part):
        file = io.BytesIO()
        torch.save(part.state_dict(), file)
        file.seek(0)
        return torch.load(file, weights_only=True)

    return trip
