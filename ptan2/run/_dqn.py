"""What the DQN family's scripts share beyond `Run`: their settings, encoder and storage."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import torch
from gymnasium import spaces

from ptan2 import _checks, envs, nets
from ptan2._random import separate_globals
from ptan2.actions import ArgmaxActionSelector
from ptan2.agent import DQNAgent, RandomWarmup
from ptan2.collect import ExperienceSourceFirstLast
from ptan2.devices import fast_dtype
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast
from ptan2.replay import ArrayStorage, BatchStream, ExperienceReplayBuffer, FrameStorage
from ptan2.run._config import Presets, Rules, RunConfig, seed_for, whole
from ptan2.run._presets import DQN_PRESETS
from ptan2.run._run import Run
from ptan2.schedules import Schedule

_RANDOM_STEPS = 1000


@dataclass
class DQNConfig(RunConfig):
    gamma: float = 0.99
    """The discount per step."""
    lr: float = 5e-4
    """Adam's learning rate."""
    adam_eps: float = 1e-8
    """Adam's ε."""
    batch_size: int = 64
    """Records in an update."""
    hidden: tuple[int, ...] = (128, 128)
    """The sizes of the fully connected layers."""
    layer_norm: bool = False
    """Normalise each fully connected layer."""
    pixels: Literal["conv", "patches"] = "conv"
    """The encoder for images: the Nature DQN's convolutions, or the much cheaper patches."""
    still: float = 0.03
    """How much the patch encoder sees of what does not move. 0 is motion only."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """What the patch encoder multiplies in. auto is bfloat16 on a GPU that has it."""
    replay_size: int = 100_000
    """Records in the buffer."""
    store: Literal["frames", "compressed", "patches"] = "frames"
    """What replay keeps of Atari screens. patches, for --pixels patches, is quickest on a CPU."""
    warmup: int = 1000
    """Random steps before the first update."""
    warmup_hold: int = 1
    """Steps that each of those random actions is kept for, on average."""
    steps_per_update: float = 2
    """Env steps per update."""
    updates_per_collect: int = 1
    """Updates in a row, between collections."""
    target_period: int = 200
    """Updates between copies to the target net."""

    presets: ClassVar[Presets] = DQN_PRESETS
    # These also cover the fields that the scripts add, so that each need not check its own.
    _RULES: ClassVar[Rules] = {
        _checks.count: "batch_size replay_size updates_per_collect target_period n_steps atoms"
        " warmup_hold eps_steps beta_steps eps_knee_steps",
        _checks.fraction: "gamma eps_start eps_final eps_knee beta tau still keep",
        _checks.positive: "lr adam_eps steps_per_update grad_clip",
        _checks.non_negative: "alpha sigma0 one_step_weight weight_decay",
        whole: "warmup",
    }


Config = TypeVar("Config", bound=DQNConfig)


class DQNRun(Run[Config]):
    """A `Run` on an env with discrete actions, of which it has `action_count`."""

    def __init__(self, config: Config, script: str = "python") -> None:
        super().__init__(config, script)
        if not isinstance(self.action_space, spaces.Discrete):
            kind = "continuous" if isinstance(self.action_space, spaces.Box) else "compound"
            raise InputError(
                f"DQN needs discrete actions, but {config.env} has {kind} ones "
                f"({type(self.action_space).__name__})."
            )
        self.action_count = int(self.action_space.n)

    @property
    def make_envs(self) -> Callable[..., Any]:
        make = super().make_envs
        if self._screens and self.config.store == self.config.pixels == "patches":
            return functools.partial(_packing, make, copy.deepcopy(self._patch_encoder).cpu())
        return make

    def make_encoder(self) -> Any:
        """`nets.encoder_for` these observations, or a `PatchEncoder` with its background set."""
        config = self.config
        pixels = copy.deepcopy(self._patch_encoder) if config.pixels == "patches" else None
        return nets.encoder_for(self.observation_space, config.hidden, config.layer_norm, pixels)

    def make_storage(self) -> ArrayStorage:
        return FrameStorage(self.config.store == "compressed") if self._screens else ArrayStorage()

    def make_batches(
        self, buffer: ExperienceReplayBuffer, beta: float | Schedule = 0.4
    ) -> BatchStream:
        """A `BatchStream` with this run's batch size, warm-up and rhythm."""
        config = self.config
        return BatchStream(
            buffer,
            config.batch_size,
            warmup=config.warmup,
            steps_per_update=config.steps_per_update,
            updates_per_collect=config.updates_per_collect,
            beta=beta,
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
        horizon = 1 / max(1 - self.config.gamma, 1 / self._judge.max_steps)
        bound = float(horizon * sizes.mean() + max(sizes.max(), 1))
        return -bound if v_min is None else v_min, bound if v_max is None else v_max

    @property
    def _screens(self) -> bool:
        return envs.is_atari(self.config.env) and not self.config.ram

    @functools.cached_property
    def _patch_encoder(self) -> nets.PatchEncoder:
        config, space = self.config, self.observation_space
        if space.dtype != np.uint8 or len(space.shape or ()) != 3:
            raise InputError(f"--pixels patches needs uint8 images, which {config.env} lacks.")
        # On a CPU most patches are skipped, which leaves too little arithmetic to gain on.
        pays = self.device.type != "cpu" and fast_dtype(self.device) is torch.bfloat16
        bfloat16 = pays if config.precision == "auto" else config.precision == "bfloat16"
        encoder = nets.PatchEncoder(space.shape or (), still=config.still, bfloat16=bfloat16)
        encoder.fit_background(np.stack([record.state for record in self._random_play()[::4]]))
        return encoder

    def _random_play(self) -> list[ExperienceFirstLast]:
        """A thousand random steps on an env of their own, to see what the env is like."""
        seed = seed_for(self.config, "random play")
        never_asked = DQNAgent(torch.nn.Identity(), ArgmaxActionSelector())
        with separate_globals(seed):
            player = RandomWarmup(never_asked, self.action_space, 2 * _RANDOM_STEPS)
            source = ExperienceSourceFirstLast(
                super().make_envs(count=1), player, 1.0, env_seed=seed
            )
            records = list(islice(source, _RANDOM_STEPS))
        source.pool[0].close()
        return records


def _packing(make_envs: Callable[[], Any], encoder: nets.PatchEncoder) -> envs.MapObservations:
    return envs.MapObservations(make_envs(), encoder.pack)
