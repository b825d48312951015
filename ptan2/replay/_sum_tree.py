"""Drawing slots in proportion to their weights."""

import numpy as np

# Wide and shallow, because each level costs a few NumPy calls whatever its width.
_WIDTH = 16
_TOP_LIMIT = 1024
_ONES = np.ones(_WIDTH)
# row @ _BEFORE gives, for each child from the last to the first, the sum of those before it.
_BEFORE = np.triu(np.ones((_WIDTH, _WIDTH)), 1)[:, ::-1].copy()


class SumTree:
    """Weights, and above them levels in which each entry is the sum of 16 entries below.

    Sums are recomputed from their children, never adjusted, so rounding errors do not pile up.
    """

    def __init__(self, size: int) -> None:
        depth = 0
        while size > _TOP_LIMIT:
            size, depth = -(-size // _WIDTH), depth + 1
        self._levels = [np.zeros(size * _WIDTH**level) for level in range(depth, -1, -1)]
        self._rows = [level.reshape(-1, _WIDTH) for level in self._levels[:-1]]
        self._edges = np.zeros(size + 1)
        self.weights = self._levels[0]

    def set(self, slots: np.ndarray, weights: np.ndarray | float) -> None:
        self.weights[slots] = weights
        for rows, parents in zip(self._rows, self._levels[1:], strict=True):
            slots = slots >> 4
            parents[slots] = rows.take(slots, 0).dot(_ONES)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """Lay the weights end to end, and return the slot at each share, in [0, 1), of the way.

        Rounding can land a share just past the last slot that has a weight.
        """
        edges = self._edges
        np.add.accumulate(self._levels[-1], out=edges[1:])
        targets = shares * edges[-1]
        slots: np.ndarray = edges[1:-1].searchsorted(targets, "right")
        targets -= edges[slots]
        for rows in reversed(self._rows):
            # How far into each child the target lies: the last that is not negative holds it.
            beyond = targets[:, None] - rows.take(slots, 0).dot(_BEFORE)
            from_end = beyond.view(np.uint64).argmin(1)  # Negative floats are huge as unsigned.
            targets = beyond[np.arange(len(slots)), from_end]
            slots = slots * _WIDTH + (_WIDTH - 1) - from_end
        return slots
