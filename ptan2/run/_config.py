"""The settings of every run. Each field is a flag, and its docstring is the flag's help."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_type_hints

import numpy as np

from ptan2.envs._make import atari_options
from ptan2.errors import InputError
from ptan2.run._ranges import Count, NonNegative, Positive, Whole, ranges_in

Presets = dict[str, dict[str, Any]]


@dataclass(kw_only=True)
class ScriptConfig:
    """The settings of any script. Each field is a flag, and its docstring is the flag's help.

    A field typed as `Count`, `Whole`, `Fraction`, `Positive` or `NonNegative` is held to that.
    `presets`, `unused`, `adjustable` and `transient` add to those of the base classes.
    """

    env: str = "CartPole-v1"
    """A Gymnasium id, module:Id, or an Atari game such as Pong. A known one brings its preset."""
    steps: Count = 200_000
    """The budget in env steps, over all envs."""
    minutes: Positive | None = None
    """A budget in wall time."""
    seed: Whole = 0
    """Seeds everything."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto is the best there is."""
    out: str | None = None
    """The run's folder. By default, a new one under runs/."""
    resume: str | None = None
    """Go on with the run in this folder. No other flag is needed."""
    threads: Count = 1
    """CPU threads for torch, and for Atari's emulators. Small nets are quickest on one."""
    progress: bool = True
    """Show a progress bar."""

    presets: ClassVar[Presets] = {}
    """Settings by env id. An Atari game takes "atari", its own ROM's name, and then "ram"."""
    unused: ClassVar[str] = ""
    """The names of inherited settings that a script has no use for. Their flags are refused."""
    adjustable: ClassVar[str] = "steps minutes device threads progress"
    """Settings that a resumed run may set anew."""
    transient: ClassVar[str] = "out resume"
    """Settings that hold for one command, and are never taken from a run's folder."""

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
        # A setting that a subclass declares again, for a new default, keeps its range.
        declared = [get_type_hints(base, include_extras=True) for base in type(self).__mro__]
        for name, value in vars(self).items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, float) and math.isnan(value):
                raise InputError(f"{flag} must be a number, not nan.")
            for hints in declared if value is not None else ():
                for allowed in ranges_in(hints.get(name)):
                    allowed.check(flag, value)


@dataclass(kw_only=True)
class TaskConfig(ScriptConfig):
    name: str | None = None
    """The run's label in plots and in its default folder's name."""
    play: str | None = None
    """Play the best policy in this folder, and do not train."""
    video: str | None = None
    """With --play, record into this .gif or .mp4 file."""

    pass_mark: float | None = None
    """The mean score that counts as solved. By default, the env's registered threshold."""
    pass_margin: NonNegative = 0.0
    """Stop when an evaluation is this far above the pass mark."""
    eval_every: Count = 5000
    """Env steps between evaluations."""
    eval_episodes: Count = 20
    """Episodes in an evaluation."""
    eval_from: float | None = None
    """Save time by evaluating only while training episodes average at least this."""
    checkpoint_seconds: NonNegative = 60
    """Time between checkpoints."""

    adjustable: ClassVar[str] = "checkpoint_seconds pass_mark pass_margin"
    transient: ClassVar[str] = "play video"

    def check(self) -> None:
        super().check()
        if self.video and not self.play:
            raise InputError("--video goes with --play DIR.")
        if self.play and self.resume:
            raise InputError("Give either --play or --resume, not both.")


@dataclass(kw_only=True)
class RunConfig(TaskConfig):
    n_envs: Count = 1
    """Envs that are played side by side."""
    clip_reward: bool = False
    """Learn from rewards clipped to ±1. Reported scores stay real."""
    episodic_life: bool = False
    """Atari: a lost life ends the learner's episode."""
    ram: bool = False
    """Atari: observe the 128 bytes of RAM, not the screen."""
    frame_size: Count = 84
    """Atari: the side of the grey square that the screen is shrunk to."""

    presets: ClassVar[Presets] = {
        # One episode's score is all or nothing, so it takes many to tell policies apart.
        "FrozenLake-v1": dict(eval_episodes=1000, pass_margin=0.035, eval_every=10_000),
        "ptan2/FrozenLakeNotSlippery-v1": dict(eval_episodes=1000),
        "Pendulum-v1": dict(pass_mark=-200.0, pass_margin=35, eval_episodes=60),
    }


def names_in(kind: type[ScriptConfig], attribute: str) -> set[str]:
    """The settings that a config and its bases list under `attribute`."""
    return {name for base in kind.__mro__ for name in vars(base).get(attribute, "").split()}


def seed_for(config: ScriptConfig, purpose: str) -> int:
    """Unrelated seeds for each purpose, so that no evaluation replays a training episode."""
    return int(np.random.SeedSequence([config.seed, *purpose.encode()]).generate_state(1)[0]) >> 2
