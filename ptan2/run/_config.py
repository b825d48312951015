"""The settings of every run. Each field is a flag, and its docstring is the flag's help."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ptan2 import _checks
from ptan2.envs._make import atari_options
from ptan2.errors import InputError

Presets = dict[str, dict[str, Any]]
Rules = dict[str, str]

_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "count": _checks.count,
    "whole": functools.partial(_checks.count, minimum=0),
    "fraction": _checks.fraction,
    "positive": _checks.positive,
    "non_negative": _checks.non_negative,
}


@dataclass
class ScriptConfig:
    env: str = "CartPole-v1"
    """A Gymnasium id, module:Id, or an Atari game such as Pong. A known one brings its preset."""
    steps: int = 200_000
    """The budget in env steps, over all envs."""
    minutes: float | None = None
    """A budget in wall time."""
    seed: int = 0
    """Seeds everything."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto is the best there is."""
    out: str | None = None
    """The run's folder. By default, a new one under runs/."""
    resume: str | None = None
    """Go on with the run in this folder. No other flag is needed."""
    threads: int = 1
    """CPU threads for torch, and for Atari's emulators. Small nets are quickest on one."""
    progress: bool = True
    """Show a progress bar."""

    presets: ClassVar[Presets] = {}
    """Settings by env id. An Atari game takes "atari", its own ROM's name, and then "ram"."""
    unused: ClassVar[str] = ""
    """The names of inherited settings that a script has no use for. Their flags are refused."""
    adjustable: ClassVar[str] = "steps minutes device threads progress"
    """Settings that a resumed run may set anew. A subclass's add to these."""
    transient: ClassVar[str] = "out resume"
    """Settings that hold for one command, and are never taken from a run's folder. They add up."""
    rules: ClassVar[Rules] = {
        "count": "steps threads",
        "positive": "minutes",
        "whole": "seed",
    }
    """For count, whole, fraction, positive and non_negative, the settings that must be one."""

    @classmethod
    def for_env(cls, env: str, **settings: Any) -> Self:
        """The defaults, then whatever the env's preset has for these fields, then `settings`."""
        keys = [env]
        if atari := atari_options(env):
            keys = ["atari", atari["game"], *(["ram"] if settings.get("ram") else [])]
        names = {field.name for field in dataclasses.fields(cls)}
        preset: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            for key in keys:
                preset |= vars(base).get("presets", {}).get(key, {})
        preset = {name: value for name, value in preset.items() if name in names}
        return cls(**{**preset, "env": env, **settings})

    def check(self) -> None:
        """Raise `InputError`, naming the flag, for a setting that is out of range."""
        for name, value in vars(self).items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, float) and math.isnan(value):
                raise InputError(f"{flag} must be a number, not nan.")
            for base in type(self).__mro__:
                for rule, names in vars(base).get("rules", {}).items():
                    if value is not None and name in names.split():
                        _CHECKS[rule](flag, value)


@dataclass
class TaskConfig(ScriptConfig):
    name: str | None = None
    """The run's label in plots and in its default folder's name."""
    play: str | None = None
    """Play the best policy in this folder, and do not train."""
    video: str | None = None
    """With --play, record into this .gif or .mp4 file."""

    pass_mark: float | None = None
    """The mean score that counts as solved. By default, the env's registered threshold."""
    pass_margin: float = 0.0
    """Stop when an evaluation is this far above the pass mark."""
    eval_every: int = 5000
    """Env steps between evaluations."""
    eval_episodes: int = 20
    """Episodes in an evaluation."""
    eval_from: float | None = None
    """Save time by evaluating only while training episodes average at least this."""
    checkpoint_seconds: float = 60
    """Time between checkpoints."""

    adjustable: ClassVar[str] = "checkpoint_seconds pass_mark pass_margin"
    transient: ClassVar[str] = "play video"
    rules: ClassVar[Rules] = {
        "count": "eval_every eval_episodes",
        "non_negative": "pass_margin checkpoint_seconds",
    }

    def check(self) -> None:
        super().check()
        if self.video and not self.play:
            raise InputError("--video goes with --play DIR.")
        if self.play and self.resume:
            raise InputError("Give either --play or --resume, not both.")


@dataclass
class RunConfig(TaskConfig):
    n_envs: int = 1
    """Envs that are played side by side."""
    clip_reward: bool = False
    """Learn from rewards clipped to ±1. Reported scores stay real."""
    episodic_life: bool = False
    """Atari: a lost life ends the learner's episode."""
    ram: bool = False
    """Atari: observe the 128 bytes of RAM, not the screen."""
    frame_size: int = 84
    """Atari: the side of the grey square that the screen is shrunk to."""

    presets: ClassVar[Presets] = {
        # One episode's score is all or nothing, so it takes many to tell policies apart.
        "FrozenLake-v1": dict(eval_episodes=1000, pass_margin=0.035, eval_every=10_000),
        "ptan2/FrozenLakeNotSlippery-v1": dict(eval_episodes=1000),
        "Pendulum-v1": dict(pass_mark=-200.0, pass_margin=35, eval_episodes=60),
    }
    rules: ClassVar[Rules] = {"count": "n_envs frame_size"}


def names_in(kind: type[ScriptConfig], attribute: str) -> set[str]:
    """The settings that a config and its bases list under `attribute`."""
    return {name for base in kind.__mro__ for name in vars(base).get(attribute, "").split()}


def seed_for(config: ScriptConfig, purpose: str) -> int:
    """Unrelated seeds for each purpose, so that no evaluation replays a training episode."""
    return int(np.random.SeedSequence([config.seed, *purpose.encode()]).generate_state(1)[0]) >> 2
