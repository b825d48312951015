"""The learning side: a source whose records are made in another process."""

import contextlib
import functools
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import numpy as np

from ptan2 import _checks
from ptan2._state import pack, restore, state_of, unpack
from ptan2.agent import CPU_DEVICE, BaseAgent
from ptan2.collect._player import RESTART_WARNING, EpisodeLog
from ptan2.distributed._actor import Actor, Chunk, acting_core, nets_of, weights_of
from ptan2.distributed._worker import Closing, Worker
from ptan2.errors import InputError, WorkerError

# Chunks that the actor may be ahead by. It works on one while the learner uses the other.
_AHEAD = 2


class ProcessSource(EpisodeLog, Closing):
    """`ExperienceSourceFirstLast`, with the envs and a CPU copy of the agent in a second process.

    The actor makes a chunk of records for each that is used, so it waits for a slow learner,
    and a seed fixes the run. Each request carries the agent's current ε, and every
    `sync_every` records the weights of its nets; no other change to it gets there. The process
    starts with the first record, by `spawn`, so a script needs `if __name__ == "__main__":`.
    It ends with `close`, or with this process.

    Args:
        make_env: Returns anything that a source takes. It is called in the other process.
    """

    def __init__(
        self,
        make_env: Callable[[], Any],
        agent: BaseAgent,
        gamma: float,
        steps_count: int = 1,
        *,
        env_seed: int | None = None,
        chunk_size: int = 64,
        sync_every: int = 256,
    ) -> None:
        super().__init__()
        if not callable(make_env):
            raise InputError("ProcessSource takes a function that makes the env, not the env.")
        self.agent = agent
        self.env_steps = 0
        self._make_env = make_env
        self._options = {
            "gamma": _checks.fraction("gamma", gamma),
            "steps_count": _checks.count("steps_count", steps_count),
            "env_seed": None if env_seed is None else _checks.count("env_seed", env_seed, 0),
        }
        self._chunk_size = _checks.count("chunk_size", chunk_size)
        self._sync_chunks = max(1, _checks.count("sync_every", sync_every) // self._chunk_size)
        self._worker: Worker | None = None
        self._actor_state: dict[str, Any] | None = None
        self._requested = self._unanswered = 0
        self._chunks: deque[Chunk] = deque()
        self._ready: deque[Any] = deque()

    @property
    def pid(self) -> int | None:
        """The actor's process id, while there is one."""
        return None if self._worker is None else self._worker.pid

    def __iter__(self) -> Iterator[Any]:
        while True:
            if not self._ready:
                self._next_chunk()
            yield self._ready.popleft()

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._worker, self._unanswered = None, 0

    def _next_chunk(self) -> None:
        worker = self._worker = self._worker or self._start()
        while self._unanswered + len(self._chunks) <= _AHEAD:
            self._request(worker)
        if not self._chunks:
            self._receive(worker)
        chunk = self._chunks.popleft()
        self._ready.extend(chunk.records)
        self.env_steps += chunk.env_steps
        self._log_episodes(chunk.episodes)

    def _start(self) -> Worker:
        self._nets = nets_of(self.agent)
        # Not deepcopy, which would leave a lambda holding the learner's own net.
        agent, nets = cloudpickle.loads(cloudpickle.dumps((self.agent, self._nets)))
        if hasattr(core := acting_core(agent), "device"):
            core.device = CPU_DEVICE
        options: dict[str, Any] = dict(self._options)
        if options["env_seed"] is None:
            seed = int(np.random.randint(2**31))
        else:
            seed = options["env_seed"] = options["env_seed"] + self.env_steps
        worker = Worker(
            "ptan2-actor",
            functools.partial(Actor, self._make_env, agent, nets.cpu(), seed, **options),
        )
        if self._actor_state is not None:
            worker.call("load_state_dict", self._actor_state)
            worker.answer()
            self._actor_state = None
        return worker

    def _request(self, worker: Worker) -> None:
        core, weights = acting_core(self.agent), None
        if self._requested % self._sync_chunks == 0:
            weights = weights_of(self._nets)
        epsilon = getattr(getattr(core, "action_selector", None), "epsilon", None)
        worker.call("collect", self._chunk_size, weights, epsilon)
        self._requested += 1
        self._unanswered += 1

    def _receive(self, worker: Worker) -> None:
        self._chunks.append(worker.answer())
        self._unanswered -= 1

    def state_dict(self) -> dict[str, Any]:
        """It waits for the chunks that are under way. A dead actor's open episodes are lost."""
        actor = self._actor_state
        if self._worker is not None:
            with contextlib.suppress(WorkerError):
                while self._unanswered:
                    self._receive(self._worker)
                self._worker.call("state_dict")
                actor = self._worker.answer()
        chunks = [(chunk.records, chunk.episodes, chunk.env_steps) for chunk in self._chunks]
        return {
            "actor": actor,
            "agent": state_of(self.agent),
            "env_steps": self.env_steps,
            "requested": self._requested,
            "in_flight": pack((chunks, self._ready, self.total_rewards, self.total_steps)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.close()
        self._actor_state = state["actor"]
        restore(self.agent, state["agent"])
        self.env_steps, self._requested = state["env_steps"], state["requested"]
        chunks, self._ready, self.total_rewards, self.total_steps = unpack(state["in_flight"])
        self._chunks = deque(Chunk(*chunk) for chunk in chunks)
        if self.env_steps and (state["actor"] is None or state["actor"]["source"]["envs"] is None):
            warnings.warn(RESTART_WARNING, stacklevel=2)
