"""One actor as the learner sees it: what it has been asked, and what it has sent."""

from collections import deque
from typing import Any, NamedTuple

from ptan2._data._protocols import State
from ptan2.distributed._frames import FrameReceiver
from ptan2.distributed._patience import wait_to_save
from ptan2.records import ExperienceFirstLast

# Chunks that an actor may be ahead by. It works on one while the learner uses the other.
AHEAD = 2


class Chunk(NamedTuple):
    records: list[ExperienceFirstLast]
    episodes: list[tuple[float, int]]
    env_steps: int
    weights_at: int
    """The learner's env step count when the weights that played it were copied."""


class Weights(NamedTuple):
    copied_at: int
    pickled: bytes
    shared: object
    """`pickled`, as it is passed to a worker."""


class Link:
    """It outlives its workers. A new one starts with empty windows, so no record spans a crash.

    Attributes:
        pid: The worker's process id, or None while it is starting.
        saved: The state that its next worker is to start from.
        failures: Workers in a row that have failed without making progress.
    """

    def __init__(self) -> None:
        self.worker: Any = None
        self.pid: int | None = None
        self.saved: State | None = None
        self.chunks: deque[Chunk] = deque()
        self.failures = 0
        self.raised = self.has_sent = False
        self.connect(None)

    def connect(self, worker: Any) -> None:
        """Use a new worker. Requests that the last one had not answered are dropped."""
        self.worker, self.pid = worker, None
        self._unanswered: deque[int | None] = deque()  # None is a call for its state.
        self._weights: Weights | None = None
        self._receiver = FrameReceiver()

    @property
    def has_room(self) -> bool:
        return self.pid is not None and len(self._unanswered) + len(self.chunks) <= AHEAD

    def request(self, weights: Weights, epsilon: float | None) -> None:
        self.worker.call("collect", None if weights is self._weights else weights.shared, epsilon)
        self._weights = weights
        self._unanswered.append(weights.copied_at)

    def receive(self) -> bool:
        """Take the worker's next answer. Return whether it was a chunk."""
        answer = self.worker.answer()
        if self.pid is None:
            self.pid, self.saved = answer, None
            return False
        if (weights_at := self._unanswered.popleft()) is None:
            return False  # The save that asked for this state has gone on without it.
        records, episodes, env_steps = self._receiver.decode(answer)
        self.chunks.append(Chunk(records, episodes, env_steps, weights_at))
        self.has_sent = True
        if episodes or not self.raised:  # An env may raise at the same step of every episode.
            self.failures, self.raised = 0, False
        return True

    def actor_state(self) -> State | None:
        """It waits for the chunks that are under way, which the state has left behind."""
        if self.pid is None:
            return self.saved
        while self._unanswered:
            wait_to_save(self.worker)
            self.receive()
        self.worker.call("state_dict")
        self._unanswered.append(None)
        wait_to_save(self.worker)
        state: State = self.worker.answer()
        self._unanswered.pop()
        return state
