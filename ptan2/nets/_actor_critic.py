"""A policy and its value function as one net."""

import copy
import dataclasses
from typing import Any, Self

from torch import Tensor, nn
from torch.distributions import Distribution

from ptan2._util._gym_types import Observation
from ptan2.nets._encoders import MLP
from ptan2.nets._inputs import Chain
from ptan2.nets._layer import Layer
from ptan2.nets._masks import takes_masks, with_mask, without_mask
from ptan2.nets._normalize import Normalizer, RewardNormalizer, lacks_statistics, track_during
from ptan2.records import Rollout


class ActorCritic(Layer):
    """states → `shared` → `normalizer` → `actor`, which gives a distribution, and `critic`, [B, 1].

    Calling it gives the distribution alone, which is all that an agent needs. If `actor` is a
    `masks.Masked`, the states come with their action masks, which only the actor gets.
    """

    def __init__(
        self,
        shared: nn.Module,
        actor: nn.Module,
        critic: nn.Module,
        normalizer: Normalizer | None = None,
        reward_normalizer: RewardNormalizer | None = None,
    ) -> None:
        super().__init__()
        self.shared, self.actor, self.critic = shared, actor, critic
        self.normalizer, self.reward_normalizer = normalizer, reward_normalizer

    @classmethod
    def from_encoder(
        cls,
        encoder: Any,
        actor: nn.Module,
        critic: nn.Module,
        normalize_states: bool = False,
        reward_normalizer: RewardNormalizer | None = None,
    ) -> Self:
        """Put two heads on an encoder.

        They share one of your own, and one of images, which is costly. Otherwise they share no
        weights, since the critic's larger gradients would drown the actor's: the critic gets dense
        layers of its own, of the encoder's sizes. `normalize_states` then puts a `Normalizer`
        before the dense layers, unless the encoder has its own.
        """
        ours = isinstance(encoder, Chain) and isinstance(encoder.second, MLP)
        if not ours or list(encoder.first.parameters()):
            return cls(encoder, actor, critic, None, reward_normalizer)
        inputs, layers = encoder.first, encoder.second
        has_its_own = any(isinstance(layer, Normalizer) for layer in inputs.modules())
        critic_layers = copy.deepcopy(layers)
        for layer in critic_layers.layers:
            layer.reset_parameters()
        return cls(
            inputs,
            nn.Sequential(layers, actor),
            nn.Sequential(critic_layers, critic),
            Normalizer(inputs.out_features) if normalize_states and not has_its_own else None,
            reward_normalizer,
        )

    @property
    def takes_masks(self) -> bool:
        """Whether each state must come with its action mask."""
        return takes_masks(self.actor)

    def forward(self, states: Observation) -> Distribution:
        return self._policy(self._features(states), states)

    def value(self, states: Observation) -> Tensor:
        """[B]."""
        values: Tensor = self.critic(self._features(states))
        return values.squeeze(1)

    def both(self, states: Observation) -> tuple[Distribution, Tensor]:
        """The distribution and the values, for one pass through `shared`."""
        features = self._features(states)
        return self._policy(features, states), self.critic(features).squeeze(1)

    def scale_rewards(self, rollout: Rollout) -> Rollout:
        """Update the reward normalizer, if there is one, and put the rewards on its scale.

        A new net also gets its first statistics of observations here, before it learns anything.
        """
        if lacks_statistics(self):
            self.track_states(rollout.flat(rollout.states))
        return scaled(rollout, self.reward_normalizer)

    def track_states(self, states: Observation) -> None:
        """Update the observations' statistics, if any. That changes the policy, so learn first."""
        track_during(self, lambda: self.both(states))

    def _policy(self, features: Tensor, states: Observation) -> Distribution:
        actor = self.actor
        policy: Distribution = actor(with_mask(actor, features, states))
        return policy

    def _features(self, states: Observation) -> Tensor:
        features: Tensor = self.shared(without_mask(self.actor, states))
        if self.normalizer is not None:
            features = self.normalizer(features)
        return features


def scaled(rollout: Rollout, normalizer: RewardNormalizer | None) -> Rollout:
    """A copy with the rewards on the normalizer's scale, once that has taken them in."""
    if normalizer is None:
        return rollout
    normalizer.update(rollout)
    return dataclasses.replace(rollout, rewards=normalizer(rollout.rewards))
