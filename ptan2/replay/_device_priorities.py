"""Priorities as a tensor, which is drawn from by a running sum and a sorted search."""

import math

import numpy as np
import torch
from torch import Tensor

from ptan2._data._protocols import State
from ptan2.devices import to_tensors
from ptan2.errors import InputError
from ptan2.replay._buffers import _MIN_PRIORITY, _refusal


def widest_float(device: torch.device) -> torch.dtype:
    """In float32, neither a sum over a million records nor a random number can tell them apart."""
    return torch.float32 if device.type == "mps" else torch.float64  # MPS has no float64.


class DevicePriorities:
    """Each slot's priority^alpha, which is 0 while it is empty.

    `draw` and `update` change tensors only in place, and never read one on the host.
    """

    # A weight, and its place in the running sum.
    BYTES_PER_RECORD = 16

    def __init__(self, capacity: int, alpha: float, device: torch.device) -> None:
        self._capacity, self._alpha = capacity, alpha
        dtype = widest_float(device)
        # Writes that must not count go to one further slot, so that no shape depends on the data.
        self.weights = torch.zeros(capacity + 1, dtype=dtype, device=device)
        self._highest = torch.ones((), dtype=dtype, device=device)
        # 0, or what was wrong with the first refused update: a priority, or 1 for an index.
        self._fault = torch.zeros((), dtype=dtype, device=device)
        self._fault_on_host = self._fault
        if device.type == "cuda":
            self._fault_on_host = torch.zeros((), dtype=dtype, pin_memory=True)

    def enter(self, slots: slice, priorities: np.ndarray | None) -> None:
        """For new records. Where a priority is NaN, or there are none, it is the highest so far."""
        if priorities is None:
            self.weights[slots].copy_(self._highest)
            return
        priorities = priorities.clip(_MIN_PRIORITY, np.finfo(np.float32).max)
        given = to_tensors(priorities, self.weights.device)
        own = given.to(self.weights.dtype) ** self._alpha
        self.weights[slots].copy_(torch.where(given.isnan(), self._highest, own))
        self._highest.copy_(torch.maximum(self._highest, self.weights[slots].amax()))

    def clear(self, slots: np.ndarray) -> None:
        self.weights.index_fill_(0, to_tensors(slots, self.weights.device), 0)

    def draw(self, shares: Tensor) -> Tensor:
        """The slot in which each share of the total weight, in [0, 1), falls."""
        ends = self.weights[: self._capacity].cumsum(0)
        return torch.searchsorted(ends, shares * ends[-1], right=True)

    def importance(self, slots: Tensor, beta: Tensor | float) -> Tensor:
        chances = self.weights.index_select(0, slots)
        weights: Tensor = (chances.amin() / chances) ** beta
        return weights.float()

    def update(self, slots: Tensor, priorities: Tensor, held: Tensor, known: Tensor) -> None:
        """Set those that are still `held`. If one is bad or not `known`, set none, and note it."""
        values = priorities.to(self.weights.dtype)
        faults = torch.where((values >= 0) & (values < math.inf), 0.0, values)
        faults = torch.where(known, faults, 1.0)
        bad = faults != 0
        fault = faults.gather(0, bad.int().argmax(0, keepdim=True)).view(())
        self._fault.copy_(torch.where(self._fault == 0, fault, self._fault))
        counts = held & ~bad.any()
        weights = torch.where(counts, values.clamp(min=_MIN_PRIORITY) ** self._alpha, 0.0)
        self.weights.scatter_(0, torch.where(counts, slots, self._capacity), weights)
        self._highest.copy_(torch.maximum(self._highest, weights.amax()))

    def check_soon(self) -> None:
        """`check` without waiting for a GPU. It sees what the previous call asked to be sent."""
        if self._fault_on_host.item() != 0:
            self.check()
        if self._fault_on_host is not self._fault:
            self._fault_on_host.copy_(self._fault, non_blocking=True)

    def check(self) -> None:
        """Raise the error of an update that was refused, once."""
        fault = self._fault.item()
        self._forget_fault()
        outcome = "that call changed no priority."
        if fault == 1:
            raise InputError(f"update_priorities was given an index of no record; {outcome}")
        if fault != 0:
            raise _refusal("A priority that update_priorities was given", fault, outcome)

    def _forget_fault(self) -> None:
        self._fault.zero_()
        self._fault_on_host.zero_()

    def state_dict(self, written: int) -> State:
        self.check()
        return {"weights": self.weights[:written], "highest": self._highest}

    def load_state_dict(self, state: State) -> None:
        self.weights.zero_()[: len(state["weights"])].copy_(state["weights"])
        self._highest.copy_(state["highest"])
        self._forget_fault()
