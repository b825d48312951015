"""`EnvTask`: making a run's Gymnasium envs, and scoring a net on them."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import nn
from typing_extensions import TypeVar

from ptan2 import envs, nets
from ptan2._data._random import separate_globals
from ptan2._data._saved_spaces import fits, laid_out_as
from ptan2._runs._sources import BEHAVIOUR
from ptan2._util import _checks
from ptan2._util._gym_types import Env
from ptan2.devices import pick_device
from ptan2.errors import InputError
from ptan2.evaluate import Evaluation, Policy, watch
from ptan2.evaluate._games import LONGEST_GAME
from ptan2.evaluate._scorer import Scorer
from ptan2.run._config import CustomOptions, GymConfig, atari_settings, flag_of, seed_for
from ptan2.run._custom import Brought, custom_settings, held_out
from ptan2.run._device import suits_the_cpu
from ptan2.run._envs import (
    EnvMaker,
    MakeEnv,
    ManyEnvs,
    by_name,
    close_spare,
    closing_all,
    env_arguments,
    env_changes,
    for_one_env,
)
from ptan2.run._facts import EnvFacts, distinct_copies, look_at, workers_needed
from ptan2.run._fine_tuning import refuse_other_spaces, spaces_for
from ptan2.run._origin import continued_folder, conventions_of
from ptan2.run._presets import preset_settings
from ptan2.run._task import Task

Config = TypeVar("Config", bound=GymConfig, default=GymConfig)

Packer = Callable[[np.ndarray], list[bytes]]


class EnvTask(Task[Config]):
    """The env that `config.env` names, on which a net plays greedily to be scored.

    For an env that no id can make, override `make_env`. Those envs are taken as they are.

    Args:
        make_env: A user's function, which `envs.make` calls in place of `gymnasium.make`.
        make_own: It stands for an override of the method `make_env`.
        brought: It may have a function that makes the env of evaluation.

    Attributes:
        observation_space: What the net is given.
        action_space: As training has it, with discrete actions numbered from 0.
    """

    def __init__(
        self,
        config: Config,
        device: torch.device,
        make_env: MakeEnv | None = None,
        make_own: MakeEnv | None = None,
        brought: Brought | None = None,
    ) -> None:
        super().__init__(config, device)
        if type(self).make_env is not EnvTask.make_env:
            make_own = self.make_env
        self._conventions = conventions_of(config)
        self._arguments = env_arguments(config, make_env)
        self._by_id = make_own is None and make_env is None
        self._atari = self._by_id and envs.is_atari(config.env)
        self._custom = custom_settings(config)
        self._maker = EnvMaker(
            config.n_envs,
            self._arguments,
            make_own,
            renumber=self._conventions.inputs == "bounds",
            workers=0 if self._atari or config.play else self._custom.workers,
            patience=self._custom.patience,
            seed=seed_for(config, "making envs"),
        )
        self._screens = self._atari and not atari_settings(config).ram
        self._refuse_idle_settings()

        self.shortened = (config.check_episodes or config.eval_episodes) < config.eval_episodes
        self._info_log = envs.InfoLog(config.info_keys)
        self._evaluation_infos: dict[str, float] = {}
        self._gave_out_envs = False
        # Some simulators can be made only once, and such a run needs no second.
        self._needs_one_env = config.n_envs == 1 and not config.eval_episodes
        self._facts = look_at(self._maker, keep=self._needs_one_env)
        self._take_spaces(self._facts)
        self._time_limit = None if self._atari else self._facts.time_limit
        self.sources = dict(self._facts.sources)
        self._prepare_evaluation(held_out(config, make_env, brought or Brought()))
        if config.device == "auto" and suits_the_cpu(config, self.observation_space):
            self.device = pick_device("cpu")

    def _refuse_idle_settings(self) -> None:
        config = self.config
        if self._maker.make_own is not None and (changes := env_changes(config)):
            flag = flag_of(next(iter(changes)))
            raise InputError(f"This script makes its own env, so it has no use for {flag}.")
        if self._screens and config.info_keys and not config.wrapper:
            raise InputError(
                "--info-keys reads the info of a game's last step, which ALE's vector env does not "
                "give. It works with --ram or a --wrapper."
            )

    def _take_spaces(self, facts: EnvFacts) -> None:
        refuse_other_spaces(self.config, facts.observations, facts.own_actions)
        self.observation_space, self.action_space = spaces_for(
            self.config, facts.observations, facts.actions
        )
        if self._conventions.inputs == "dtype":
            self.observation_space = nets.with_old_inputs(self.observation_space)
            self.action_space = nets.with_old_inputs(self.action_space)  # A critic is fed these.

    def _prepare_evaluation(self, other: tuple[GymConfig, MakeEnv | None] | None) -> None:
        """`other` describes the env of evaluation, if it is not that of training."""
        config, facts = self.config, self._facts
        self._judged = dataclasses.replace(self._maker, name="evaluation")
        if other is not None:
            self._judged = dataclasses.replace(self._judged, options=env_arguments(*other))
            if not (facts.independent or self._atari or config.play):
                # A simulator may load its data into globals, where training would find them.
                self._judged = dataclasses.replace(self._judged, workers=1)
            facts = look_at(self._judged)
            _refuse_unlike_spaces(self._facts, facts)
            self.sources |= {_for_evaluation(k): v for k, v in facts.sources.items()}
        if fault := self._facts.statistics or facts.statistics:
            if not continued_folder(config):
                raise InputError(fault)
            warnings.warn(fault, stacklevel=1)
        preset_mark = preset_settings(type(config), vars(config)).get("pass_mark")
        if self.pass_mark in (None, preset_mark) and not (self._atari and other is None):
            # One that the user has not given holds only for whole games of the unchanged env.
            if other is not None or self.pass_mark is None:
                self.pass_mark = facts.threshold
            if config.eval_max_steps and config.eval_max_steps < (facts.time_limit or 0):
                self.pass_mark = None
        judged = dataclasses.replace(self._judged, workers=min(self._judged.workers, 1))
        self._scorer = Scorer(
            functools.partial(judged, num_threads=_spare_threads()),
            facts.independent,
            atari_settings(config).protocol if self._atari else None,
        )

    # Envs.

    def make_env(self, render_mode: str | None = None) -> Env:
        """One env with whole games and real rewards."""
        self._gave_out_envs = True
        return envs.make(**self._arguments, render_mode=render_mode)

    @property
    def make_envs(self) -> Callable[..., ManyEnvs]:
        """Call it for the training envs: `--n-envs` of them, or as many as you ask for.

        With `native=False`, an Atari game is a list of single envs and not ALE's vector env. Other
        keywords go to `envs.make_many`. It can be given to workers, which then make their own.
        """
        options = self._give_out_options()
        return dataclasses.replace(self._maker, options=options, workers=self._workers)

    @functools.cached_property
    def _workers(self) -> int:
        """Those that were asked for, or one for each env if their copies share a state."""
        asked, count = self._maker.workers, self.config.n_envs
        if asked > count:
            self.remarks.append(f"--n-envs is {count}, so only as many of the --workers are used.")
        if (self._facts.independent and self._by_id) or self.config.play or self._needs_one_env:
            return asked
        has_flags = isinstance(self.config, CustomOptions)
        needed, behaviour = workers_needed(self._maker, has_flags)
        self.sources |= {BEHAVIOUR: behaviour} if behaviour else {}
        if needed != asked:
            self.remarks.append(
                "Copies of this env share a state, so each trains in its own process"
                + (f", as with --workers {count}." if has_flags else ".")
            )
        return needed

    @property
    def env_options(self) -> dict[str, Any]:
        """The keywords that `make_envs` gives to `envs.make_many`, besides the id and the count."""
        if self._maker.make_own is not None:
            raise InputError("This run has its own make_env, so get its envs from run.make_envs().")
        if self._maker.workers:
            raise InputError("--workers reaches only the envs that run.make_envs() gives.")
        if not (self._by_id or self._needs_one_env):
            with separate_globals(0), closing_all(distinct_copies(self._maker, 2)):
                pass
        return {name: value for name, value in self._give_out_options().items() if name != "env_id"}

    @property
    def single_env_options(self) -> dict[str, Any]:
        """The same for `envs.make`."""
        return for_one_env(self.env_options)

    def refuse_other_envs(self) -> None:
        """A script that makes its envs from the bare id would train on one env and test another."""
        changes = list(map(flag_of, env_changes(self.config)))
        changes += ["make_env"] if "make_env" in self._arguments else []
        if changes and not self._gave_out_envs:
            raise InputError(
                f"This script does not take its envs from the run, so {changes[0]} "
                "would not reach them. Make them with run.make_envs()."
            )

    def _give_out_options(self) -> dict[str, Any]:
        """All the keywords of `envs.make_many` for the script's training envs."""
        self._gave_out_envs = True
        return self._arguments | self._training_options() | {"observe": self._packer()}

    def _training_options(self) -> dict[str, Any]:
        cores_are_free = self.device.type != "cpu" and self.config.threads == 1
        threads = _spare_threads() if cores_are_free else self.config.threads
        return {
            "clip_reward": self.config.clip_reward,
            "episodic_life": atari_settings(self.config).episodic_life,
            "num_threads": self._custom.workers or threads,
            "info_log": self._info_log,
        }

    def _packer(self) -> Packer | None:
        """What the training envs pass their screens through, if anything."""
        return None

    def _env_apart(self) -> contextlib.AbstractContextManager[ManyEnvs]:
        """One env like those of training, whose episodes are not logged."""
        options: dict[str, Any] = self._training_options() | {"info_log": None}
        return closing_all(self._maker(1, **options))

    # Spaces.

    @property
    def action_count(self) -> int:
        """The number of actions. It is an `InputError` to ask if they are not discrete."""
        return int(self.require_discrete().n)

    @property
    def state_count(self) -> int:
        """The number of states, for a table. It is an `InputError` to ask if none can hold them."""
        self.require_discrete("A table")
        space = self.observation_space
        if not isinstance(space, spaces.Discrete) or space.start != 0:
            raise InputError(
                f"A table needs states that are numbered from 0, but {self.config.env} has "
                f"{type(space).__name__} observations."
            )
        return int(space.n)

    def require_discrete(
        self, who: str = "This script"
    ) -> "spaces.Discrete[Any]":  # Not generic in 1.2.
        """The action space. It is an `InputError`, which names `who`, if that is not discrete."""
        if not isinstance(self.action_space, spaces.Discrete):
            raise self._wrong_actions(f"{who} needs discrete actions")
        return self.action_space

    def require_continuous(self, bounded: bool = True) -> spaces.Box:
        """The action space. It is an `InputError` if that is not a Box of floats."""
        space = self.action_space
        fits = isinstance(space, spaces.Box) and (space.is_bounded() or not bounded)
        if fits and _checks.is_continuous(space):
            return cast(spaces.Box, space)
        need = "continuous actions with bounds" if bounded else "continuous actions"
        raise self._wrong_actions(f"This script needs {need}")

    def _wrong_actions(self, need: str) -> InputError:
        actions = _checks.describe_actions(self.action_space)
        return InputError(f"{need}, but {self.config.env} has {actions}.")

    # Scoring.

    def policy(self, net: nn.Module) -> Policy:
        # Actions that training gave to the env as they were need not be moved into its space.
        as_they_are = np.any(getattr(self.action_space, "start", 0))
        knows_its_start = any(isinstance(part, nets.MultiDiscretePolicy) for part in net.modules())
        return Policy(
            net,
            None if self._maker.make_own else by_name(self._judged.options),
            self.device,
            continuous=False,
            action_space=None
            if as_they_are and not knows_its_start
            else laid_out_as(self.action_space, self._facts.own_actions),
            observation_space=self.observation_space,
            max_steps=self.config.eval_max_steps,
        )

    def score(self, net: Any, seed: int, final: bool) -> Sequence[float]:
        config = self.config
        episodes = config.eval_episodes
        if self.shortened and not final:
            episodes = config.check_episodes or episodes
        played = self._measure(self.policy(net), episodes, seed)
        self.cut_episodes = played.cut_episodes
        has_limit = self._atari or config.eval_max_steps
        self.endless_steps = 0 if has_limit else played.cut_episodes * LONGEST_GAME
        infos = {"is_success": played.success_rate, **played.info_means}
        self._evaluation_infos = {name: mean for name, mean in infos.items() if mean is not None}
        return played.scores

    def _measure(self, policy: Policy, episodes: int, seed: int) -> Evaluation:
        return self._scorer.measure(policy, episodes, seed, self.config.info_keys)

    def show(self, net: Any) -> dict[str, Any]:
        config = self.config
        playback = watch(
            self.policy(net),
            config.video,
            seed=config.seed,
            make_env=self._make_shown,
        )
        print(playback)
        return {"scores": playback.scores}

    def _make_shown(self, render_mode: str | None) -> Env:
        if self._maker.make_own is not None:
            return self._maker.make_own(render_mode)
        close_spare()
        return envs.make(**self._judged.options, render_mode=render_mode)

    def pop_training_infos(self) -> dict[str, float]:
        if self.config.info_keys and not self._info_log.episodes:
            warnings.warn(
                "--info-keys is only evaluated here. The training envs are in other processes, or "
                "were not made by the run, so their info is not logged.",
                stacklevel=1,
            )
        return self._info_log.pop_means()

    def pop_evaluation_infos(self) -> dict[str, float]:
        infos, self._evaluation_infos = self._evaluation_infos, {}
        return infos

    def close(self) -> None:
        self._scorer.close()
        close_spare()


def _spare_threads() -> int:
    """For emulators: 0 takes every core, unless whoever started the run has rationed them."""
    rationed = os.environ.get("OMP_NUM_THREADS", "")
    return int(rationed) if rationed.isdecimal() else 0


def _for_evaluation(name: str) -> str:
    """A name for a digest of the env of evaluation. A file has the same digest for both envs."""
    return f"<evaluation {name[1:]}" if name.startswith("<") else name


def _refuse_unlike_spaces(trained: EnvFacts, judged: EnvFacts) -> None:
    for kind, ours, theirs in (
        ("observations", trained.observations, judged.observations),
        ("actions", trained.own_actions, judged.own_actions),
    ):
        if not fits(ours, theirs):
            raise InputError(
                f"The env of evaluation has {kind} of {theirs!s:.200}, but that of training has "
                f"{ours!s:.200}."
            )
