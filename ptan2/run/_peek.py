"""A look at which env and agent are meant, for a program that chooses its config by them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

from ptan2 import envs
from ptan2._runs._folder import read_config
from ptan2.run import _flags
from ptan2.run._config import RunConfig
from ptan2.run._precedence import refuse_code_of, saved_settings, settings_in
from ptan2.run._script import check_env_function
from ptan2.run._task import env_arguments, name_for
from ptan2.run._values import checked


@dataclass(kw_only=True)
class _Peeked(RunConfig):
    agent: str | None = None


_OF_THE_ENV = ("env", "ram", "frame_size", "env_kwargs", "wrapper", "masks", "protocol")
_WANTED = (*_OF_THE_ENV, "agent", "resume", "play", "init_from", "config")


@dataclass(frozen=True)
class Peek:
    """What `peek` found. Each of the first three is None if nothing names it.

    Attributes:
        folder: That of --resume or --play.
        env_options: The arguments of `envs.make` for that env, or else for CartPole-v1.
    """

    env: str | None
    agent: str | None
    folder: Path | None
    env_options: dict[str, Any]

    def make_env(self) -> Any:
        """One such env, to look at its spaces. The caller closes it."""
        return envs.make(**self.env_options)


def peek(
    args: Sequence[str] = (), /, make_env: Callable[..., Any] | None = None, **settings: Any
) -> Peek:
    """The env and the agent that a command line, or the arguments of `Run.from_settings`, name.

    As for a run, they win over the --config file, and that wins over a resumed folder. Settings
    that do not bear on the env or the agent are passed over, whatever their names. If nothing else
    names an agent, it is that of the --init-from folder.
    """
    taken, rest = _flags.take_env_flags(_Peeked, _flags.with_env_flag(args))
    given = _wanted(_flags.deciding_flags(rest) | taken | settings)
    if path := given.get("config"):
        given = _wanted(settings_in(path), f" in {path}") | given
    folder = Path(named) if (named := given.get("resume") or given.get("play")) else None
    if folder is not None:
        saved = {
            name: value
            for name, value in read_config(folder)["settings"].items()
            if name in (*_OF_THE_ENV, "agent")
        }
        saved = saved_settings(folder, get_type_hints(_Peeked), saved)
        refuse_code_of(folder, _Peeked(**saved))
        check_env_function(folder, make_env)
        given = saved | given
    elif start := given.get("init_from"):
        saved = {"agent": read_config(start)["settings"].get("agent")}
        given = saved_settings(Path(start), get_type_hints(_Peeked), saved) | given
    unnamed: dict[str, Any] = {} if make_env is None else {"env": name_for(make_env)}
    config = _Peeked(**unnamed | given)
    return Peek(given.get("env"), config.agent, folder, env_arguments(config, make_env))


def _wanted(settings: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    names = (*_WANTED, "no_masks", "no_ram")
    return checked(_Peeked, {name: settings[name] for name in names if name in settings}, where)
