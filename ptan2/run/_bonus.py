"""The settings of an exploration bonus, and making one that fits a run's env."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from gymnasium import spaces

from ptan2 import _nest, envs
from ptan2._random import separate_globals
from ptan2.errors import InputError
from ptan2.exploration import ICM, RND, Counts, Curiosity, Grid, Novelty, SimHash, Surprise
from ptan2.replay import FrameStorage
from ptan2.run._config import Presets, seed_for
from ptan2.run._nets import NetRun
from ptan2.run._presets import BONUS_PRESETS
from ptan2.run._ranges import Count, Positive

# Past this many dimensions, nearly every state would have a grid's cell to itself.
_GRID_LIMIT = 4


@dataclass(kw_only=True)
class BonusConfig:
    """Mix it into a run's config: `class Config(BonusConfig, DQNConfig)`."""

    bonus: Literal["none", "counts", "rnd", "icm"] = "none"
    """A reward for reaching what is new. Reported scores never include it."""
    learn_from: Literal["task", "both", "curiosity"] = "both"
    """With a bonus: learn from the task's reward, from both, or from the bonus alone."""
    bonus_scale: Positive = 1.0
    """The bonus of a first visit, or for rnd and icm of an average step at the start."""
    bins: Count = 20
    """counts: the parts that each dimension of a small, bounded observation is cut into."""
    bits: Count = 32
    """counts: the length of the hash that any other observation is counted by."""
    bonus_lr: Positive = 1e-3
    """rnd, icm: the model's learning rate."""
    bonus_every: Count = 32
    """rnd, icm: env steps between the model's updates."""

    presets: ClassVar[Presets] = BONUS_PRESETS


def make_curiosity(run: NetRun[Any]) -> Curiosity | None:
    """The `shaper` for a run with a `BonusConfig`, or None if it has no bonus."""
    config = run.config
    if config.bonus == "none":
        if config.learn_from == "curiosity":
            raise InputError(
                "--learn-from curiosity needs a --bonus, or there is no reward at all."
            )
        return None
    # Seeds of its own, so that with --learn-from task the run is the same as with no bonus.
    seed = seed_for(config, "bonus")
    with separate_globals(seed):
        novelty = _counts(run) if config.bonus == "counts" else _surprise(run, seed)
    return Curiosity(novelty, config.bonus_scale, config.learn_from)


def _counts(run: NetRun[Any]) -> Novelty:
    space = run.observation_space
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Counts()
    if isinstance(space, spaces.Box) and space.is_bounded() and space.low.size <= _GRID_LIMIT:
        return Counts(Grid(space, run.config.bins))
    examples = _nest.stack([record.state for record in run._random_play()[::4]])
    return Counts(SimHash(run.make_encoder(), examples, run.config.bits).to(run.device))


def _surprise(run: NetRun[Any], seed: int) -> Novelty:
    config = run.config
    encoder = run.make_encoder()
    if config.bonus == "rnd":
        target = run.make_encoder()
        for layer in target.modules():  # Patch encoders all start as copies of one.
            getattr(layer, "reset_parameters", bool)()
    model = RND(encoder, target) if config.bonus == "rnd" else ICM(encoder, run.action_space)
    return Surprise(
        model,
        lr=config.bonus_lr,
        every=config.bonus_every,
        storage=FrameStorage() if envs.is_atari(config.env) else None,
        device=run.device,
        seed=seed,
    )
