"""What scripts that train a net share beyond `Run`: its settings, and nets that fit the env."""

import copy
import functools
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import nets
from ptan2._random import separate_globals
from ptan2.agent import RandomAgent
from ptan2.collect import ExperienceSourceFirstLast
from ptan2.devices import fast_dtype
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast
from ptan2.run._config import RunConfig, seed_for
from ptan2.run._ranges import Fraction, Positive
from ptan2.run._run import Run

_RANDOM_STEPS = 1000


@dataclass(kw_only=True)
class NetConfig(RunConfig):
    gamma: Fraction = 0.99
    """The discount per step."""
    lr: Positive = 5e-4
    """Adam's learning rate."""
    adam_eps: Positive = 1e-8
    """Adam's ε."""
    hidden: tuple[int, ...] = (128, 128)
    """The sizes of the fully connected layers."""
    layer_norm: bool = False
    """Normalise each fully connected layer."""
    tanh: bool = False
    """Use tanh in them, not ReLU."""
    pixels: Literal["conv", "patches"] = "conv"
    """The encoder for images: the Nature DQN's convolutions, or the much cheaper patches."""
    still: Fraction = 0.03
    """How much the patch encoder sees of what does not move. 0 is motion only."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """What the patch encoder multiplies in. auto is bfloat16 on a GPU that has it."""


Config = TypeVar("Config", bound=NetConfig)


class NetRun(Run[Config]):
    """A `Run` that makes nets for its env. Whole nets come on the run's device."""

    def make_encoder(self) -> Any:
        """`nets.encoder_for` these observations, or a `PatchEncoder` with its background set."""
        config = self.config
        pixels = copy.deepcopy(self._patch_encoder) if config.pixels == "patches" else None
        return nets.encoder_for(
            self.observation_space, config.hidden, config.layer_norm, pixels, config.tanh
        )

    def make_policy(self) -> nn.Sequential:
        """From states to a distribution: a softmax, or a Gaussian for continuous actions."""
        encoder = self.make_encoder()
        return nn.Sequential(encoder, self._policy_head(encoder.out_features)).to(self.device)

    def make_actor(self) -> nn.Sequential:
        """From states to a score for each action, or to the action itself if it is continuous."""
        encoder = self.make_encoder()
        head: nn.Module
        if self._discrete:
            head = nn.Linear(encoder.out_features, self.action_count)
        else:
            space = self.require_continuous()
            head = nets.DeterministicPolicy(encoder.out_features, space.low, space.high)
        return nn.Sequential(encoder, head).to(self.device)

    def make_critic(self, outputs: int | None = None) -> nn.Sequential:
        """From a pair (states, actions) to a value, [B], or to [B, outputs]."""
        config, pairs = self.config, spaces.Tuple([self.observation_space, self.action_space])
        encoder = nets.encoder_for(pairs, config.hidden, config.layer_norm, tanh=config.tanh)
        critic = nn.Sequential(encoder, nn.Linear(encoder.out_features, outputs or 1))
        return (critic if outputs else critic.append(nn.Flatten(0))).to(self.device)

    def _policy_head(self, features: int, std: float = 1.0) -> nn.Module:
        if self._discrete:
            return nets.DiscretePolicy(features, self.action_count)
        space = self.require_continuous(bounded=False)
        return nets.GaussianPolicy(features, space.low, space.high, std)

    @functools.cached_property
    def _patch_encoder(self) -> nets.PatchEncoder:
        config, space = self.config, self.observation_space
        if space.dtype != np.uint8 or len(space.shape or ()) != 3:
            raise InputError(f"--pixels patches needs uint8 images, which {config.env} lacks.")
        # On a CPU most patches are skipped, which leaves too little arithmetic to gain on.
        pays = self.device.type != "cpu" and fast_dtype(self.device) is torch.bfloat16
        bfloat16 = pays if config.precision == "auto" else config.precision == "bfloat16"
        encoder = nets.PatchEncoder(space.shape or (), still=config.still, bfloat16=bfloat16)
        encoder.fit_background(np.stack([record.state for record in self._random_play()[::4]]))
        return encoder

    def _random_play(self) -> list[ExperienceFirstLast]:
        """A thousand random steps on an env of their own, to see what the env is like."""
        seed = seed_for(self.config, "random play")
        with separate_globals(seed):
            player = RandomAgent(self.action_space)
            source = ExperienceSourceFirstLast(
                self._plain_envs(count=1), player, 1.0, env_seed=seed
            )
            records = list(islice(source, _RANDOM_STEPS))
        source.pool[0].close()
        return records
