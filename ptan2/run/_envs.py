"""Making a run's envs, as its settings describe them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from ptan2 import envs
from ptan2._util._gym_types import Env, VecEnv
from ptan2.envs._copies import InOwnProcess
from ptan2.envs._wrapped import numbered_from
from ptan2.run._config import GymConfig, atari_settings

ManyEnvs = list[Env] | VecEnv
MakeEnv = Callable[..., Env]

_ONLY_FOR_MANY = ("observe", "num_threads")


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


def name_for(make_env: MakeEnv) -> str:
    """What stands for the id of a function's env. No preset has such a name."""
    function = make_env.func if isinstance(make_env, functools.partial) else make_env
    return f"{getattr(function, '__name__', type(function).__name__)}()"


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
        apart: Whether each env needs a process of its own.
    """

    count: int
    options: Mapping[str, Any]
    make_own: MakeEnv | None = None
    renumber: bool = True
    apart: bool = False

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
        if self.apart or self.make_own is not None:
            make = functools.partial(self._make_one, options | {"info_log": None})
            many = [InOwnProcess(make) if self.apart else make() for _ in range(count)]
            log = options.get("info_log")
            if log is not None and isinstance(many[0], gym.Env):
                return list(map(log.watch, many))
            return many
        if native:
            return envs.make_many(count=count, **options)
        return [envs.make(**for_one_env(options)) for _ in range(count)]

    def _make_one(self, options: Mapping[str, Any]) -> Env:
        if self.make_own is None:
            return envs.make(**for_one_env(options))
        return self.numbered(self.make_own())

    def numbered(self, env: Env) -> Env:
        return numbered_from(env, 0) if self.make_own is not None and self.renumber else env


@contextlib.contextmanager
def closing_all(many: ManyEnvs) -> Iterator[ManyEnvs]:
    try:
        yield many
    finally:
        for env in many if isinstance(many, list) else [many]:
            env.close()
