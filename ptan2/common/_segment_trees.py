"""PTAN's segment trees, for programs that build a prioritized buffer of their own."""

import math
import operator
from collections.abc import Callable

from ptan2._data._protocols import State
from ptan2._util import _checks


class SegmentTree:
    """A fixed-size list that folds any slice with `operation` in logarithmic time."""

    def __init__(
        self, capacity: int, operation: Callable[[float, float], float], neutral_element: float
    ) -> None:
        self._capacity = _checks.count("capacity", capacity)
        self._combine, self._neutral = operation, neutral_element
        # Node 1 is the root, and node i has the children 2i and 2i + 1.
        self._first_leaf = 1 << (self._capacity - 1).bit_length()
        self._nodes = [neutral_element] * (2 * self._first_leaf)

    def __getitem__(self, idx: int) -> float:
        return self._nodes[self._leaf(idx)]

    def __setitem__(self, idx: int, val: float) -> None:
        node = self._leaf(idx)
        self._nodes[node] = val
        while node := node // 2:
            self._nodes[node] = self._combine(self._nodes[2 * node], self._nodes[2 * node + 1])

    def reduce(self, start: int = 0, end: int | None = None) -> float:
        """Fold the items of `[start:end]`."""
        low, high = (self._first_leaf + i for i in slice(start, end).indices(self._capacity)[:2])
        left = right = self._neutral
        while low < high:
            if low % 2:
                left = self._combine(left, self._nodes[low])
            if high % 2:
                right = self._combine(self._nodes[high - 1], right)
            low, high = (low + 1) // 2, high // 2
        return self._combine(left, right)

    def _leaf(self, index: int) -> int:
        if not 0 <= index < self._capacity:
            raise IndexError(f"Index {index} is outside a tree of {self._capacity} items.")
        return self._first_leaf + int(index)

    def state_dict(self) -> State:
        return {"nodes": [float(node) for node in self._nodes]}

    def load_state_dict(self, state: State) -> None:
        _checks.same("a node count of", len(state["nodes"]), len(self._nodes))
        self._nodes = list(state["nodes"])


class SumSegmentTree(SegmentTree):
    def __init__(self, capacity: int) -> None:
        super().__init__(capacity, operator.add, 0.0)

    def sum(self, start: int = 0, end: int | None = None) -> float:
        return self.reduce(start, end)

    def find_prefixsum_idx(self, prefixsum: float) -> int:
        """The first index at which the running sum exceeds `prefixsum`."""
        node = 1
        while node < self._first_leaf:
            node *= 2
            if prefixsum >= self._nodes[node] and self._nodes[node + 1] > 0:
                prefixsum -= self._nodes[node]
                node += 1
        return node - self._first_leaf


class MinSegmentTree(SegmentTree):
    def __init__(self, capacity: int) -> None:
        super().__init__(capacity, min, math.inf)

    def min(self, start: int = 0, end: int | None = None) -> float:
        return self.reduce(start, end)
