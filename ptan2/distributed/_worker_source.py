"""Workers that each play their own envs, and send back something computed from that play."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ptan2._data import _migrations
from ptan2._data._protocols import Source, State
from ptan2._data._random import seed_globals
from ptan2._data._state import RESTART_WARNING, pack, unpack
from ptan2._util import _checks, _nest, _sizes
from ptan2.collect import EpisodeLog
from ptan2.distributed._actor import RemotePlayer, numpy_lacks, weights_of
from ptan2.distributed._patience import PATIENCE, checked_patience, wait_to_save
from ptan2.distributed._worker import Closing, Worker
from ptan2.errors import WorkerError

Net = TypeVar("Net", bound=nn.Module)
Item = TypeVar("Item")
Result = TypeVar("Result")
# What `work` returned, the (score, length) of each finished game, and the env steps taken.
Report = tuple[Result, Sequence[tuple[float, int]], int]


class WorkerSource(EpisodeLog, Closing, Generic[Result]):
    """Yields what `work(local_net, batch)` returns in worker processes, as A3C needs.

    Each worker has a CPU copy of `net` and a source of its own, and calls `work` on each batch
    from that source. Once your loop has used a worker's result, that worker gets the newest weights
    of `net`, while the others go on with those that they have. So a result comes from weights that
    are `workers - 1` updates old. The workers take turns, so a seed fixes the run.

    They start with the first iteration, by `spawn`, so a script needs
    `if __name__ == "__main__":`. They end with `close` or with this process.

    Args:
        make_source: Each worker calls it once, with its copy of the net and a seed of its own.
        work: It may return tensors, arrays and plain values, in tuples, lists and dicts. Each
            tensor arrives as a detached, contiguous copy on the CPU.
        patience: Seconds that a worker may take over one result. After that it counts as hung,
            which is a `WorkerError`. It gets at least 60 to start. With None there is no limit.
    """

    def __init__(
        self,
        make_source: Callable[[Net, int], Source[Item]],
        net: Net,
        work: Callable[[Net, Item], Result],
        workers: int,
        *,
        seed: int = 0,
        patience: float | None = PATIENCE,
    ) -> None:
        super().__init__()
        self.env_steps = 0
        self._net: nn.Module = net
        self._make_player = functools.partial(_WorkingPlayer, make_source, work)
        self._count, self._seed = (
            _sizes.limited("workers", workers, _sizes.PROCESSES),
            _checks.count("seed", seed, 0),
        )
        self._patience = checked_patience(patience)
        self._workers: list[Worker] = []
        self._saved: list[State | None] = [None] * self._count
        self._reports: dict[int, Report[Result]] = {}
        self._busy: set[int] = set()
        self._owing_state: set[int] = set()
        self._turn = 0

    def __iter__(self) -> Iterator[Result]:
        while True:
            if not self._workers:
                self._start()
            weights = weights_of(self._net)
            for i in set(range(self._count)) - self._busy - self._reports.keys():
                self._workers[i].call("report", weights)
                self._busy.add(i)
            self._receive(self._turn)
            result, episodes, steps = self._reports.pop(self._turn)
            self._turn = (self._turn + 1) % self._count
            self.env_steps += steps
            self.log_episodes(episodes)
            yield result

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._workers, self._busy, self._owing_state = [], set(), set()

    def _start(self) -> None:
        net = copy.deepcopy(self._net).cpu()
        player = functools.partial(self._make_player, net)
        first = self._seed + self.env_steps  # A worker's envs take the seeds after its own.
        makers = (
            functools.partial(player, first + 10_000 * i, saved)
            for i, saved in enumerate(self._saved)
        )
        self._workers = Worker.start_all("ptan2-worker", makers, self._patience)
        self._saved = [None] * self._count

    def _receive(self, i: int) -> None:
        self._drop_late_state(i)
        if i in self._busy:
            self._reports[i] = self._workers[i].answer()
            self._busy.remove(i)

    def _drop_late_state(self, i: int) -> None:
        """A save may have asked for the worker's state, and then gone on without it."""
        if i in self._owing_state:
            self._workers[i].answer()
            self._owing_state.remove(i)

    def _worker_state(self, i: int) -> Any:
        worker = self._workers[i]
        for owing, take in (
            (self._owing_state, self._drop_late_state),
            (self._busy, self._receive),
        ):
            if i in owing:
                wait_to_save(worker)
                take(i)
        worker.call("state_dict")
        self._owing_state.add(i)
        wait_to_save(worker)
        self._owing_state.remove(i)
        return worker.answer()

    def state_dict(self) -> State:
        """It waits for the results that are under way. A dead or late worker is left out."""
        states = list(self._saved)
        for i in range(len(self._workers)):
            with contextlib.suppress(WorkerError):
                states[i] = self._worker_state(i)
        reports = _map_tensors(torch.clone, self._reports)  # The loop may change them in place.
        return {
            "workers": states,
            "turn": self._turn,
            "env_steps": self.env_steps,
            "in_flight": pack((reports, self.total_rewards, self.total_steps)),
        }

    def load_state_dict(self, state: State) -> None:
        _checks.same("a worker count of", len(state["workers"]), self._count)
        self.close()
        self._saved, self._turn, self.env_steps = (
            state["workers"],
            state["turn"],
            state["env_steps"],
        )
        reports, self.total_rewards, self.total_steps = unpack(state["in_flight"])
        reports = {i: _migrations.worker_report(report, self._net) for i, report in reports.items()}
        self._reports = _map_tensors(torch.clone, reports)
        envs = [saved and saved["source"].get("envs") for saved in self._saved]
        if self.env_steps and any(env is None for env in envs):
            warnings.warn(RESTART_WARNING, stacklevel=2)


class _WorkingPlayer(RemotePlayer):
    """The part that lives in a worker."""

    def __init__(
        self,
        make_source: Callable[[Any, int], Source[Item]],
        work: Callable[[Any, Item], object],
        net: nn.Module,
        seed: int,
        saved: State | None,
    ) -> None:
        seed_globals(seed)
        super().__init__(make_source(net, seed), net)
        self._work, self._batches = work, iter(self._source)
        if saved is not None:
            self.load_state_dict(saved)

    def report(self, weights: dict[str, np.ndarray]) -> Report[object]:
        self._load_weights(weights)
        before = self._source.env_steps
        result = _map_tensors(_for_sending, self._work(self._nets, next(self._batches)))
        return result, self._source.pop_rewards_steps(), self._source.env_steps - before


class _SentAsArray:
    """It is unpickled as a tensor, and is much quicker to pickle than one."""

    def __init__(self, tensor: Tensor) -> None:
        self._array = tensor.numpy()

    def __reduce__(self) -> tuple[object, ...]:
        return torch.from_numpy, (self._array,)


def _for_sending(tensor: Tensor) -> Tensor | _SentAsArray:
    # Autograd may return transposed, expanded or shared tensors. Clipping and fused optimizers
    # need each gradient to have contiguous memory of its own.
    own = tensor.detach().to_dense().to("cpu", copy=True).contiguous()
    return own if numpy_lacks(own.dtype) else _SentAsArray(own)


def _map_tensors(function: Callable[[Tensor], object], result: object) -> Any:
    def convert(leaf: object) -> object:
        if type(leaf) is list:
            return [_map_tensors(function, item) for item in leaf]
        return function(leaf) if isinstance(leaf, Tensor) else leaf

    return _nest.map_leaves(convert, result)
