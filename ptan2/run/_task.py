"""A run's Gymnasium env: making it, evaluating on it, and finding out what it is like."""

import contextlib
import copy
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from ptan2 import envs, nets, offline
from ptan2._data._random import separate_globals
from ptan2._runs._folder import ADDED_SETTINGS
from ptan2.agent import BaseAgent, RandomAgent
from ptan2.collect import EpisodeSource, ExperienceSourceFirstLast
from ptan2.devices import fast_dtype
from ptan2.envs._wrapped import numbered_from, own_action_space, warn_of_statistics
from ptan2.errors import InputError
from ptan2.evaluate import limits_for, measure
from ptan2.records import ExperienceFirstLast, Rollout
from ptan2.run._built_in import built_in
from ptan2.run._config import seed_for
from ptan2.run._fine_tuning import start_background

BLOCK_CHANNELS = 64
_SAMPLE_SIZE = 1000
_TEACHER_ENVS = 4
_TIME_LIMIT = "_max_episode_steps"
_CHANGING_THE_ENV = ("env_kwargs", "wrapper", "masks", "protocol")


def env_changes(config: Any) -> dict[str, Any]:
    """The env's settings that are in use. A policy file without any is one that 0.1.0 reads."""
    settings = {name: built_in(config, name) for name in _CHANGING_THE_ENV}
    settings["wrapper"] = list(settings["wrapper"])
    return {name: value for name, value in settings.items() if value != ADDED_SETTINGS[name]}


def env_arguments(config: Any, make_env: Callable[..., Any] | None) -> dict[str, Any]:
    """Those of `envs.make` for the run's env, with whole games and real rewards."""
    options = {"env_id": config.env, "ram": config.ram, "size": config.frame_size}
    return options | env_changes(config) | ({} if make_env is None else {"make_env": make_env})


def name_for(make_env: Callable[..., Any]) -> str:
    """What stands for the id of a function's env. No preset has such a name."""
    function = make_env.func if isinstance(make_env, functools.partial) else make_env
    return f"{getattr(function, '__name__', type(function).__name__)}()"


class GymTask:
    """The env that `config.env` names, or the one that a function makes.

    `make_env` is a user's function, which `envs.make` calls and wraps. `make_own` is the method of
    a `Run`'s subclass, whose envs are taken as they are.

    With `old_inputs`, the run or its first weights come from release 0.1.0, and its net must go on
    seeing the env as it did then.

    Attributes:
        action_space: As training has it, with discrete actions numbered from 0.
        own_space: The env's own action space.
        policy_space: That again, for a `Policy` to move the net's actions into. It is None if
            training gave them to the env as they were.
        info_log: What the training envs have said at the ends of their episodes.
        figures: The same from the latest evaluation.
    """

    def __init__(
        self,
        config: Any,
        device: torch.device,
        make_own: Callable[[], Any] | None,
        old_inputs: bool = False,
        make_env: Callable[..., Any] | None = None,
    ) -> None:
        self._config, self.device, self._make_own = config, device, make_own
        self._old_inputs, self._make_env = old_inputs, make_env
        self.by_id = make_own is None
        self._atari = self.by_id and make_env is None and envs.is_atari(config.env)
        self.screens = self._atari and not config.ram
        self._info_keys: Sequence[str] = built_in(config, "info_keys")
        self.info_log = envs.InfoLog(self._info_keys)
        self.figures: dict[str, float] = {}
        self._refuse_idle_settings()
        self._evaluation_envs: Any = None
        self._patch_encoders: dict[int, nets.PatchEncoder] = {}
        self.get_dataset: Callable[[], offline.Dataset] | None = None
        make = make_own or functools.partial(envs.make, **self.evaluation_options)
        # Making an env may draw from the global generators, which were just seeded for training.
        with separate_globals(0), contextlib.closing(make()) as env:
            warn_of_statistics(env)
            if built_in(config, "masks"):
                env.reset(seed=0)  # An env with no mask is refused before there is a folder.
            if make_env is not None:
                _refuse_one_shared_env(env, make)
            self.own_space = own_action_space(env) if self.by_id else env.action_space
            self.observation_space = env.observation_space
            self.action_space = (env if self.by_id else self._for_training(env)).action_space
            spec = None if self._atari else env.spec
            self._time_limit = None if spec is None else spec.max_episode_steps
            # A TimeLimit around an env that has no id has no spec to show its limit in.
            if spec is None and make_env is not None and env.has_wrapper_attr(_TIME_LIMIT):
                self._time_limit = env.get_wrapper_attr(_TIME_LIMIT)
        trained_as_they_are = np.any(getattr(self.action_space, "start", 0))
        self.policy_space = None if trained_as_they_are else self.own_space
        if old_inputs:
            self.observation_space = nets.with_old_inputs(self.observation_space)
            self.action_space = nets.with_old_inputs(self.action_space)  # A critic is fed these.
        self.threshold = None if spec is None else spec.reward_threshold
        limits = limits_for(self._atari, self._time_limit, built_in(config, "protocol"))
        self._most_envs, self._max_steps, self._patience = limits

    def _refuse_idle_settings(self) -> None:
        if not self.by_id and (changes := env_changes(self._config)):
            flag = next(iter(changes)).replace("_", "-")
            raise InputError(f"This script makes its own env, so it has no use for --{flag}.")
        if self.screens and self._info_keys and not built_in(self._config, "wrapper"):
            raise InputError(
                "--info-keys reads the info of a game's last step, which ALE's vector env does not "
                "give. It works with --ram or a --wrapper."
            )

    @property
    def evaluation_options(self) -> dict[str, Any]:
        return env_arguments(self._config, self._make_env)

    @property
    def policy_options(self) -> dict[str, Any] | None:
        """Those again, or None if a file cannot say how to make the env."""
        return self.evaluation_options if self.by_id and self._make_env is None else None

    @property
    def training_options(self) -> dict[str, Any]:
        config = self._config
        options = {
            name: value for name, value in self.evaluation_options.items() if name != "env_id"
        }
        return options | {
            "clip_reward": config.clip_reward,
            "episodic_life": config.episodic_life,
            "num_threads": config.threads,
            "info_log": self.info_log,
        }

    @property
    def make_training_envs(self) -> Callable[..., Any]:
        return functools.partial(self._many, count=self._config.n_envs, **self.training_options)

    def play(self, agent: BaseAgent, seed: int) -> Sequence[float]:
        episodes = self._config.eval_episodes
        if self._evaluation_envs is None:
            # Evaluation takes every core, unless whoever started the run has rationed them.
            rationed = os.environ.get("OMP_NUM_THREADS", "")
            threads = int(rationed) if rationed.isdecimal() else 0
            count = min(self._most_envs, episodes)
            self._evaluation_envs = self._many(count=count, num_threads=threads)
        limit = self._config.eval_max_steps or self._max_steps
        played = measure(
            self._evaluation_envs, agent, episodes, seed, limit, self._patience, self._info_keys
        )
        figures = {"is_success": played.success_rate, **played.info_means}
        self.figures = {name: value for name, value in figures.items() if value is not None}
        return played.scores

    def pop_training_figures(self) -> dict[str, float]:
        """Ask once the source has reported an episode."""
        if self._info_keys and not self.info_log.episodes:
            warnings.warn(
                "--info-keys is only evaluated here. The training envs are in other processes, or "
                "were not made by the run, so their info is not logged.",
                stacklevel=1,
            )
        return self.info_log.pop_means()

    def close(self) -> None:
        many, self._evaluation_envs = self._evaluation_envs, None
        if many is not None:
            _close(many)

    def patch_encoder(self, block_channels: int) -> nets.PatchEncoder:
        """A copy of one that is made once, since finding the background takes a thousand steps."""
        if block_channels not in self._patch_encoders:
            self._patch_encoders[block_channels] = self._new_patch_encoder(block_channels)
        return copy.deepcopy(self._patch_encoders[block_channels])

    @property
    def made_patch_encoder(self) -> bool:
        return bool(self._patch_encoders)

    def _new_patch_encoder(self, block_channels: int) -> nets.PatchEncoder:
        config = self._config
        space: Any = self.observation_space
        if space.dtype != np.uint8 or len(space.shape or ()) != 3:
            raise InputError(f"--pixels patches needs uint8 images, which {config.env} lacks.")
        if not self._old_inputs and (space.low.min(), space.high.max()) != (0, 255):
            raise InputError(f"--pixels patches needs pixels from 0 to 255, not {space}.")
        # On a CPU most patches are skipped, which leaves too little arithmetic to gain on.
        pays = self.device.type != "cpu" and fast_dtype(self.device) is torch.bfloat16
        bfloat16 = pays if config.precision == "auto" else config.precision == "bfloat16"
        encoder = nets.PatchEncoder(
            space.shape or (), channels=(32, block_channels), still=config.still, bfloat16=bfloat16
        )
        encoder.fit_background(np.stack(self.sample_states()))
        if (start := built_in(config, "init_from")) and not config.play:
            background = start_background(Path(start), config.env, config.resume)
            if background is not None and background.shape == encoder.background.shape:
                encoder.background.copy_(background)
        return encoder

    def packer(self) -> Callable[[np.ndarray], list[bytes]] | None:
        """What turns Atari screens into patches, if the net takes those and replay keeps them."""
        wanted = all(getattr(self._config, name, None) == "patches" for name in ("store", "pixels"))
        if not (self.screens and wanted):
            return None
        # Encoders of any size pack alike, so the one that the net has will do.
        return self.patch_encoder(next(iter(self._patch_encoders), BLOCK_CHANNELS)).cpu().pack

    def sample_states(self) -> list[Any]:
        return [record.state for record in self._sample()[::4]]

    def sample_episodes(self, agent: BaseAgent, gamma: float, seed: int) -> Rollout:
        episodes: list[Rollout] = []
        with separate_globals(seed):
            many = self.make_training_envs(count=1, info_log=None)
            try:
                source = EpisodeSource(many, agent, gamma, 1, env_seed=seed)
                while source.env_steps < _SAMPLE_SIZE:
                    episodes += next(iter(source))
            finally:
                _close(many)
        return Rollout.join(episodes)

    def guess_largest_return(self) -> float:
        """What the mean |reward| sums to over γ's horizon, plus the largest reward or at least 1.

        It serves for both signs, since good play may earn what random play never does.
        """
        sizes = np.abs([record.reward for record in self._sample()])
        horizon = 1 / max(1 - self._config.gamma, 1 / self._max_steps)
        return float(horizon * sizes.mean() + max(sizes.max(), 1))

    def read_dataset(self) -> offline.Dataset:
        config, spaces = self._config, (self.observation_space, self.action_space)
        if config.dataset is not None:
            config.dataset = str(offline.locate(config.dataset))  # To resume from any folder.
            # Release 0.1.0 made no cuts, and its checkpoint knows the data by the uncut episodes.
            begun_uncut = self._old_inputs and not built_in(config, "init_from")
            limit = None if begun_uncut else self._time_limit
            return offline.load(config.dataset, *spaces, max_episode_steps=limit)
        with self._envs(_TEACHER_ENVS) as many:
            teacher = offline.teacher_for(config.env, self.action_space, config.seed)
            episodes = offline.play(many, teacher, config.data_steps, config.seed)
            return offline.Dataset(episodes, *spaces, "The teacher's play")

    def one_random_step(self) -> offline.Dataset:
        with self._envs(1) as many:
            step = offline.play(many, self._random_agent(), 1, max_steps=1)
            return offline.Dataset(step, self.observation_space, self.action_space)

    def _random_agent(self) -> RandomAgent:
        return RandomAgent(self.action_space, masks=built_in(self._config, "masks"))

    def _sample(self) -> list[ExperienceFirstLast]:
        """About a thousand steps: the dataset's, or random ones on an env of their own."""
        if self.get_dataset is not None:
            dataset = self.get_dataset()
            records = dataset.records(1.0, clip_reward=self._config.clip_reward)
            every = max(dataset.steps // _SAMPLE_SIZE, 1)
            # Copies, since a view would keep its whole episode in memory.
            return [copy.deepcopy(record) for record in islice(records, 0, None, every)]
        seed = seed_for(self._config, "random play")
        with separate_globals(seed):
            many, player = self.make_training_envs(count=1, info_log=None), self._random_agent()
            source = ExperienceSourceFirstLast(many, player, 1.0, env_seed=seed)
            sample = list(islice(source, _SAMPLE_SIZE))
        _close(many)
        return sample

    @property
    def _many(self) -> Callable[..., Any]:
        if (make_own := self._make_own) is None:
            return functools.partial(envs.make_many, **self.evaluation_options)

        def make_many(count: int, info_log: envs.InfoLog | None = None, **_: Any) -> list[Any]:
            many = [self._for_training(make_own()) for _ in range(count)]
            if info_log is not None and isinstance(many[0], gym.Env):
                return [info_log.watch(env) for env in many]
            return many

        return make_many

    def _for_training(self, own_env: Any) -> Any:
        """Number its actions from 0, as `envs.make` does, and as release 0.1.0 did not."""
        return own_env if self._old_inputs else numbered_from(own_env, 0)

    @contextlib.contextmanager
    def _envs(self, count: int) -> Iterator[Any]:
        many = self._many(count=count, num_threads=1)
        try:
            yield many
        finally:
            _close(many)


def _refuse_one_shared_env(env: Any, make: Callable[[], Any]) -> None:
    with contextlib.closing(make()) as other:
        if other.unwrapped is env.unwrapped:
            raise InputError(
                "The function gave the same env twice. It must make a new one at each call, since "
                "training and evaluation play several at once."
            )


def _close(many: Any) -> None:
    for env in many if isinstance(many, list) else [many]:
        env.close()
