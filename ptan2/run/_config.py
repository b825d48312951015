"""The settings that are no algorithm's own: the env, the budget, the folder and evaluation."""

import functools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self, get_type_hints

import numpy as np
from tyro.constructors import PrimitiveConstructorSpec

from ptan2._util import _sizes
from ptan2.errors import InputError
from ptan2.presets import EVALUATION_PRESETS, Presets
from ptan2.run._options import (
    AtariOptions,
    NetOptions,
    PixelOptions,
    ReplayOptions,
    UnitOptions,
    check_logs,
)
from ptan2.run._presets import FALLBACK, STANDARD_PROTOCOL, preset_settings
from ptan2.run._values import Count, Fraction, NonNegative, Positive, Whole, check_range

# How --help shows a dict.
_AS_JSON = PrimitiveConstructorSpec[Any](
    nargs=1,
    metavar="JSON",
    instance_from_str=lambda words: json.loads(words[0]),
    is_instance=lambda value: isinstance(value, dict),
    str_from_instance=lambda value: [json.dumps(value)],
)


@dataclass(kw_only=True)
class ScriptConfig:
    """The settings of any script. Each field is a flag, and its comment or docstring is the help.

    A field typed as `Count`, `Whole`, `Fraction`, `Positive` or `NonNegative` is held to that.
    `presets`, `named_presets`, `unused`, `adjustable` and `transient` add to those of the base
    classes.
    """

    env: str = "CartPole-v1"
    """A Gymnasium id, an Atari game such as Pong, module:Class, module:function or module:Id."""
    # The budget in env steps, over all envs.
    steps: Count = field(default=200_000, metadata=FALLBACK)
    minutes: Positive | None = None  # A budget in wall time.
    seed: Whole = 0  # Seeds everything.
    device: str = "auto"  # cpu, cuda, cuda:N or mps. auto is the quickest for the net.
    out: str | None = None  # The run's folder. By default, a new one under runs/.
    resume: str | None = None  # Go on with the run in this folder. No other flag is needed.
    threads: Count = 1
    """CPU threads for torch, and for any emulators. Small nets are quickest on one."""
    progress: bool = True  # Show a progress bar.
    config: str | None = None  # A TOML file of settings, named as the flags are. Flags win over it.
    preset: str | None = None  # One of the script's named groups of settings.
    dry_run: bool = False  # Check the settings and build everything, but write and train nothing.

    presets: ClassVar[Presets | Mapping[str, Mapping[str, Any]]] = {}
    """Settings by env."""
    named_presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Settings by the name that --preset takes."""
    unused: ClassVar[str] = ""
    """The names of settings that a script has no use for. Their flags are refused."""
    adjustable: ClassVar[str] = "steps minutes device threads progress"
    """Settings that a resumed run may set anew."""
    transient: ClassVar[str] = "out resume config dry_run"
    """Settings that hold for one command, and are never taken from a run's folder."""

    @classmethod
    def for_env(cls, env: str, **settings: Any) -> Self:
        """The defaults, then the env's preset, a named preset and the protocol, then `settings`."""
        given = {"env": env, **settings}
        return cls(**preset_settings(cls, given) | given)

    def check(self) -> None:
        """Raise `InputError`, naming the flag, for a setting that is out of range."""
        for name, value in vars(self).items():
            if isinstance(value, float) and math.isnan(value):
                raise InputError(f"{flag_of(name)} must be a number, not nan.")
            limit = _sizes.BY_SETTING.get(name, math.inf)
            for size in value if isinstance(value, tuple | list) else [value]:
                if isinstance(size, int | float) and size > limit:
                    raise InputError(f"{flag_of(name)} can be at most {limit:,}, not {size:,}.")
        # A setting that a subclass declares again, for a new default, keeps its range.
        for base in type(self).__mro__:
            for name, hint in _ranges(base).items():
                if (value := vars(self).get(name)) is not None:
                    check_range(flag_of(name), value, hint)


@dataclass(kw_only=True)
class TaskConfig(ScriptConfig):
    """The settings of a `Run` whose `Task` scores the net in a way of its own."""

    name: str | None = None  # The run's label in plots and in its default folder's name.
    play: str | None = None  # Play the policy in this folder, and do not train.
    video: str | None = None  # With --play, record into this .gif or .mp4 file.

    pass_mark: float | None = None  # The mean score that counts as solved. By default the env's.
    # Stop when an evaluation is this far above the pass mark.
    pass_margin: NonNegative = field(default=0.0, metadata=FALLBACK)
    # Env steps between evaluations.
    eval_every: Count = field(default=5000, metadata=FALLBACK)
    # Episodes in an evaluation. At 0 there is none, and the last policy is the run's.
    eval_episodes: Whole = field(default=20, metadata=FALLBACK)
    eval_from: float | None = None
    """Save time by evaluating only while training episodes average at least this."""
    checkpoint_seconds: NonNegative = 60  # Time between checkpoints.
    stop_early: bool = True  # Stop at the pass mark. Without this a run uses its whole budget.
    init_from: str | None = None  # Start from the weights of the run in this folder.
    policy: Literal["best", "last"] = "best"  # Which one --play and --init-from take.
    track: Literal["mlflow", "wandb"] | None = None
    """Copy the settings, curves and result to this tracker. Give it again with --resume."""

    adjustable: ClassVar[str] = "checkpoint_seconds pass_mark pass_margin stop_early"
    transient: ClassVar[str] = "play video track"

    def check(self) -> None:
        super().check()
        if self.video and not self.play:
            raise InputError("--video goes with --play DIR.")
        if self.policy == "last" and not (self.play or self.init_from):
            raise InputError("--policy goes with --play DIR or --init-from DIR.")
        if self.play and self.resume:
            raise InputError("Give either --play or --resume, not both.")
        if self.play and self.dry_run:
            raise InputError("--dry-run checks a run that trains, so it does not go with --play.")


@dataclass(kw_only=True)
class GymConfig(TaskConfig):
    """The settings of a `Run` on a Gymnasium env, for a method that cannot play Atari games."""

    n_envs: Count = 1  # Envs that are played side by side.
    clip_reward: bool = False  # Learn from rewards clipped to ±1. Reported scores stay real.
    check_episodes: Count | None = None
    """At most this many episodes in each evaluation before the final one, to save time."""
    eval_max_steps: Count | None = None
    """Cut an evaluation episode here. By default at the env's time limit, or else at 27,000."""
    env_kwargs: Annotated[dict[str, Any], _AS_JSON] = field(default_factory=dict)
    """The env's own arguments, as in '{"size": 8}'."""
    wrapper: tuple[str, ...] = ()
    """Gymnasium wrappers for the env, as module:Class, innermost first. The flag may repeat."""
    masks: bool = False  # Choose only among the actions that the env's action mask allows.
    info_keys: tuple[str, ...] = ()
    """Numbers in the info of an episode's last step to log and evaluate, beside is_success."""

    adjustable: ClassVar[str] = "eval_max_steps info_keys"
    presets: ClassVar[Presets | Mapping[str, Mapping[str, Any]]] = EVALUATION_PRESETS
    handles_masks: ClassVar[bool] = False
    """Whether the script honours action masks. If it does not, --masks is refused."""
    handles_games: ClassVar[bool] = False
    """Whether it makes its net through `Run.for_each_team`, and so can play PettingZoo's envs."""

    def check(self) -> None:
        super().check()
        check_logs(self)
        if self.masks and not self.handles_masks:
            raise InputError(
                "This script does not honour action masks, so it cannot take --masks. "
                "The agents of ptan2 train do."
            )


@dataclass(kw_only=True)
class CustomOptions:
    """What a user brings to a stock agent. A `Run` with a `GymConfig` follows these by itself."""

    workers: Whole = 0
    """Processes for the --n-envs envs, and one more for evaluation. At 0 all are in this one."""
    patience: Positive = 60  # Seconds that an env in a worker may take to start or to step.
    eval_env: str | None = None
    """Evaluate on this env. It gets the wrappers, but none of --env-kwargs."""
    eval_env_kwargs: Annotated[dict[str, Any], _AS_JSON] = field(default_factory=dict)
    """Its arguments. With no --eval-env, they are added to --env-kwargs and win over them."""
    eval_wrapper: tuple[str, ...] | None = None
    """Its wrappers, in place of --wrapper. The flag alone means none."""
    encoder: str | None = None
    """Your torch module, as module:Class. It is made with the observation space, and turns
    standardised observations into [batch, features]. The --hidden layers follow it."""
    handlers: tuple[str, ...] = ()  # Classes with attach(engine), as module:Class.

    adjustable: ClassVar[str] = "workers patience"


@dataclass(kw_only=True)
class RunConfig(AtariOptions, GymConfig):
    """The settings of a `Run` on any Gymnasium env, Atari games included."""


@dataclass(kw_only=True)
class PixelConfig(PixelOptions, RunConfig):
    """Adds the choice of an encoder for screens, which `Run.patch_encoder` follows."""


@dataclass(kw_only=True)
class QConfig(UnitOptions, NetOptions, ReplayOptions, RunConfig):
    """The settings of a script that trains a Q-net from replay, and has a `QWatch`."""

    gamma: Fraction = 0.99  # The discount per step.
    returns_every: Count | None = None  # Gradient steps between checks of Q against real returns.

    learns_in_bfloat16: ClassVar[bool] = True


@dataclass(kw_only=True)
class AtariConfig(UnitOptions, NetOptions, ReplayOptions, RunConfig):
    """The settings of a script that learns from replay, with defaults for Atari on a CPU."""

    env: str = "Pong"  # An Atari game, or any other env with discrete actions.
    n_envs: Count = 8  # Envs that are played side by side.
    clip_reward: bool = True  # Learn from rewards clipped to ±1. Reported scores stay real.
    episodic_life: bool = True  # A lost life ends the learner's episode.
    frame_size: Count = 75  # The side of the grey square that the screen is shrunk to.
    pixels: Literal["conv", "patches"] = "patches"  # The Nature DQN's encoder, or a cheaper one.
    adam_eps: Positive = 1e-5  # Adam's ε.
    warmup: Whole = 3000  # Learning starts after this many random steps.
    updates_per_collect: Count = 2  # Gradient steps in a row, between two collections.

    learns_in_bfloat16: ClassVar[bool] = True


@dataclass(kw_only=True)
class DatasetConfig(PixelConfig):
    """The settings of a `Run` that learns from `Run.load_dataset`. Its steps are gradient steps."""

    # The budget in gradient steps.
    steps: Count = field(default=10_000, metadata=FALLBACK)
    # Gradient steps between evaluations.
    eval_every: Count = field(default=1000, metadata=FALLBACK)
    pass_mark: float | None = None
    """Stop at this mean score. By default the mark is the data's mean, and does not stop a run."""
    dataset: str | None = None
    """A Minari id or folder, or an HDF5 or NPZ file. By default, offline.teacher_for plays."""
    data_steps: Count = 20_000  # Steps that it plays, when there is no --dataset.

    unused: ClassVar[str] = "n_envs episodic_life eval_from"
    adjustable: ClassVar[str] = "dataset"  # It may have moved. A checkpoint knows its content.


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def names_in(kind: type[ScriptConfig], attribute: str) -> set[str]:
    """The settings that a config and its bases list under `attribute`."""
    return {name for base in kind.__mro__ for name in vars(base).get(attribute, "").split()}


def atari_settings(config: ScriptConfig) -> AtariOptions:
    """The config's, or the defaults if it has none."""
    return config if isinstance(config, AtariOptions) else AtariOptions()


def chosen_policy(config: ScriptConfig) -> Literal["best", "last"]:
    """By --policy. A script may have a setting of its own under that name."""
    return "last" if getattr(config, "policy", None) == "last" else "best"


def protocol_of(config: ScriptConfig) -> str:
    """The protocol's name, or "modified" if other settings have overridden a part of it."""
    if not isinstance(config, RunConfig) or config.protocol == "default":
        return "default"
    overridden = any(getattr(config, name) != value for name, value in STANDARD_PROTOCOL.items())
    return "modified" if overridden or config.env_kwargs or config.wrapper else config.protocol


def seed_for(config: ScriptConfig, purpose: str) -> int:
    """Unrelated seeds for each purpose, so that no evaluation replays a training episode."""
    return int(np.random.SeedSequence([config.seed, *purpose.encode()]).generate_state(1)[0]) >> 2


@functools.lru_cache
def _ranges(kind: type) -> dict[str, object]:
    """The types, such as `Count`, that say more than Python's own do."""
    plain, full = get_type_hints(kind), get_type_hints(kind, include_extras=True)
    return {name: hint for name, hint in full.items() if hint != plain[name]}
