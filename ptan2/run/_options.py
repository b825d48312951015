"""Groups of settings that many methods share. A config lists those that it uses among its bases."""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypedDict

from ptan2.errors import InputError
from ptan2.replay import Store
from ptan2.run._values import Count, Fraction, NonNegative, Positive, Whole


@dataclass(kw_only=True)
class AtariOptions:
    """How an Atari game is played and shown."""

    episodic_life: bool = False  # A lost life ends the learner's episode.
    ram: bool = False  # Observe the 128 bytes of RAM, not the screen.
    frame_size: Count = 84  # The side of the grey square that the screen is shrunk to.
    protocol: Literal["default", "standard"] = "default"
    """standard is sticky actions, no life signal and whole games (Machado et al. 2018)."""


@dataclass(kw_only=True)
class PrecisionOptions:
    """What the wide layers of a net multiply in while it learns. `Run` follows it."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """What wide layers multiply in. auto is bfloat16 where it is quicker and learns as well."""

    learns_in_bfloat16: ClassVar[bool] = False
    """Whether the method has been seen to learn as well in it. Without this, auto is float32."""


@dataclass(kw_only=True)
class SpeedOptions(PrecisionOptions):
    """Adds whether updates are compiled, which `Run.make_update` follows."""

    compile: bool | None = None
    """Compile the updates, which takes 10 to 60 s. By default a run does if that will be repaid."""

    adjustable: ClassVar[str] = "compile"


@dataclass(kw_only=True)
class PixelOptions(PrecisionOptions):
    """The choice of an encoder for screens."""

    pixels: Literal["conv", "patches"] = "conv"  # The Nature DQN's encoder, or a cheaper one.
    still: Fraction = 0.03
    """The share of a motionless object's brightness that the patch encoder sees. At 0 it sees
    only what moves."""


@dataclass(kw_only=True)
class NetOptions(PixelOptions):
    """The finer points of a net, which `Run.encoder` follows, and of its optimizer."""

    layer_norm: bool = False  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.
    adam_eps: Positive = 1e-8  # Adam's ε.


@dataclass(kw_only=True)
class InputOptions:
    """Keeps the units of observations from mattering. `Run.encoder` follows it."""

    normalize_states: bool = True  # Standardise observations by their running statistics.


@dataclass(kw_only=True)
class UnitOptions(InputOptions):
    """Keeps the units of rewards from mattering too. `Run.standardize` follows it."""

    normalize_rewards: bool = True  # Scale rewards by the size of their returns, unless clipped.


@dataclass(kw_only=True)
class ActorCriticOptions(UnitOptions, NetOptions):
    """The finer points of an on-policy method's `nets.ActorCritic`."""

    tanh: bool = True  # Use tanh in the dense layers, and not ReLU.
    std: Positive = 0.5  # The first standard deviation of continuous actions, with bounds of ±1.


class Pace(TypedDict):
    warmup: int
    steps_per_update: float
    updates_per_collect: int


@dataclass(kw_only=True)
class ReplayOptions:
    """How a replay buffer is filled, and how often it is learned from."""

    replay_size: Count = 100_000  # Records in the replay buffer.
    store: Store = "frames"
    """What replay keeps of Atari screens. patches, for --pixels patches, is quickest on a CPU.
    With device, the DQN agents of ptan2 train keep frames on the GPU."""
    warmup: Whole = 1000  # Learning starts after this many random steps.
    warmup_hold: Count = 1  # Each of those random actions lasts this many steps, on average.
    steps_per_update: Positive = 1.0  # The training frequency: env steps per gradient step.
    updates_per_collect: Count = 1  # Gradient steps in a row, between two collections.

    @property
    def pace(self) -> Pace:
        """The keywords of a `BatchStream` that say when it collects and when it draws."""
        return Pace(
            warmup=self.warmup,
            steps_per_update=self.steps_per_update,
            updates_per_collect=self.updates_per_collect,
        )


@dataclass(kw_only=True)
class BonusOptions:
    """A reward for reaching what is new, which `Run.curiosity` makes."""

    bonus: Literal["none", "counts", "rnd", "icm"] = "none"
    """A reward for reaching what is new. Reported scores never include it."""
    learn_from: Literal["task", "both", "curiosity"] = "both"
    """With a bonus: learn from the task's reward, from both, or from the bonus alone."""
    bonus_scale: Positive = 1.0
    """The bonus of a first visit, or for rnd and icm of an average step at the start."""
    bins: Count = 20
    """counts: the parts that each dimension of a small, bounded observation is cut into."""
    bits: Count = 32  # counts: the length of the hash that any other observation is counted by.
    bonus_lr: Positive = 1e-3  # rnd, icm: the model's learning rate.
    bonus_every: Count = 32  # rnd, icm: env steps between the model's updates.


@dataclass(kw_only=True)
class TableOptions:
    """How to read logs that are a CSV table."""

    columns: tuple[str, ...] = ()
    """For logs in a CSV file: observation=a,b action=c reward=d, and any of episode=, terminated=,
    truncated= and next_observation=. By default each has the columns that are called after it."""


@dataclass(kw_only=True)
class LogOptions(TableOptions):
    """Learning from logs alone, which `Run.load_dataset` reads."""

    dataset: str | None = None
    """Learn only from these logs: a CSV, NPZ or HDF5 file, or a Minari dataset. Steps are then
    gradient steps. With --eval-episodes 0 the run needs no env."""

    adjustable: ClassVar[str] = "dataset"  # It may have moved. A checkpoint knows its content.
    acts_continuously: ClassVar[bool] = False
    """With no env: whether actions that were logged as whole numbers are amounts, not choices."""


@dataclass(kw_only=True)
class DemoOptions(TableOptions):
    """Starting from logs and going on online, which `Run.demonstrations` follows."""

    demos: str | None = None
    """Start from this logged play: a CSV, NPZ or HDF5 file, or a Minari dataset."""
    demo_updates: Whole = 1000  # --demos: gradient steps on the logs alone, before any play.
    imitation: NonNegative = 1.0  # --demos: the weight of staying near their actions.
    imitation_steps: Count = 500  # --demos: env steps after which that weight has halved.

    adjustable: ClassVar[str] = "demos"


def columns_of(config: object) -> dict[str, list[str]]:
    """Its --columns, as `offline.load` takes them."""
    columns: dict[str, list[str]] = {}
    for word in config.columns if isinstance(config, TableOptions) else ():
        role, equals, names = word.partition("=")
        if not (equals and names):
            raise InputError(f"--columns takes words such as observation=a,b, and not {word!r}.")
        columns.setdefault(role.strip(), []).append(names)
    return columns


def check_logs(config: object) -> None:
    """Refuse settings about logs that contradict each other, or that nothing would read."""
    if isinstance(config, TableOptions):
        dataset, demos = getattr(config, "dataset", None), getattr(config, "demos", None)
        if dataset and demos:
            raise InputError("Give --dataset to learn from logs alone, or --demos to go on online.")
        if columns_of(config) and not (dataset or demos):
            raise InputError("--columns describes a CSV file of logs, but none is given.")
