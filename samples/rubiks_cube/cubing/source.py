"""The states that a net learns a cube from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cubing.cube import Cube

__all__ = ["Scrambles"]


class Scrambles:
    """Yields the states along random walks from the solved cube, and each one's count of turns."""

    def __init__(self, cube: Cube, walks: int, depth: int, seed: int) -> None:
        self._cube, self._walks, self._depth = cube, walks, depth
        self._random = np.random.default_rng(seed)
        self.env_steps = 0

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        count = len(self._cube.moves)
        while True:
            states = [np.tile(self._cube.solved, (self._walks, 1))]
            moves = self._random.integers(count, size=self._walks)
            for _ in range(self._depth):
                # A move's inverse is its neighbour in the list. Take any other.
                moves = ((moves ^ 1) + self._random.integers(1, count, self._walks)) % count
                states.append(self._cube.turn(states[-1], moves))
            self.env_steps += self._walks * self._depth
            yield np.concatenate(states[1:]), np.arange(1, self._depth + 1).repeat(self._walks)

    def pop_rewards_steps(self) -> list[tuple[float, int]]:
        """Nothing is played, so there are no episodes to report."""
        return []

    def state_dict(self) -> dict[str, Any]:
        return {"env_steps": self.env_steps, "random": self._random.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env_steps, self._random.bit_generator.state = state["env_steps"], state["random"]
