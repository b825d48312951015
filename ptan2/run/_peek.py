"""A look at which env and agent are meant, for a program that chooses its config by them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptan2 import envs
from ptan2._runs._folder import read_config
from ptan2._util._gym_types import Env
from ptan2._util._named import name_for
from ptan2.run._config import CustomOptions, RunConfig
from ptan2.run._envs import EnvMaker, MakeEnv, env_arguments
from ptan2.run._given import checked, read_flags, settings_in
from ptan2.run._origin import check_env_function
from ptan2.run._precedence import saved_settings


@dataclass(kw_only=True)
class _Peeked(CustomOptions, RunConfig):
    agent: str | None = None


_SAVED = ("env", "ram", "frame_size", "env_kwargs", "wrapper", "masks", "protocol", "agent")
_WANTED: tuple[str, ...] = (
    *_SAVED,
    "no_masks",
    "no_ram",
    "resume",
    "play",
    "init_from",
    "config",
    "steps",
)
_WANTED += ("workers", "patience")


@dataclass(frozen=True)
class Peek:
    """What `peek` found. Each of the first three is None if nothing names it.

    Attributes:
        folder: That of --resume or --play.
        env_options: The arguments of `envs.make` for that env, or else for CartPole-v1.
        steps: The budget in env steps, if one is given.
        workers: Whether the env is to be made in other processes only.
        given: The names of all the settings that are given, as flags or keywords or in a file.
    """

    env: str | None
    agent: str | None
    folder: Path | None
    env_options: dict[str, Any]
    steps: int | None = None
    given: frozenset[str] = frozenset()
    workers: bool = False

    def make_env(self) -> Env:
        """One such env, to look at its spaces. The caller closes it."""
        return envs.make(**self.env_options)

    @contextlib.contextmanager
    def borrow_env(self) -> Iterator[Env]:
        """The same, where the run will make its envs. A run that is made next takes it over."""
        maker = EnvMaker(1, self.env_options, workers=self.workers)
        (env,) = maker.in_workers(1, 1) if self.workers else [maker.make_one()]
        try:
            yield env
        finally:
            maker.keep_as_spare(env)


def peek(args: Sequence[str] = (), /, make_env: MakeEnv | None = None, **settings: object) -> Peek:
    """The env and the agent that a command line, or the arguments of `Run.from_settings`, name.

    As for a run, they win over the --config file, and that wins over a resumed folder. Settings
    that do not bear on the env or the agent are passed over, whatever their names. If nothing else
    names an agent, it is that of the --init-from folder.
    """
    flags = read_flags(args)
    for name in flags.keys() - {"wrapper", "env_kwargs"}:  # Any further words are the program's.
        del flags[name][0 if name.removeprefix("no_") in ("ram", "masks") else 1 :]
    given = checked(_Peeked, _only(_WANTED, {**flags, **settings}))
    names = {*flags, *settings}
    if path := given.get("config"):
        in_file = settings_in(path)
        names |= in_file.keys()
        given = checked(_Peeked, _only(_WANTED, in_file), f" in {path}") | given
    folder = Path(named) if (named := given.get("resume") or given.get("play")) else None
    if folder is not None:
        given = _saved(folder, _SAVED) | given
        check_env_function(folder, make_env is not None)
    elif start := given.get("init_from"):
        given = _saved(Path(start), ["agent"]) | given
    unnamed: dict[str, Any] = {} if make_env is None else {"env": name_for(make_env)}
    config = _Peeked(**unnamed | given)
    options = env_arguments(config, make_env)
    steps, apart = given.get("steps"), config.workers > 0
    return Peek(given.get("env"), config.agent, folder, options, steps, frozenset(names), apart)


def _saved(folder: Path, names: Sequence[str]) -> dict[str, Any]:
    return saved_settings(_Peeked, folder, _only(names, read_config(folder)["settings"]))


def _only(names: Sequence[str], settings: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if name in names}
