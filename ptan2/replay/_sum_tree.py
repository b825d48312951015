"""Drawing slots in proportion to their weights."""

from itertools import pairwise

import numpy as np

# Wide and shallow, because each level costs a few NumPy calls whatever its width.
_WIDTH = 16
_TOP_LIMIT = 1024
_ONES = np.ones(_WIDTH)
# row @ _BEFORE gives, for each child from the last to the first, the sum of those before it.
_BEFORE = np.triu(np.ones((_WIDTH, _WIDTH)), 1)[:, ::-1].copy()
# As arrays, since NumPy would convert a Python number again at every call.
_SHIFT, _LAST = np.array(_WIDTH.bit_length() - 1), np.array(_WIDTH - 1)


class SumTree:
    """Weights, and above them levels in which each entry is the sum of a row of entries below.

    Sums are recomputed from their children, never adjusted, so rounding errors do not pile up.
    """

    def __init__(self, size: int) -> None:
        depth = 0
        while size > _TOP_LIMIT:
            size, depth = -(-size // _WIDTH), depth + 1
        levels = [np.zeros(size * _WIDTH**level) for level in range(depth, -1, -1)]
        self._tiers = [(low.reshape(-1, _WIDTH), high) for low, high in pairwise(levels)]
        self._edges = np.zeros(size + 1)
        self._ends, self._inner_edges = self._edges[1:], self._edges[1:-1]
        self.weights, self._top = levels[0], levels[-1]

    def set(self, slots: np.ndarray, weights: np.ndarray | float) -> None:
        self.weights[slots] = weights
        for rows, parents in self._tiers:
            slots = slots >> _SHIFT
            parents[slots] = rows.take(slots, 0).dot(_ONES)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """Lay the weights end to end, and return the slot at each share, in [0, 1), of the way.

        Rounding can land a share just past the last slot that has a weight.
        """
        np.add.accumulate(self._top, out=self._ends)
        targets = shares * self._ends[-1, ...]
        slots: np.ndarray = self._inner_edges.searchsorted(targets, "right")
        targets -= self._edges[slots]
        for rows, _ in reversed(self._tiers):
            # How far into each child the target lies: the last that is not negative holds it.
            beyond = targets[:, None] - rows.take(slots, 0).dot(_BEFORE)
            from_end = beyond.view(np.uint64).argmin(1)  # Negative floats are huge as unsigned.
            if rows is not self._tiers[0][0]:
                targets = beyond[np.arange(len(slots)), from_end]
            slots = (slots << _SHIFT) + _LAST - from_end
        return slots
