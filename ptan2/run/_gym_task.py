"""`GymTask`: the parts of an agent that follow from what its env is like."""

import copy
import functools
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from gymnasium import spaces
from torch import nn

from ptan2 import exploration, masks, nets, offline, replay
from ptan2._data._random import separate_globals
from ptan2._util._gym_types import Observation, Space
from ptan2.errors import InputError
from ptan2.nets._encoders import ImageEncoder
from ptan2.nets._inputs import Chain
from ptan2.nets._own import own_inputs
from ptan2.offline._load import is_table
from ptan2.records import Batch, ExperienceFirstLast, Rollout
from ptan2.run import _sampling
from ptan2.run._config import DatasetConfig, seed_for
from ptan2.run._env_task import Config, EnvTask, Packer
from ptan2.run._envs import closing_all
from ptan2.run._options import (
    BonusOptions,
    DemoOptions,
    InputOptions,
    PixelOptions,
    UnitOptions,
    columns_of,
)
from ptan2.run._origin import UNKNOWN_END
from ptan2.run._patches import BLOCK_CHANNELS, new_patch_encoder

Net = TypeVar("Net", bound=nn.Module)


class GymTask(EnvTask[Config]):
    """The task of a run on a Gymnasium env, with the encoder, storage and data that suit it.

    For an env that no id can make, override `make_env`. For another score, override `score`.
    """

    _dataset: offline.Dataset | None = None

    @functools.cached_property
    def _patch_encoders(self) -> dict[int, nets.PatchEncoder]:
        return {}

    def encoder(
        self,
        hidden: Sequence[int],
        *,
        with_actions: bool = False,
        noisy: bool = False,
        sigma0: float = 0.5,
        normalize: bool | None = None,
        text: bool = False,
        images: Callable[..., ImageEncoder] = nets.ConvEncoder,
    ) -> Chain:
        """`nets.encoder_for` this env's observations, as the config's options have it.

        Args:
            hidden: The sizes of its dense layers.
            with_actions: It takes pairs (observations, actions), as a critic's does.
            normalize: Standardise its inputs. By default that follows the config's `InputOptions`.
        """
        if normalize is None:
            normalize = isinstance(self.config, InputOptions) and self.config.normalize_states
            normalize = normalize and self._conventions.standardizes
        space = self.observation_space
        space = masks.inner_space(space) if self.config.masks else space
        first: nn.Module | None = None
        if name := self._custom.encoder:
            first = own_inputs(name, space, normalize, self.action_space if with_actions else None)
        elif not with_actions:
            first = self.patch_encoder()
        return nets.encoder_for(
            spaces.Tuple([space, self.action_space]) if with_actions else space,
            hidden,
            layer_norm=getattr(self.config, "layer_norm", False),
            pixels=first,
            tanh=getattr(self.config, "tanh", False),
            noisy=noisy,
            sigma0=sigma0,
            normalize=normalize,
            text=text,
            images=images,
            pictures=self._conventions.standardizes,
        )

    def for_each_team(self, make_net: Callable[[], Net]) -> Net | nets.ByTeam:
        """The net that the function makes. For a game with several teams, one for each of them.

        During each call, the spaces and the encoder are that team's.
        """
        return make_net()

    def patch_encoder(self, block_channels: int = BLOCK_CHANNELS) -> nets.PatchEncoder | None:
        """With --pixels patches a new encoder that knows the env's background, and else None."""
        if not isinstance(self.config, PixelOptions) or self.config.pixels != "patches":
            return None
        if self._custom.encoder:
            return None
        if block_channels not in self._patch_encoders:  # The background takes 1,000 steps to find.
            self._patch_encoders[block_channels] = new_patch_encoder(
                self.config, self.observation_space, self.sample_states, block_channels, self.device
            )
        return copy.deepcopy(self._patch_encoders[block_channels])

    @property
    def made_patch_encoder(self) -> bool:
        return bool(self._patch_encoders)

    def _packer(self) -> Packer | None:
        """What turns Atari screens into patches, if the net takes those and replay keeps them."""
        if not self._screens or getattr(self.config, "store", None) != "patches":
            return None
        # Encoders of any size pack alike, so the one that the net has will do.
        encoder = self.patch_encoder(next(iter(self._patch_encoders), BLOCK_CHANNELS))
        return None if encoder is None else encoder.cpu().pack

    def storage(self) -> replay.ArrayStorage:
        """For a replay buffer: arrays, or for Atari screens what --store says."""
        if not self._screens:
            return replay.ArrayStorage()
        return replay.storage_for(self.config.env, store=getattr(self.config, "store", "frames"))

    def curiosity(self, make_encoder: Callable[[], Chain]) -> exploration.Curiosity | None:
        """The bonus of the config's `BonusOptions`, for a source's `shaper`, or None for none."""
        config = self.config
        if not isinstance(config, BonusOptions):
            raise InputError("A bonus needs a config with BonusOptions among its bases.")
        return exploration.curiosity_for(
            config.bonus,
            self.observation_space,
            self.action_space,
            make_encoder,
            self.sample_states,
            scale=config.bonus_scale,
            learn_from=config.learn_from,
            bins=config.bins,
            bits=config.bits,
            lr=config.bonus_lr,
            every=config.bonus_every,
            stacked_frames=self._atari,
            masked=config.masks,
            relative=self.scales_rewards,
            device=self.device,
            seed=seed_for(config, "bonus"),
        )

    def support(self, v_min: float | None, v_max: float | None) -> tuple[float, float]:
        """The ends of a `nets.Categorical`'s support. One that is None is left open.

        The run then moves it, to cover the returns of the batches that it has seen.
        """
        reach = math.inf if self._conventions.standardizes else UNKNOWN_END
        return -reach if v_min is None else v_min, reach if v_max is None else v_max

    @property
    def scales_rewards(self) -> bool:
        """Whether the config's `UnitOptions` ask for that. Clipped rewards have no units."""
        config = self.config
        wanted = isinstance(config, UnitOptions) and config.normalize_rewards
        return wanted and not config.clip_reward and self._conventions.standardizes

    def sample_states(self) -> list[Observation]:
        """About 250 observations, from random play or from the run's dataset."""
        return [record.state for record in self._sample()[::4]]

    def sample_batch(self, gamma: float = 1.0) -> Batch:
        """About 1,000 steps of the same kind, for statistics that are taken once."""
        batch = Batch.from_records(self._sample(), self.device)
        batch.discounts *= gamma
        return batch

    def sample_episodes(self, net: nn.Module, gamma: float, seed: int) -> Rollout:
        """Episodes that `net` plays greedily on an env of their own, until they have 1,000 steps.

        Their rewards and endings are those of training, so a Q-net should predict their returns.
        One that lasts 2,000 steps is cut there. They leave the run as it was.
        """
        player = self.policy(net).agent_for(self.action_space)
        with separate_globals(seed), self._env_apart() as env:
            return _sampling.episodes(env, player, gamma, seed)

    def load_dataset(self, needs_rewards: bool = True) -> offline.Dataset:
        """The --dataset, checked against the env, which then only evaluates.

        Call it first, since `encoder` and `sample_states` look at the data from then on. --play
        learns nothing, so it reads no file and gets one random step in the data's place.
        """
        config, both = self.config, (self.observation_space, self.action_space)
        if config.play:
            with closing_all(self._maker(1, num_threads=1)) as env:
                dataset = offline.Dataset(_sampling.one_step(env, config, self.action_space), *both)
        else:
            dataset = self._read_dataset(needs_rewards)
            print(dataset, file=sys.stderr, flush=True)
            if isinstance(config, DatasetConfig) and config.pass_mark is None:
                self.pass_mark, self.stops_early = dataset.mean_return, False
        self._dataset, self.eval_from = dataset, None
        return dataset

    def buffer_of(
        self,
        dataset: offline.Dataset,
        gamma: float,
        steps_count: int = 1,
        *,
        alpha: float | None = None,
        one_step: bool = False,
        next_action: bool = False,
    ) -> replay.ExperienceReplayBuffer:
        """`dataset.buffer`, with rewards and screens kept as the flags say."""
        return dataset.buffer(
            gamma,
            steps_count,
            storage=self.storage(),
            alpha=alpha,
            one_step=one_step,
            next_action=next_action,
            clip_reward=self.config.clip_reward,
            observe=self._packer(),
        )

    def demonstrations(
        self, gamma: float, steps_count: int = 1, *, one_step: bool = False
    ) -> offline.Demonstrations | None:
        """The --demos of the config's `DemoOptions`, or None if there are none to learn from."""
        config = self.config
        if not isinstance(config, DemoOptions) or config.demos is None or config.play:
            return None
        logs = self._read_logs("demos", needs_rewards=True)
        print(logs, file=sys.stderr, flush=True)
        buffer = self.buffer_of(logs, gamma, steps_count, one_step=one_step)
        return offline.Demonstrations(
            buffer, config.demo_updates, config.imitation_steps, self.device
        )

    def _read_logs(self, setting: str, needs_rewards: bool) -> offline.Dataset:
        path = offline.locate(getattr(self.config, setting))
        setattr(self.config, setting, str(path))  # To resume from any folder.
        logs = offline.load(
            path,
            self.observation_space,
            self._logged_actions(path),
            max_episode_steps=None if self._conventions.uncut_dataset else self._time_limit,
            columns=columns_of(self.config),
        )
        if needs_rewards and is_table(path) and not any(one.rewards.any() for one in logs):
            raise InputError(
                f"{path} has no rewards. Name their column, as in --columns reward=profit. "
                "Only --agent bc needs none."
            )
        return logs.numbered_as(self.action_space)

    def _logged_actions(self, path: Path) -> Space:
        """A table has the env's own numbers for them. Recorded arrays count from 0."""
        return self._facts.own_actions if is_table(path) else self.action_space

    def _read_dataset(self, needs_rewards: bool) -> offline.Dataset:
        config: Any = self.config  # Any script may declare `dataset`.
        both = self.observation_space, self.action_space
        if config.dataset is not None:
            return self._read_logs("dataset", needs_rewards)
        with closing_all(self._maker(_sampling.TEACHER_ENVS, num_threads=1)) as many:
            teacher = offline.teacher_for(config.env, self.action_space, config.seed)
            episodes = offline.play(many, teacher, config.data_steps, config.seed)
            return offline.Dataset(episodes, *both, "The teacher's play")

    def _sample(self) -> list[ExperienceFirstLast]:
        if self._dataset is not None:
            return _sampling.steps_of(self._dataset, self.config.clip_reward)
        seed = seed_for(self.config, "random play")
        with separate_globals(seed), self._env_apart() as env:
            return _sampling.random_steps(env, self.config, self.action_space, seed)
