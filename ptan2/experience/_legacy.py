"""Parts of PTAN's `experience` module that ptan2 itself has no use for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._random import Random
from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.replay import PrioritizedReplayBuffer
from ptan2.replay._buffers import Numbers


def discount_with_dones(rewards: Sequence[Any], dones: Sequence[Any], gamma: float) -> list[Any]:
    """The discounted return from each step to the end of its episode, or of the list."""
    returns: list[Any] = [0.0]
    for reward, done in reversed(list(zip(rewards, dones, strict=True))):
        returns.append(reward + gamma * (1.0 - done) * returns[-1])
    return returns[:0:-1]


def vector_rewards(
    rewards: Sequence[np.ndarray], dones: Sequence[np.ndarray], gamma: float
) -> np.ndarray:
    """Each env's discounted return from the first of several vector steps."""
    return np.asarray(discount_with_dones(rewards, dones, gamma)[0], np.float32)


class ExperienceSourceBuffer:
    """Endless random slices of `steps_count` items, from a list of recorded episodes."""

    def __init__(
        self, buffer: Sequence[Sequence[Any]], steps_count: int = 1, *, seed: int | None = None
    ) -> None:
        self.steps_count = _checks.count("steps_count", steps_count)
        self._random = Random(seed)
        self.update_buffer(buffer)

    def update_buffer(self, buffer: Sequence[Sequence[Any]]) -> None:
        self.buffer = buffer
        self.lens = [len(episode) for episode in buffer]
        self._usable = [episode for episode in buffer if len(episode) >= self.steps_count]

    def __iter__(self) -> Iterator[Sequence[Any]]:
        while self._usable:
            episode = self._usable[self._random.integers(len(self._usable), 1).item()]
            start = self._random.integers(len(episode) - self.steps_count + 1, 1).item()
            yield episode[start : start + self.steps_count]
        raise InputError(f"No episode in the buffer has {self.steps_count} steps.")

    def state_dict(self) -> State:
        return self._random.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._random.load_state_dict(state)


class PrioReplayBufferNaive(PrioritizedReplayBuffer):
    """`PrioritizedReplayBuffer` with the argument names of PTAN's slower twin of it."""

    def __init__(
        self,
        exp_source: Iterable[object] | None,
        buf_size: int,
        prob_alpha: float = 0.6,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(exp_source, buf_size, prob_alpha, seed=seed)
        self.exp_source_iter = self.experience_source_iter
        self.prob_alpha = prob_alpha

    def populate(self, count: int) -> None:
        super().populate(count)

    def sample(self, batch_size: int, beta: float = 0.4) -> Any:
        records, indices, weights = super().sample(batch_size, beta)
        return records, np.array(indices), weights

    def update_priorities(self, batch_indices: Numbers, batch_priorities: Numbers) -> None:
        super().update_priorities(batch_indices, batch_priorities)
