"""The learning side: a source whose records are made by actors elsewhere."""

import functools
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._state import RESTART_WARNING, pack, restore, state_of, unpack
from ptan2._util import _checks, _sizes
from ptan2.agent import BaseAgent
from ptan2.collect import EpisodeLog
from ptan2.collect._steppers import Envs
from ptan2.distributed._actor import Actor, ActorSetup, Priority, acting_core, weights_of
from ptan2.distributed._copies import nets_of
from ptan2.distributed._host import Died
from ptan2.distributed._link import Chunk, Link, Weights
from ptan2.distributed._patience import PATIENCE, checked_patience
from ptan2.distributed._ray import Cluster
from ptan2.distributed._worker import Closing, Processes
from ptan2.errors import InputError, WorkerError
from ptan2.records import ExperienceFirstLast

if TYPE_CHECKING:
    from ignite.engine import Engine


def epsilon_ladder(actors: int, base: float = 0.4, alpha: float = 7.0) -> list[float]:
    """An ε for each actor, from `base` down to base^(1 + alpha). Horgan et al. 2018."""
    powers = 1 + np.linspace(
        0, _checks.non_negative("alpha", alpha), _sizes.limited("actors", actors, _sizes.PROCESSES)
    )
    return [float(_checks.fraction("base", base) ** power) for power in powers]


class ActorSource(EpisodeLog, Closing):
    """`ExperienceSourceFirstLast`, played by actors in other processes or on a Ray cluster.

    Each actor has its own envs, seed and CPU copy of the agent. It makes a chunk of records for
    each of its chunks that is used, so it waits for a slow learner. Weights and ε reach the
    actors, and no other change to the agent does. With one actor, a seed fixes the run.

    The actors start with the first record, and end with `close` or with this process. Local ones
    start by `spawn`, so a script needs `if __name__ == "__main__":`.

    Args:
        make_env: Returns anything that a source takes. Each actor calls it.
        ray: The HOST:PORT of a running Ray cluster, or "auto". If this process has joined a
            cluster already, that one is used. By default, the actors are local processes.
        ray_options: For `ray.remote`, such as `num_cpus`, which is 1, or `runtime_env`.
        epsilons: A fixed ε for each actor. By default, they follow the agent's.
        priority: From a `Batch` to an error for each record, whose size becomes the record's
            first priority. Actors run it, and the nets that it uses are kept up to date there.
        chunk_size: Records in a message.
        sync_every: Records that an actor makes, on average, between new weights.
        restarts: How many times in a row a failed actor is replaced, before that is an error.
        patience: Seconds that an actor may take over one chunk. After that it counts as hung, and
            is replaced. It gets at least 60 to start. With None there is no limit.

    Attributes:
        weight_lag: Env steps from copying the weights that played the latest chunk to its use.
        replaced_actors: How many actors have been replaced.
    """

    def __init__(
        self,
        make_env: Callable[[], Envs],
        agent: BaseAgent,
        gamma: float,
        steps_count: int = 1,
        *,
        env_seed: int | None = None,
        one_step: bool = False,
        actors: int = 1,
        ray: str | None = None,
        ray_options: Mapping[str, object] | None = None,
        epsilons: Sequence[float] | None = None,
        priority: Priority | None = None,
        chunk_size: int = 64,
        sync_every: int = 256,
        restarts: int = 3,
        patience: float | None = PATIENCE,
    ) -> None:
        super().__init__()
        if not callable(make_env):
            raise InputError("ActorSource takes a function that makes the env, not the env.")
        if ray_options and ray is None:
            raise InputError("ray_options goes with ray=, the address of a cluster.")
        actors, chunk_size = (
            _sizes.limited("actors", actors, _sizes.PROCESSES),
            _checks.count("chunk_size", chunk_size),
        )
        options = {
            "gamma": _checks.fraction("gamma", gamma),
            "steps_count": _checks.count("steps_count", steps_count),
            "one_step": one_step,
        }
        nets = nets_of(agent, getattr(acting_core(agent), "model", None), priority)
        self._setup = ActorSetup(make_env, agent, priority, nets, options, chunk_size)
        self._seed = None if env_seed is None else _checks.count("env_seed", env_seed, 0)
        self._epsilons = None if epsilons is None else _checked(epsilons, actors, agent)
        self._sync_chunks = actors * max(1, _checks.count("sync_every", sync_every) // chunk_size)
        self._restarts = _checks.count("restarts", restarts, 0)
        self._patience = checked_patience(patience)
        self._hosts: Any = Processes if ray is None else Cluster(ray, ray_options or {}, actors)
        self._links = [Link() for _ in range(actors)]
        self._ready: deque[ExperienceFirstLast] = deque()
        self._weights: Weights | None = None
        self._launched = self._requested = self._turn = 0
        self._closed = False
        self.agent = agent
        self.env_steps = self.weight_lag = self.replaced_actors = 0

    @property
    def pids(self) -> list[int | None]:
        """Each actor's process id on its own machine, or None if it is not up."""
        return [link.pid for link in self._links]

    def attach(self, engine: "Engine") -> None:
        """Keep the metrics `weight_lag` and `replaced_actors` up to date."""
        from ignite.engine import Events  # It is slow to import, and actors have no use for it.

        @engine.on(Events.ITERATION_STARTED)
        def _measure() -> None:
            engine.state.metrics.update(
                weight_lag=self.weight_lag, replaced_actors=self.replaced_actors
            )

    def kill(self, actor: int) -> None:
        """End that actor's process as a crash would, to see a run survive it."""
        if (worker := self._links[actor].worker) is not None:
            worker.kill()

    def close(self) -> None:
        for link in self._links:
            if link.worker is not None:
                link.worker.close()
                self._closed = True
            link.connect(None)

    def __iter__(self) -> Iterator[ExperienceFirstLast]:
        while True:
            if not self._ready:
                chunk = self._next_chunk()
                self._ready.extend(chunk.records)
                self.log_episodes(chunk.episodes)
                self.weight_lag = self.env_steps - chunk.weights_at
                self.env_steps += chunk.env_steps
            yield self._ready.popleft()

    def _next_chunk(self) -> Chunk:
        """Actors take turns, and one that has no chunk ready is skipped."""
        count = len(self._links)
        while True:
            for i, link in enumerate(self._links):
                if link.worker is None:
                    self._launch(i)
                while link.has_room:
                    link.request(self._weights_due(), self._epsilon(i))
            # Only a checkpoint leaves chunks in hand. They wait until their actor is back, so that
            # it is asked for more at the same moments as in a run that never stopped.
            full = [i for i, link in enumerate(self._links) if link.chunks and link.pid]
            self._turn = i = min(
                full or self._answering(), key=lambda i: (i - self._turn - 1) % count
            )
            if not full:
                try:
                    if not self._links[i].receive():
                        continue
                except WorkerError as error:
                    self._replace(i, error)
                    continue
            return self._links[i].chunks.popleft()

    def _answering(self) -> list[int]:
        workers = [link.worker for link in self._links]
        while not (ready := self._hosts.ready(workers)):
            pass
        return [workers.index(worker) for worker in ready]

    def _launch(self, i: int) -> None:
        link = self._links[i]
        if self._seed is None:
            self._seed = int(np.random.randint(2**31))
        # No two actors ever share a seed, or a replacement could play the same episodes again.
        later = np.random.SeedSequence([self._seed, self._launched]).generate_state(1)[0] >> 2
        seed = int(later) if self._launched else self._seed
        make = functools.partial(Actor, self._setup, seed, not self._launched, link.saved)
        link.connect(self._hosts.start(f"ptan2-actor-{i}", make, link.worker, self._patience))
        self._launched, self._closed = self._launched + 1, False

    def _replace(self, i: int, error: WorkerError) -> None:
        link, raised = self._links[i], not isinstance(error, Died)
        link.failures, link.raised = link.failures + 1, raised
        # An exception before the first record is a mistake in the program, and would only recur.
        if link.failures > self._restarts or (raised and not link.has_sent):
            raise error
        lines = str(error).strip().splitlines()
        cause = f"{lines[0]} {lines[-1].rstrip('.')}." if raised else lines[0]
        warnings.warn(f"{cause} A new actor takes its place.", stacklevel=2)
        self.replaced_actors += 1
        self._launch(i)

    def _weights_due(self) -> Weights:
        """One copy serves all actors. Each gets it with its next request."""
        if self._weights is None or self._requested % self._sync_chunks == 0:
            self._weights = self._share(self.env_steps, weights_of(self._setup.nets))
        self._requested += 1
        return self._weights

    def _share(self, copied_at: int, arrays: dict[str, np.ndarray]) -> Weights:
        pickled = pickle.dumps(arrays, protocol=5)
        return Weights(copied_at, pickled, self._hosts.share(pickled))

    def _epsilon(self, i: int) -> float | None:
        return _epsilon_of(self.agent) if self._epsilons is None else self._epsilons[i]

    def state_dict(self) -> State:
        """It waits for the chunks that are under way. A dead or late actor is left out."""
        if self._closed:
            warnings.warn("The actors' open episodes are lost. Save before close().", stacklevel=2)
        actors = [self._actor_state(link) for link in self._links]
        chunks = [list(map(tuple, link.chunks)) for link in self._links]
        weights = self._weights and (self._weights.copied_at, pickle.loads(self._weights.pickled))
        return {
            "actors": actors,
            "agent": state_of(self.agent),
            "seed": self._seed,
            "counts": {name: getattr(self, name) for name in _COUNTS},
            "weights": pack(weights),
            "in_flight": pack((chunks, self._ready, self.total_rewards, self.total_steps)),
        }

    def _actor_state(self, link: Link) -> State | None:
        try:
            return link.actor_state()
        except WorkerError:  # If it has failed, it is replaced when it is next asked.
            return None

    def load_state_dict(self, state: State) -> None:
        """The number of actors may differ from the saved one."""
        self.close()
        self._closed = False
        restore(self.agent, state["agent"])
        self._seed = state["seed"]
        for name in _COUNTS:
            setattr(self, name, state["counts"][name])
        weights = unpack(state["weights"])
        self._weights = weights and self._share(*weights)
        chunks, self._ready, self.total_rewards, self.total_steps = unpack(state["in_flight"])
        self._links = [Link() for _ in self._links]
        for i, waiting in enumerate(chunks):
            self._links[i % len(self._links)].chunks.extend(Chunk(*chunk) for chunk in waiting)
        for link, saved in zip(self._links, state["actors"], strict=False):
            link.saved = saved
        if self.env_steps and not all(
            saved and saved["source"]["envs"] for saved in state["actors"]
        ):
            warnings.warn(RESTART_WARNING, stacklevel=2)


_COUNTS = ("env_steps", "weight_lag", "replaced_actors", "_launched", "_requested", "_turn")


def _epsilon_of(agent: BaseAgent) -> float | None:
    return getattr(getattr(acting_core(agent), "action_selector", None), "epsilon", None)


def _checked(epsilons: Sequence[float], actors: int, agent: BaseAgent) -> list[float]:
    if len(epsilons) != actors:
        raise InputError(f"There are {actors} actors, but {len(epsilons)} epsilons.")
    if _epsilon_of(agent) is None:
        raise InputError("epsilons needs an agent with an EpsilonGreedyActionSelector.")
    return [_checks.fraction("Each of epsilons", epsilon) for epsilon in epsilons]
