"""The settings that are no algorithm's own: the env, the budget, the folder and evaluation."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self, get_type_hints

import numpy as np
from tyro.constructors import PrimitiveConstructorSpec

from ptan2._runs._folder import ADDED_SETTINGS
from ptan2._util import _sizes
from ptan2._util._checks import did_you_mean
from ptan2.envs import atari_options
from ptan2.errors import InputError
from ptan2.presets import EVALUATION_PRESETS, Presets
from ptan2.run._built_in import built_in, has_built_in
from ptan2.run._ranges import Count, Fraction, NonNegative, Positive, Whole, ranges_in

PresetTable = dict[str, dict[str, Any]]

# These describe an env and not a way to learn it, so a preset gives them on the default env too.
_ENV_FACTS = {"steps", "pass_mark", "pass_margin", "v_min", "v_max"}
_ENV_FACTS |= {"eval_every", "eval_episodes", "eval_from"}
# The protocol's part in the settings. `envs.make` sees to the rest of it.
_STANDARD_PROTOCOL = {"episodic_life": False, "eval_max_steps": None}

_JSON_FLAG: Any = PrimitiveConstructorSpec(
    nargs=1,
    metavar="JSON",
    instance_from_str=lambda words: json.loads(words[0]),
    is_instance=lambda value: isinstance(value, dict),
    str_from_instance=lambda value: [json.dumps(value)],
)


def as_table(presets: Presets) -> PresetTable:
    """A plain dict, which beats a subclass's defaults as every preset of 0.1.0 does."""
    return {env: dict(settings) for env, settings in presets.by_env.items()}


@dataclass(kw_only=True)
class ScriptConfig:
    """The settings of any script. Each field is a flag, and its comment or docstring is the help.

    A field typed as `Count`, `Whole`, `Fraction`, `Positive` or `NonNegative` is held to that.
    `presets`, `named_presets`, `unused`, `adjustable` and `transient` add to those of the base
    classes.
    """

    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    steps: Count = 200_000  # The budget in env steps, over all envs.
    minutes: Positive | None = None  # A budget in wall time.
    seed: Whole = 0  # Seeds everything.
    device: str = "auto"  # cpu, cuda, cuda:N or mps. auto is the quickest for the net.
    out: str | None = None  # The run's folder. By default, a new one under runs/.
    resume: str | None = None  # Go on with the run in this folder. No other flag is needed.
    threads: Count = 1
    """CPU threads for torch, and for Atari's emulators. Small nets are quickest on one."""
    progress: bool = True  # Show a progress bar.
    config: str | None = None  # A TOML file of settings, named as the flags are. Flags win over it.
    preset: str | None = None  # One of the script's named groups of settings.
    dry_run: bool = False  # Check the settings and build everything, but write and train nothing.

    presets: ClassVar[Presets | PresetTable] = {}
    """Settings by env. A plain dict, unlike `Presets`, beats the defaults on every env."""
    named_presets: ClassVar[PresetTable] = {}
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
        named = named_preset(cls, settings.get("preset"))
        chosen = {**named, **settings}
        found = _preset(cls, env, bool(chosen.get("ram"))) | named
        protocol = (found | settings).get("protocol", getattr(cls, "protocol", None))
        if protocol == "standard" and has_built_in(cls, "protocol"):
            found |= _STANDARD_PROTOCOL
        return cls(**{**found, "env": env, **settings})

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
            limit = _sizes.BY_SETTING.get(name, math.inf)
            for size in value if isinstance(value, tuple | list) else [value]:
                if isinstance(size, int | float) and size > limit:
                    raise InputError(f"{flag} can be at most {limit:,}, not {size:,}.")


@dataclass(kw_only=True)
class TaskConfig(ScriptConfig):
    """The settings of a `Run` that scores its net in a way of its own, with no Gymnasium env."""

    name: str | None = None  # The run's label in plots and in its default folder's name.
    play: str | None = None  # Play the best policy in this folder, and do not train.
    video: str | None = None  # With --play, record into this .gif or .mp4 file.

    pass_mark: float | None = None  # The mean score that counts as solved. By default the env's.
    pass_margin: NonNegative = 0.0  # Stop when an evaluation is this far above the pass mark.
    eval_every: Count = 5000  # Env steps between evaluations.
    eval_episodes: Count = 20  # Episodes in an evaluation.
    eval_from: float | None = None
    """Save time by evaluating only while training episodes average at least this."""
    checkpoint_seconds: NonNegative = 60  # Time between checkpoints.
    stop_early: bool = True  # Stop at the pass mark. Without this a run uses its whole budget.
    init_from: str | None = None  # Start from the weights of the run in this folder.
    track: Literal["mlflow", "wandb"] | None = None
    """Copy the settings, curves and result to this tracker. Give it again with --resume."""

    adjustable: ClassVar[str] = "checkpoint_seconds pass_mark pass_margin stop_early"
    transient: ClassVar[str] = "play video track"

    def check(self) -> None:
        super().check()
        if self.video and not self.play:
            raise InputError("--video goes with --play DIR.")
        if self.play and self.resume:
            raise InputError("Give either --play or --resume, not both.")
        if self.play and built_in(self, "dry_run"):
            raise InputError("--dry-run checks a run that trains, so it does not go with --play.")


@dataclass(kw_only=True)
class RunConfig(TaskConfig):
    """The settings of a `Run` on a Gymnasium env."""

    n_envs: Count = 1  # Envs that are played side by side.
    clip_reward: bool = False  # Learn from rewards clipped to ±1. Reported scores stay real.
    episodic_life: bool = False  # Atari: a lost life ends the learner's episode.
    ram: bool = False  # Atari: observe the 128 bytes of RAM, not the screen.
    frame_size: Count = 84  # Atari: the side of the grey square that the screen is shrunk to.
    eval_max_steps: Count | None = None
    """Cut an evaluation episode here. By default at the env's time limit, or else at 2,000."""
    env_kwargs: Annotated[dict[str, Any], _JSON_FLAG] = field(default_factory=dict)
    """The env's own arguments, as in '{"size": 8}'."""
    wrapper: tuple[str, ...] = ()
    """Gymnasium wrappers for the env, as module:Class, innermost first. The flag may repeat."""
    masks: bool = False  # Choose only among the actions that the env's action mask allows.
    protocol: Literal["default", "standard"] = "default"
    """Atari: standard is sticky actions, no life signal and whole games (Machado et al. 2018)."""
    info_keys: tuple[str, ...] = ()
    """Numbers in the info of an episode's last step to log and evaluate, beside is_success."""

    adjustable: ClassVar[str] = "eval_max_steps info_keys"
    presets: ClassVar[Presets | PresetTable] = as_table(EVALUATION_PRESETS)
    handles_masks: ClassVar[bool] = False
    """Whether the script honours action masks. If it does not, --masks is refused."""

    def check(self) -> None:
        super().check()
        if built_in(self, "masks") and not self.handles_masks:
            raise InputError(
                "This script does not honour action masks, so it cannot take --masks. "
                "The agents of ptan2 train do."
            )


@dataclass(kw_only=True)
class PixelConfig(RunConfig):
    """Adds the choice of an encoder for images, which `Run.patch_encoder` follows."""

    pixels: Literal["conv", "patches"] = "conv"  # The Nature DQN's encoder, or a cheaper one.
    still: Fraction = 0.03
    """The share of a motionless object's brightness that the patch encoder sees. At 0 it sees
    only what moves."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """What the patch encoder multiplies in. auto is bfloat16 on a GPU that has it."""


@dataclass(kw_only=True)
class DatasetConfig(PixelConfig):
    """The settings of a `Run` that learns from `Run.load_dataset`. Its steps are gradient steps."""

    steps: Count = 10_000  # The budget in gradient steps.
    eval_every: Count = 1000  # Gradient steps between evaluations.
    pass_mark: float | None = None
    """Stop at this mean score. By default the mark is the data's mean, and does not stop a run."""
    dataset: str | None = None
    """A Minari id or folder, or an HDF5 or NPZ file. By default, offline.teacher_for plays."""
    data_steps: Count = 20_000  # Steps that it plays, when there is no --dataset.

    unused: ClassVar[str] = (
        "n_envs episodic_life eval_from replay_size warmup warmup_hold steps_per_update"
        " updates_per_collect"
    )
    adjustable: ClassVar[str] = "dataset"  # It may have moved. A checkpoint knows its content.


def describe_preset(config: ScriptConfig) -> str | None:
    """A line for each preset, with the defaults that it replaced and that nothing set again."""
    kind, chosen = type(config), built_in(config, "preset")
    named = named_preset(kind, chosen)
    by_env = _preset(kind, config.env, getattr(config, "ram", False))
    presets = {
        f"The preset for {config.env}": {k: v for k, v in by_env.items() if k not in named},
        f"The preset {chosen}": named,
    }
    lines = []
    for title, settings in presets.items():
        changes = [
            f"{name} {getattr(kind, name, None)} -> {value}"
            for name, value in settings.items()
            if getattr(config, name) == value != getattr(kind, name, None)
        ]
        lines += [f"{title} changed {', '.join(changes)}."] if changes else []
    return "\n".join(lines) or None


def named_preset(kind: type[ScriptConfig], name: str | None) -> dict[str, Any]:
    if name is None or not has_built_in(kind, "preset"):
        return {}
    known: PresetTable = {}
    for base in reversed(kind.__mro__):
        known |= vars(base).get("named_presets", {})
    if name not in known:
        hint = did_you_mean(name, known)
        choices = f"Choose from {', '.join(known)}." if known else "This script has none."
        raise InputError(f"There is no preset called {name!r}.{hint} {choices}")
    if unknown := sorted(known[name].keys() - {one.name for one in dataclasses.fields(kind)}):
        raise InputError(f"The preset {name} has a setting that its config lacks: {unknown[0]}.")
    return dict(known[name])


def _preset(kind: type[ScriptConfig], env: str, ram: bool) -> dict[str, Any]:
    keys, default_keys = _preset_keys(env, ram), _preset_keys(kind.env, getattr(kind, "ram", False))
    scripts = [base for base in kind.__mro__ if _is_a_script(base)]
    shown = {name for base in scripts for name, value in vars(base).items() if value is not None}
    found: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        presets = vars(base).get("presets", {})
        if base is RunConfig and isinstance(kind.presets, Presets):
            presets = EVALUATION_PRESETS
        if not isinstance(presets, Presets):
            for key in keys:
                found |= presets.get(key, {})
            continue
        known = [key for key in keys if key in presets.by_env]
        if set(known) - set(default_keys):
            found |= presets.common
        for key in known:
            settings = presets.by_env[key]
            names = _ENV_FACTS - shown if key in default_keys else settings.keys()
            found |= {name: value for name, value in settings.items() if name in names}
    fields = {one.name for one in dataclasses.fields(kind)}
    return {name: value for name, value in found.items() if name in fields}


def _is_a_script(base: type) -> bool:
    """A recipe is one, so that it gives the same run as a copy of it."""
    return base.__module__.startswith("ptan2.recipes.") or not base.__module__.startswith("ptan2.")


def _preset_keys(env: str, ram: bool) -> list[str]:
    if atari := atari_options(env):
        return ["atari", atari["game"], *(["ram"] if ram else [])]
    return ["not atari", env]


def names_in(kind: type[ScriptConfig], attribute: str) -> set[str]:
    """The settings that a config and its bases list under `attribute`."""
    return {
        name
        for base in kind.__mro__
        for name in vars(base).get(attribute, "").split()
        if name not in ADDED_SETTINGS or base.__module__ != __name__ or has_built_in(kind, name)
    }


def protocol_of(config: ScriptConfig) -> str:
    """The protocol's name, or "modified" if other settings have overridden a part of it."""
    protocol: str = built_in(config, "protocol")
    if protocol == "standard" and (
        any(getattr(config, name) != value for name, value in _STANDARD_PROTOCOL.items())
        or built_in(config, "env_kwargs")
        or built_in(config, "wrapper")
    ):
        return "modified"
    return protocol


def seed_for(config: ScriptConfig, purpose: str) -> int:
    """Unrelated seeds for each purpose, so that no evaluation replays a training episode."""
    return int(np.random.SeedSequence([config.seed, *purpose.encode()]).generate_state(1)[0]) >> 2
