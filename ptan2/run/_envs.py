"""Making a run's envs, as its settings describe them."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from ptan2 import envs
from ptan2._util._gym_types import Env, VecEnv
from ptan2._util._named import importable_name
from ptan2.distributed._envs import envs_in_workers
from ptan2.envs._elsewhere import OwnGlobals
from ptan2.envs._named import is_env_class, unregistered_maker
from ptan2.envs._wrapped import numbered_from
from ptan2.run._config import CustomOptions, GymConfig, atari_settings

ManyEnvs = list[Env] | VecEnv
MakeEnv = Callable[..., Env]

_ONLY_FOR_MANY = ("observe", "num_threads")
# With these, `envs.make` gives the same env as without, unless it is an Atari game.
_NO_CHANGE = {"clip_reward": False, "episodic_life": False, "info_log": None}

_spares: list[tuple[Mapping[str, Any], Env]] = []


def env_changes(config: GymConfig) -> dict[str, object]:
    """The settings in use that make the env another than its id alone would give."""
    protocol = atari_settings(config).protocol
    settings = {
        "env_kwargs": config.env_kwargs,
        "wrapper": list(config.wrapper),
        "masks": config.masks,
        "protocol": protocol if protocol != "default" else None,
    }
    return {name: value for name, value in settings.items() if value}


def env_arguments(config: GymConfig, make_env: MakeEnv | None) -> dict[str, Any]:
    """Those of `envs.make` for the run's env, with whole games and real rewards."""
    atari = atari_settings(config)
    options = {"env_id": config.env, "ram": atari.ram, "size": atari.frame_size}
    return options | env_changes(config) | ({} if make_env is None else {"make_env": make_env})


def by_name(options: Mapping[str, Any]) -> dict[str, Any] | None:
    """The keywords of `envs.make` as a file can hold them, or None if no name finds the env."""
    named = dict(options)
    if (kind := named.pop("make_env", None)) is None:
        return named
    name = importable_name(kind) if is_env_class(kind) and kind.__module__ != "__main__" else None
    return named | {"env_id": name} if name and unregistered_maker(name) is kind else None


def for_one_env(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `envs.make_many` that `envs.make` takes too."""
    return {name: value for name, value in options.items() if name not in _ONLY_FOR_MANY}


@dataclass(frozen=True)
class EnvMaker:
    """Call it for envs. It can be sent to another process, which then makes its own.

    Attributes:
        options: The keywords of `envs.make_many`.
        make_own: A script's own way to make an env, in place of those.
        renumber: Whether to number the actions of that env from 0, as `envs.make` does.
        workers: The processes that the envs live in. With none they live in this one.
        seed: For what an env in a worker draws from the global generators as it is made.
        name: What the workers are called.
    """

    count: int
    options: Mapping[str, Any]
    make_own: MakeEnv | None = None
    renumber: bool = True
    workers: int = 0
    patience: float = CustomOptions.patience
    seed: int = 0
    name: str = "env"

    def __call__(
        self, count: int | None = None, *, native: bool = True, **options: Any
    ) -> ManyEnvs:
        """Make envs for a source.

        Args:
            count: By default, --n-envs.
            native: Without this, an Atari game is a list of single envs, not ALE's vector env.
            options: Keywords of `envs.make_many`, in place of those that the flags give.
        """
        count, options = self.count if count is None else count, {**self.options, **options}
        unwatched = dataclasses.replace(self, options=for_one_env(options) | {"info_log": None})
        if self.workers:
            many = unwatched.in_workers(count, self.workers)
        elif self.make_own is not None or (_spares and count == 1):
            many = [unwatched.numbered(unwatched.make_one()) for _ in range(count)]
        elif native:
            return envs.make_many(count=count, **options)
        else:
            return [envs.make(**for_one_env(options)) for _ in range(count)]
        log = options.get("info_log")
        return list(map(log.watch, many)) if log and isinstance(many[0], gym.Env) else many

    def make_one(self) -> Env:
        """In this process, and as its maker numbers its actions. It may be the spare one."""
        if _spares and _spares[-1][0] == _NO_CHANGE | dict(self.options):
            return _spares.pop()[1]
        close_spare()
        return envs.make(**self.options) if self.make_own is None else self.make_own()

    def keep_as_spare(self, env: Env) -> None:
        """For an env that was made only to be looked at. Some can be made only once."""
        close_spare()
        if self.workers or self.make_own is not None or envs.is_atari(self.options["env_id"]):
            env.close()
        else:
            _spares.append((_NO_CHANGE | dict(self.options), env))

    def in_workers(self, count: int, workers: int, numbered: bool = True) -> list[Env]:
        make = functools.partial(self._make_in_a_worker, numbered, *_known_only_here(self.options))
        return envs_in_workers(make, count, workers, self.seed, self.patience, self.name)

    def for_a_trial(self, count: int) -> list[Any]:
        """Envs that each have their own global generators, and lie as those of training would."""
        if self.workers:
            apart = self.workers >= self.count
            return dataclasses.replace(self, seed=0).in_workers(count, count if apart else 1)
        with contextlib.ExitStack() as on_error:
            made = []
            for seed in range(count):
                made.append(OwnGlobals(lambda: self.numbered(self.make_one()), seed))
                on_error.callback(made[-1].close)
            on_error.pop_all()
        return made

    def numbered(self, env: Env) -> Env:
        return numbered_from(env, 0) if self.make_own is not None and self.renumber else env

    def _make_in_a_worker(
        self, numbered: bool, specs: dict[str, EnvSpec], members: dict[str, object]
    ) -> Env:
        gym.registry.update(specs)
        vars(sys.modules["__main__"]).update(members)
        return self.numbered(self.make_one()) if numbered else self.make_one()


def _known_only_here(options: Mapping[str, Any]) -> tuple[dict[str, EnvSpec], dict[str, object]]:
    """A worker does not run the main program, so it is sent what that registered and defined."""
    env_id, main = options["env_id"], vars(sys.modules["__main__"])
    if options.get("make_env"):  # It may call `gymnasium.make` with any id.
        specs = {key: one for key, one in gym.registry.items() if _is_from_main(one.entry_point)}
    else:
        specs = {env_id: gym.registry[env_id]} if env_id in gym.registry else {}
    names = [env_id, *options.get("wrapper", ()), *(one.entry_point for one in specs.values())]
    wanted = [name.partition(":")[2] for name in map(str, names) if name.startswith("__main__:")]
    return specs, {name: main[name] for name in wanted if name in main}


def _is_from_main(entry_point: object) -> bool:
    return str(getattr(entry_point, "__module__", entry_point)).startswith("__main__")


def close_spare() -> None:
    while _spares:
        _spares.pop()[1].close()


@contextlib.contextmanager
def closing_spare() -> Iterator[None]:
    try:
        yield
    finally:
        close_spare()


@contextlib.contextmanager
def closing_all(many: ManyEnvs) -> Iterator[ManyEnvs]:
    try:
        yield many
    finally:
        for env in many if isinstance(many, list) else [many]:
            env.close()
