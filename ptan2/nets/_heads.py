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

    An infinite end is open: a `units.Standardizer` moves it to cover the returns in the data.
    """

    support: Tensor

    def __init__(
        self, body: nn.Module, atoms: int, v_min: float = -math.inf, v_max: float = math.inf
    ) -> None:
        super().__init__()
        if not v_min < v_max:
            raise InputError(f"v_min must be below v_max, not {v_min} and {v_max}.")
        self.body = body
        self._ends = v_min, v_max
        atoms = _sizes.limited("atoms", atoms, _sizes.ATOMS, minimum=2)
        low = v_min if math.isfinite(v_min) else min(-1.0, v_max - 2)
        high = v_max if math.isfinite(v_max) else max(1.0, low + 2)
        self.register_buffer("support", torch.linspace(low, high, atoms))

    @property
    def has_open_end(self) -> bool:
        return not all(map(math.isfinite, self._ends))

    def fit_support(self, returns: Tensor, scale: Tensor | float = 1.0) -> None:
        """Put the open ends at the lowest and highest `returns`, [2], and then scale both ends.

        That stretches all values alike, so the best action in each state stays the same.
        """
        low, high = (
            torch.full_like(seen, end) if math.isfinite(end) else seen
            for end, seen in zip(self._ends, returns, strict=True)
        )
        shares = torch.linspace(0, 1, len(self.support), device=self.support.device)
        fitted = scale * (low + shares * (high - low))
        self.support.copy_(fitted.where(low < high, self.support))  # Until there is any reward.

    def logits(self, x: Observation) -> Tensor:
        """[B, A, Z]."""
        out: Tensor = self.body(x)
        return out.view(out.shape[0], -1, len(self.support))

    def forward(self, x: Observation) -> Tensor:
        return self.logits(x).softmax(dim=2) @ self.support
