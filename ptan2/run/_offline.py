"""What scripts that learn from a dataset share. Their env serves evaluation only."""

import contextlib
import copy
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, ClassVar, TypeVar

from ptan2 import _checks, envs, offline
from ptan2.errors import InputError
from ptan2.offline._load import locate
from ptan2.records import ExperienceFirstLast
from ptan2.run._config import Presets
from ptan2.run._offline_presets import OFFLINE_PRESETS
from ptan2.run._ranges import Count, Fraction, NonNegative, Positive, Range
from ptan2.run._replay import ReplayConfig, ReplayRun
from ptan2.schedules import Schedule

_TEACHER_ENVS = 4
_SAMPLE_SIZE = 1000


@dataclass(kw_only=True)
class OfflineConfig(ReplayConfig):
    steps: Count = 10_000
    """The budget in updates."""
    eval_every: Count = 1000
    """Updates between evaluations."""
    pass_mark: float | None = None
    """Stop at this mean score. By default the mark is the data's mean, and does not stop a run."""
    lr: Positive = 1e-3
    """Adam's learning rate."""
    batch_size: Count = 128
    """Records in an update."""
    dataset: str | None = None
    """A Minari id or folder, or an HDF5 or NPZ file. By default, offline.teacher_for plays."""
    data_steps: Count = 20_000
    """Steps that it plays, when there is no --dataset."""

    presets: ClassVar[Presets] = OFFLINE_PRESETS
    unused: ClassVar[str] = (
        "n_envs episodic_life eval_from replay_size warmup warmup_hold steps_per_update"
        " updates_per_collect"
    )
    adjustable: ClassVar[str] = "dataset"  # It may have moved. A checkpoint knows its content.


@dataclass(kw_only=True)
class CQLConfig(OfflineConfig):
    cql_weight: NonNegative = 1.0
    """The weight of the conservative penalty. 0 is the same method without CQL."""
    cql_budget: float | None = None
    """Tune the weight, as a Lagrange multiplier, to hold the mean penalty at this."""
    cql_temperature: Positive = 1.0
    """The softness of the penalty's maximum over actions."""
    n_steps: Count = 1
    """Steps of real reward before the bootstrap."""
    tau: Annotated[Fraction, Range(_checks.positive)] = 0.02
    """The share of each net that is blended into its target at each update."""


Config = TypeVar("Config", bound=ReplayConfig)


class OfflineRun(ReplayRun[Config]):
    """A `ReplayRun` whose records come from `config.dataset`, and whose steps are updates.

        batches = run.load_batches()
        run.train(engine, batches, batches, net, optimizer=optimizer)

    The config is an `OfflineConfig`, or any other `ReplayConfig` with a `dataset`, which keeps
    its usual pass mark.
    """

    @functools.cached_property
    def dataset(self) -> offline.Dataset:
        """The data, checked against the env's spaces."""
        config: Any = self.config
        spaces = self.observation_space, self.action_space
        if config.dataset is not None:
            config.dataset = str(locate(config.dataset))  # To resume from any other folder.
            data = offline.load(config.dataset, *spaces)
        else:
            data = offline.Dataset(self._teacher_play(), *spaces, "The teacher's play")
        print(data, file=sys.stderr, flush=True)
        if isinstance(config, OfflineConfig) and config.pass_mark is None:
            self.pass_mark, self.stops_early = data.mean_return, False
        return data

    def load_batches(
        self,
        steps_count: int = 1,
        *,
        one_step: bool = False,
        alpha: float | None = None,
        beta: float | Schedule = 0.4,
    ) -> offline.Batches:
        """The dataset in this run's storage. With `alpha`, `batches.buffer` is prioritized."""
        config, buffer = self.config, None
        if not config.play:
            packs = self._screens and config.store == config.pixels == "patches"
            buffer = self.dataset.buffer(
                config.gamma,
                steps_count,
                storage=self.make_storage(),
                alpha=alpha,
                one_step=one_step,
                clip_reward=config.clip_reward,
                observe=self._patch_encoder.pack if packs else None,
            )
        return offline.Batches(buffer, config.batch_size, beta=beta, device=self.device)

    @property
    def make_envs(self) -> Callable[..., Any]:
        raise InputError("An offline run has no training envs. Use load_batches().")

    @property
    def _eval_from(self) -> None:
        """There are no training episodes to wait for."""

    def _random_play(self) -> list[ExperienceFirstLast]:
        """What the env is like is seen from the data too. --play overwrites what is made of it."""
        if self.config.play:
            return super()._random_play()
        records = self.dataset.records(1.0, clip_reward=self.config.clip_reward)
        every = max(self.dataset.steps // _SAMPLE_SIZE, 1)
        # Copies, since a view would keep its whole episode in memory.
        return [copy.deepcopy(record) for record in islice(records, 0, None, every)]

    def _teacher_play(self) -> list[offline.Episode]:
        config: Any = self.config
        many = envs.make_many(count=_TEACHER_ENVS, num_threads=1, **self._env_options())
        with contextlib.ExitStack() as stack:
            for env in many if isinstance(many, list) else [many]:
                stack.callback(env.close)
            teacher = offline.teacher_for(config.env, self.action_space, config.seed)
            return list(offline.play(many, teacher, config.data_steps, config.seed))
