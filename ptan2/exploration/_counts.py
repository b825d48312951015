"""Novelty from counting visits, and two ways to put similar states into one cell."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ptan2._data._protocols import State
from ptan2._data._state import pack, restore, state_of, unpack
from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action, Observation
from ptan2.devices import to_tensors
from ptan2.errors import InputError
from ptan2.exploration._models import projected


class Counts:
    """1 / √visits of the state reached, this visit included. Strehl and Littman 2008.

    Args:
        cells: Maps B states to B rows of whole numbers, and equal rows count as one state.
            Without it only equal states do, which suits discrete ones.
    """

    def __init__(self, cells: Callable[[Observation], object] | None = None) -> None:
        self._cells = cells
        self._visits: Counter[bytes] = Counter()

    def __len__(self) -> int:
        """How many cells have been visited."""
        return len(self._visits)

    def __call__(
        self, states: Observation, actions: Action, next_states: Observation
    ) -> np.ndarray:
        cells = next_states if self._cells is None else self._cells(next_states)
        visits = []
        for parts in zip(*_nest.leaves(cells), strict=True):
            key = b"|".join(np.asarray(part).tobytes() for part in parts)
            self._visits[key] += 1
            visits.append(self._visits[key])
        return np.power(visits, -0.5)

    def state_dict(self) -> State:
        return {"visits": pack(dict(self._visits)), "cells": state_of(self._cells)}

    def load_state_dict(self, state: State) -> None:
        self._visits = Counter(unpack(state["visits"]))
        restore(self._cells, state["cells"])


class Grid:
    """Cuts each dimension of a bounded Box into `bins` equal parts. It suits few dimensions."""

    def __init__(self, space: spaces.Space[object], bins: int = 20) -> None:
        if not (isinstance(space, spaces.Box) and space.is_bounded()):
            raise InputError(f"A grid needs a Box with bounds, not {space}. Use SimHash.")
        self._bins = _checks.count("bins", bins)
        self._low = space.low.astype(float)
        self._width = np.where(space.high > space.low, space.high - self._low, 1) / self._bins

    def __call__(self, states: np.ndarray) -> np.ndarray:
        cells: np.ndarray = ((states - self._low) // self._width).clip(0, self._bins - 1)
        return cells.astype(np.int64)


class SimHash(nn.Module):
    """On which side of `bits` random planes a state's features lie. Tang et al. 2017.

    It suits images and many dimensions. `encoder` stays as it is, so a random one will do. Each
    plane passes through one of `examples`, a stack of states, so that it cuts where states are.
    """

    thresholds: Tensor

    def __init__(self, encoder: nn.Module, examples: Observation, bits: int = 32) -> None:
        super().__init__()
        self.project = projected(encoder, _checks.count("bits", bits), bias=False)
        self.project.requires_grad_(False)
        heights = self.project(to_tensors(examples))
        chosen = torch.randint(len(heights), (1, bits))
        self.register_buffer("thresholds", heights.gather(0, chosen)[0])

    def forward(self, states: Observation) -> np.ndarray:
        heights = self.project(to_tensors(states, self.thresholds.device))
        return np.packbits((heights > self.thresholds).numpy(force=True), axis=1)
