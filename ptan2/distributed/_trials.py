"""Scoring many sets of weights for one net, here or in worker processes."""

import copy
import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.utils import vector_to_parameters

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks, _sizes
from ptan2.agent import GreedyAgent
from ptan2.collect import EpisodeLog, Player
from ptan2.collect._steppers import Envs
from ptan2.distributed._copies import pickled
from ptan2.distributed._patience import PATIENCE, checked_patience
from ptan2.distributed._worker import Closing, Worker
from ptan2.errors import InputError

Decode = Callable[[Any], Tensor]


class Trials(EpisodeLog, Closing):
    """Plays one greedy episode for each candidate, with a CPU copy of `net`.

    All the candidates of one call start from the same env seed, so that luck does not rank
    them. The scores do not depend on the number of workers. It counts steps and reports
    episodes as a source does.

    Args:
        make_env: Returns one env, or a list or vector env of one.
        workers: Processes to share the candidates among. With 0, they are played in this one.
        max_steps: Cut an episode here, and count the score that it has.
        patience: Seconds that a worker may take over one episode. After that it counts as hung,
            which is a `WorkerError`. It gets at least 60 to start. With None there is no limit.

    Attributes:
        failed: The latest call of `scores` raised, and so changed nothing. A `Run` then saves.
    """

    def __init__(
        self,
        make_env: Callable[[], Envs],
        net: nn.Module,
        workers: int = 0,
        *,
        max_steps: int = 1000,
        env_seed: int = 0,
        patience: float | None = PATIENCE,
    ) -> None:
        super().__init__()
        self.env_steps = 0
        self.failed = False
        self._seed = _checks.count("env_seed", env_seed, 0)
        self._count = _sizes.limited("workers", workers, _sizes.PROCESSES, 0)
        self._patience = checked_patience(patience)
        self._make_env, self._net = make_env, net
        self._max_steps = _checks.count("max_steps", max_steps)
        self._scorer: _Scorer | None = None
        self._workers: list[Worker] = []

    def scores(
        self, candidates: Sequence[object] | Tensor, decode: Decode = torch.as_tensor
    ) -> Tensor:
        """A score for each candidate. `decode` turns one into a vector of all the net's weights.

        It runs where the episode is played, so a candidate can be as small as a seed.
        """
        self.failed = True
        if self._count:
            episodes = self._share(list(candidates), decode)
        else:
            self._scorer = self._scorer or self._scorer_maker()()
            episodes = self._scorer.play(list(candidates), decode, self._seed)
        self.failed = False
        self._seed += 1
        self.env_steps += sum(steps for _, steps in episodes)
        self.log_episodes(episodes)
        return torch.tensor([score for score, _ in episodes])

    def _scorer_maker(self) -> Callable[[], "_Scorer"]:
        """The net is copied only now, so that the copy has any statistics that a run has loaded."""
        net = copy.deepcopy(self._net).cpu()
        return functools.partial(_Scorer, self._make_env, net, self._max_steps)

    def _share(self, candidates: list[object], decode: Decode) -> list[tuple[float, int]]:
        count = self._count
        if not self._workers:
            makers = [self._scorer_maker()] * count
            self._workers = Worker.start_all("ptan2-trials", makers, self._patience)
        # A row of a tensor would be pickled with all the other rows.
        candidates = [c.to("cpu", copy=True) if isinstance(c, Tensor) else c for c in candidates]
        try:
            # Each episode has an answer of its own, so that the patience is for one episode.
            for i, worker in enumerate(self._workers):
                share = candidates[i::count]
                worker.call("take_share", pickled((share, decode, self._seed)))
                for place in range(len(share)):
                    worker.call("play_from_share", place)
            for worker in self._workers:
                worker.answer()
            return [self._workers[i % count].answer() for i in range(len(candidates))]
        except BaseException:
            self.close()  # The answers that they still owe would be taken for the next call's.
            raise

    def close(self) -> None:
        for part in (*self._workers, *(self._scorer.pool if self._scorer else ())):
            part.close()
        self._workers, self._scorer = [], None

    def state_dict(self) -> State:
        finished = pack((self.total_rewards, self.total_steps))
        return {"seed": self._seed, "env_steps": self.env_steps, "finished": finished}

    def load_state_dict(self, state: State) -> None:
        self._seed, self.env_steps = state["seed"], state["env_steps"]
        self.total_rewards, self.total_steps = unpack(state["finished"])


class _Scorer(Player):
    def __init__(self, make_env: Callable[[], Envs], net: nn.Module, max_steps: int) -> None:
        self._net, self._max_steps = net.eval(), max_steps
        self._size = sum(parameter.numel() for parameter in net.parameters())
        super().__init__(make_env(), agent := GreedyAgent(net))
        if len(self.agent_states) != 1:
            raise InputError(f"A trial is played on one env, not on {len(self.agent_states)}.")
        agent.continuous = isinstance(getattr(self.pool[0], "action_space", None), spaces.Box)

    def play(self, candidates: list[object], decode: Decode, seed: int) -> list[tuple[float, int]]:
        for candidate in candidates:
            weights = decode(candidate).detach().cpu()
            if weights.shape != (self._size,):
                raise InputError(f"The net has {self._size} weights, not {list(weights.shape)}.")
            # The parameters become views of this vector, and so would take on its dtype.
            dtype = next(self._net.parameters()).dtype
            vector_to_parameters(weights.to(dtype), self._net.parameters())
            self._play_one(seed)
        return [(float(score), steps) for score, steps in self.pop_rewards_steps()]

    def take_share(self, arguments: bytes) -> None:
        self._share = pickle.loads(arguments)

    def play_from_share(self, place: int) -> tuple[float, int]:
        candidates, decode, seed = self._share
        return self.play([candidates[place]], decode, seed)[0]

    def _play_one(self, seed: int) -> None:
        self.env_seed = seed
        self.reset()
        finished = len(self.total_rewards)
        for _ in range(self._max_steps):
            self.step_envs()
            if len(self.total_rewards) > finished:
                return
        self.finish_game(0)
