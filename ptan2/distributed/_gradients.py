"""Workers that each play, and work out the gradient of what they played, as in A3C."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ptan2 import _checks
from ptan2._random import seed_globals
from ptan2._state import pack, unpack
from ptan2.collect._player import RESTART_WARNING, EpisodeLog
from ptan2.distributed._actor import RemotePlayer, weights_of
from ptan2.distributed._worker import Closing, Worker
from ptan2.errors import WorkerError
from ptan2.optim import set_gradient

MakeSource = Callable[[Any, int], Any]
Loss = Callable[[Any, Any], Tensor]


class GradientSource(EpisodeLog, Closing):
    """Each iteration sets the `grad` of `net`'s parameters from one worker, and yields its loss.

    That worker then gets the newest weights, while the others go on with those that they have.
    So a gradient is `workers - 1` updates old. Workers report in turn, so a seed fixes the run.
    They start with the first iteration, by `spawn`, and end with `close` or with this process.

    Args:
        make_source: Called in each worker with its CPU copy of the net, and a seed of its own.
        loss: From that net and the source's next item to a scalar.
    """

    def __init__(
        self, make_source: MakeSource, net: nn.Module, loss: Loss, workers: int, *, seed: int = 0
    ) -> None:
        super().__init__()
        self.env_steps = 0
        self._make_source, self._net, self._loss = make_source, net, loss
        self._count, self._seed = _checks.count("workers", workers), _checks.count("seed", seed, 0)
        self._workers: list[Worker] = []
        self._saved: list[Any] = [None] * self._count
        self._reports: dict[int, Any] = {}
        self._busy: set[int] = set()
        self._turn = 0

    def __iter__(self) -> Iterator[float]:
        while True:
            if not self._workers:
                self._start()
            weights = weights_of(self._net)
            for i in set(range(self._count)) - self._busy - self._reports.keys():
                self._workers[i].call("report", weights)
                self._busy.add(i)
            self._receive(self._turn)
            gradient, loss, episodes, steps = self._reports.pop(self._turn)
            self._turn = (self._turn + 1) % self._count
            self.env_steps += steps
            self._log_episodes(episodes)
            set_gradient(self._net.parameters(), torch.from_numpy(gradient))
            yield loss

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._workers, self._busy = [], set()

    def _start(self) -> None:
        net = copy.deepcopy(self._net).cpu()
        learner = functools.partial(_Learner, self._make_source, net, self._loss)
        first = self._seed + self.env_steps  # A worker's envs take the seeds after its own.
        makers = (
            functools.partial(learner, first + 10_000 * i, saved)
            for i, saved in enumerate(self._saved)
        )
        self._workers = Worker.start_all("ptan2-gradients", makers)
        self._saved = [None] * self._count

    def _receive(self, i: int) -> None:
        if i in self._busy:
            self._reports[i] = self._workers[i].answer()
            self._busy.remove(i)

    def state_dict(self) -> dict[str, Any]:
        """It waits for the gradients that are under way. A dead worker's open episodes are lost."""
        states = list(self._saved)
        for i, worker in enumerate(self._workers):
            with contextlib.suppress(WorkerError):
                self._receive(i)
                worker.call("state_dict")
                states[i] = worker.answer()
        return {
            "workers": states,
            "turn": self._turn,
            "env_steps": self.env_steps,
            "in_flight": pack((self._reports, self.total_rewards, self.total_steps)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        _checks.same("a worker count of", len(state["workers"]), self._count)
        self.close()
        self._saved, self._turn, self.env_steps = (
            state["workers"],
            state["turn"],
            state["env_steps"],
        )
        self._reports, self.total_rewards, self.total_steps = unpack(state["in_flight"])
        if self.env_steps and not all(saved and saved["source"]["envs"] for saved in self._saved):
            warnings.warn(RESTART_WARNING, stacklevel=2)


class _Learner(RemotePlayer):
    def __init__(
        self, make_source: MakeSource, net: nn.Module, loss: Loss, seed: int, saved: Any
    ) -> None:
        seed_globals(seed)
        super().__init__(make_source(net, seed), net)
        self._loss, self._items = loss, iter(self._source)
        if saved is not None:
            self.load_state_dict(saved)

    def report(self, weights: dict[str, Any]) -> tuple[Any, ...]:
        self._load_weights(weights)
        net, before = self._nets, self._source.env_steps
        loss = self._loss(net, next(self._items))
        net.zero_grad()
        loss.backward()
        pieces = [torch.zeros_like(p) if p.grad is None else p.grad for p in net.parameters()]
        gradient = torch.cat([piece.flatten() for piece in pieces]).numpy()
        episodes, steps = self._source.pop_rewards_steps(), self._source.env_steps - before
        return gradient, loss.item(), episodes, steps
