"""What actor-critic scripts share: the settings of rollouts, and their net."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from torch import nn

from ptan2 import nets
from ptan2.run._config import Presets
from ptan2.run._nets import NetConfig, NetRun
from ptan2.run._presets import ON_POLICY_PRESETS
from ptan2.run._ranges import Count, Fraction, Positive


@dataclass(kw_only=True)
class OnPolicyConfig(NetConfig):
    steps: Count = 1_000_000
    """The budget in env steps, over all envs."""
    n_envs: Count = 8
    """Envs that are played side by side."""
    hidden: tuple[int, ...] = (64, 64)
    """The sizes of the fully connected layers."""
    tanh: bool = True
    """Use tanh in them, not ReLU."""
    std: Positive = 0.5
    """Continuous actions: the policy's first spread, where the bounds are ±1."""
    normalize_states: bool = True
    """Scale observations by their running mean and spread. Images never are."""
    normalize_rewards: bool = True
    """Scale rewards by the running spread of their discounted sums."""
    rollout: Count = 16
    """Steps of each env between updates."""
    lam: Fraction = 0.95
    """GAE's λ: 0 trusts the critic after one step, and 1 only at the rollout's end."""

    presets: ClassVar[Presets] = ON_POLICY_PRESETS


Config = TypeVar("Config", bound=OnPolicyConfig)


class OnPolicyRun(NetRun[Config]):
    """A `NetRun` for an actor and a critic."""

    def make_actor_critic(self, head: Callable[[int], nn.Module] | None = None) -> nets.ActorCritic:
        """The two share an encoder of images, which is costly. Otherwise they share no layer.

        `head` makes the actor's end for a number of features. The default is `make_policy`'s.
        """
        config, encoder = self.config, self.make_encoder()
        features = encoder.out_features
        actor = self._policy_head(features, config.std) if head is None else head(features)
        critic = nn.Linear(features, 1)
        rewards = nets.RewardNormalizer(config.n_envs) if config.normalize_rewards else None
        inputs, layers = encoder.first, encoder.second
        if list(inputs.parameters()):
            return nets.ActorCritic(encoder, actor, critic, None, rewards).to(self.device)
        return nets.ActorCritic(
            inputs,
            nn.Sequential(layers, actor),
            nn.Sequential(self.make_encoder().second, critic),
            nets.Normalizer(inputs.out_features) if config.normalize_states else None,
            rewards,
        ).to(self.device)
