"""What off-policy scripts share: the settings of replay, its storage and its batches."""

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from ptan2 import envs, nets
from ptan2.replay import ArrayStorage, BatchStream, ExperienceReplayBuffer, FrameStorage
from ptan2.run._config import Presets
from ptan2.run._nets import NetConfig, NetRun
from ptan2.run._presets import CONTROL_PRESETS
from ptan2.run._ranges import Count, Positive, Whole
from ptan2.schedules import Schedule


@dataclass(kw_only=True)
class ReplayConfig(NetConfig):
    batch_size: Count = 64
    """Records in an update."""
    replay_size: Count = 100_000
    """Records in the buffer."""
    store: Literal["frames", "compressed", "patches"] = "frames"
    """What replay keeps of Atari screens. patches, for --pixels patches, is quickest on a CPU."""
    warmup: Whole = 1000
    """Random steps before the first update."""
    warmup_hold: Count = 1
    """Steps that each of those random actions is kept for, on average."""
    steps_per_update: Positive = 2
    """Env steps per update."""
    updates_per_collect: Count = 1
    """Updates in a row, between collections."""

    presets: ClassVar[Presets] = CONTROL_PRESETS


Config = TypeVar("Config", bound=ReplayConfig)


class ReplayRun(NetRun[Config]):
    """A `NetRun` that learns from a replay buffer."""

    @property
    def make_envs(self) -> Callable[..., Any]:
        make = super().make_envs
        if self._screens and self.config.store == self.config.pixels == "patches":
            return functools.partial(_packing, make, copy.deepcopy(self._patch_encoder).cpu())
        return make

    def make_storage(self) -> ArrayStorage:
        return FrameStorage(self.config.store == "compressed") if self._screens else ArrayStorage()

    def make_batches(
        self, buffer: ExperienceReplayBuffer, beta: float | Schedule = 0.4, length: int = 1
    ) -> BatchStream:
        """A `BatchStream` with this run's batch size, warm-up and rhythm.

        Those are in steps. A record counts as `length` of them, if it is a sequence.
        """
        config = self.config
        return BatchStream(
            buffer,
            math.ceil(config.batch_size / length),
            warmup=config.warmup // length,
            steps_per_update=config.steps_per_update / length,
            updates_per_collect=config.updates_per_collect,
            beta=(lambda records: beta(records * length)) if callable(beta) else beta,
            device=self.device,
        )

    def support(self, v_min: float | None, v_max: float | None) -> tuple[float, float]:
        """The ends of a categorical support. One that is None is guessed from random play.

        The guess is what the mean |reward| sums to over γ's horizon, plus the largest reward
        or at least 1. It is symmetric, since good play may earn what random play never does.
        """
        if v_min is not None and v_max is not None:
            return v_min, v_max
        sizes = np.abs([record.reward for record in self._random_play()])
        horizon = 1 / max(1 - self.config.gamma, 1 / self._max_steps)
        bound = float(horizon * sizes.mean() + max(sizes.max(), 1))
        return -bound if v_min is None else v_min, bound if v_max is None else v_max

    @property
    def _screens(self) -> bool:
        return self._atari and not self.config.ram


def _packing(make_envs: Callable[[], Any], encoder: nets.PatchEncoder) -> envs.MapObservations:
    return envs.MapObservations(make_envs(), encoder.pack)
