"""Heads for a Q-net. They nest: Rainbow is `Categorical` around `Dueling` around noisy layers."""

import math

import torch
from torch import Tensor, nn

from ptan2._util import _sizes
from ptan2._util._gym_types import Observation
from ptan2.errors import InputError
from ptan2.nets._layer import Layer


class Dueling(Layer):
    """Q = V + A - mean(A), so that every action learns from each sample. Wang et al. 2016.

    `value` has 1 output and `advantage` has A. For Z atoms or quantiles they have Z and A·Z.
    """

    def __init__(self, value: nn.Module, advantage: nn.Module) -> None:
        super().__init__()
        self.value = value
        self.advantage = advantage

    def forward(self, x: Tensor) -> Tensor:
        value = self.value(x).unsqueeze(1)
        advantage = self.advantage(x).view(value.shape[0], -1, value.shape[2])
        q: Tensor = advantage + (value - advantage.mean(dim=1, keepdim=True))
        return q.flatten(1)


class Categorical(Layer):
    """Reads the A·Z outputs of `body` as a distribution of returns for each action.

    Calling it gives their means, [B, A], so agents treat it as any other Q-net. Losses use
    `logits`. `support` holds the Z returns, evenly spaced. Bellemare et al. 2017.
    """

    support: Tensor

    def __init__(self, body: nn.Module, atoms: int, v_min: float, v_max: float) -> None:
        super().__init__()
        if not -math.inf < v_min < v_max < math.inf:
            raise InputError(f"v_min must be below v_max and both finite, not {v_min}, {v_max}.")
        self.body = body
        atoms = _sizes.limited("atoms", atoms, _sizes.ATOMS, minimum=2)
        self.register_buffer("support", torch.linspace(v_min, v_max, atoms))

    def logits(self, x: Observation) -> Tensor:
        """[B, A, Z]."""
        out: Tensor = self.body(x)
        return out.view(out.shape[0], -1, len(self.support))

    def forward(self, x: Observation) -> Tensor:
        return self.logits(x).softmax(dim=2) @ self.support
