"""Learning from replay or from a dataset, in whatever units the env has.

    encoder = nets.encoder_for(env.observation_space, normalize=True)
    ...
    standardize = units.Standardizer(net, target)
    for batch in batches:
        standardize(batch)
        ...

An on-policy loop has `ActorCritic.scale_rewards` and `ActorCritic.track_states` for the same job.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ptan2 import nets
from ptan2._data._protocols import State
from ptan2.agent import TargetNet
from ptan2.nets._normalize import lacks_statistics, limit_scales, track_during
from ptan2.records import Batch

__all__ = ["Standardizer"]

# Statistics take in fewer batches as they settle: up to each count of batches, one in so many.
_TRACKING_PERIODS = ((16, 1), (1024, 16), (math.inf, 64))


class Standardizer:
    """Call it on each batch, before the update. It does three things.

    - It updates each `nets.Normalizer` in the nets, which standardise their own inputs.
    - It scales the batch's rewards in place, by a `nets.RewardNormalizer`. The buffer keeps them
      as they were. Values are then on that scale too: divide by `reward_scale` for the env's.
    - It moves the open ends of each `nets.Categorical`'s support, so that no return is clipped.

    Args:
        parts: Nets that take states, and the `TargetNet`s of any nets.
        critics: Nets that take pairs (states, actions).
        rewards: Whether to scale rewards.

    Attributes:
        reward_normalizer: What scales them, or None.
        extra_return: If your targets add something to the rewards, such as entropy, set this to a
            function that gives how far that alone can take a return. Supports reach so far.
    """

    def __init__(
        self, *parts: nn.Module | TargetNet, critics: nn.Module | None = None, rewards: bool = True
    ) -> None:
        self._nets = [part for part in parts if isinstance(part, nn.Module)]
        self._targets = [part for part in parts if isinstance(part, TargetNet)]
        self._critics: list[nn.Module] = []
        if critics is not None:
            self._critics = list(critics) if isinstance(critics, nn.ModuleList) else [critics]
        everything = nn.ModuleList([*self._nets, *self._critics])
        everything.extend(target.target_model for target in self._targets)
        self._heads = [
            layer for layer in everything.modules() if isinstance(layer, nets.Categorical)
        ]
        if not rewards:
            self._heads = [head for head in self._heads if head.has_open_end]
        self.reward_normalizer = nets.RewardNormalizer() if rewards else None
        self._returns = torch.zeros(2)  # The lowest and the highest there can be, in env units.
        self._batches = 0
        self.extra_return: Callable[[], Tensor] | None = None

    @property
    def reward_scale(self) -> float:
        """What rewards are now multiplied by."""
        return 1.0 if self.reward_normalizer is None else float(self.reward_normalizer.scale)

    @torch.no_grad()
    def __call__(self, batch: Batch) -> None:
        scale = self.reward_normalizer
        if scale is not None and scale.scale.device != batch.rewards.device:
            scale.to(batch.rewards.device)
        period = next(period for count, period in _TRACKING_PERIODS if self._batches < count)
        if self._batches % period == 0:
            self._track(batch)
        self._batches += 1
        if self._heads:
            self._fit_supports(batch)
        if scale is not None:
            batch.rewards = scale(batch.rewards)
            if "one_step_reward" in batch.extras:
                batch.extras["one_step_reward"] = scale(batch.extras["one_step_reward"])

    def _track(self, batch: Batch) -> None:
        if self.reward_normalizer is not None:
            self.reward_normalizer.update(batch)
        is_first = self._batches == 0 and any(map(lacks_statistics, self._nets + self._critics))
        for net in self._nets:
            if isinstance(net, nets.Recurrent):
                track_during(net, partial(net.unroll, batch))
            else:
                nets.track_inputs(net, batch.states)
        for critic in self._critics:
            nets.track_inputs(critic, (batch.states, batch.actions))
        for target in self._targets:
            if is_first:
                target.sync()  # Until now it has had no statistics.
            limit_scales(target.target_model, target.model)

    def _fit_supports(self, batch: Batch) -> None:
        extremes = batch.returns_if_repeated().flatten()
        known = torch.cat([self._returns.to(extremes.device), extremes])
        self._returns = torch.stack(tuple(known.aminmax()))
        scale: Tensor | float = (
            1.0 if self.reward_normalizer is None else self.reward_normalizer.scale
        )
        ends = self._returns
        if self.extra_return is not None:
            reach = self.extra_return() / scale
            ends = torch.stack([ends[0].minimum(-reach), ends[1].maximum(reach)])
        for head in self._heads:
            head.fit_support(ends, scale)

    def state_dict(self) -> State:
        rewards = (
            None if self.reward_normalizer is None else dict(self.reward_normalizer.state_dict())
        )
        return {"batches": self._batches, "returns": self._returns, "rewards": rewards}

    def load_state_dict(self, state: State) -> None:
        self._batches, self._returns = state["batches"], state["returns"]
        if self.reward_normalizer is not None and state["rewards"] is not None:
            self.reward_normalizer.load_state_dict(state["rewards"])
