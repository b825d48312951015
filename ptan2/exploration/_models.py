"""Models that err more on steps unlike those that they were trained on. `Surprise` trains them.

Calling one on (states, actions, next states) gives each step's error, [B], and `loss` gives what
to minimise. An encoder is any module with `out_features`, such as `nets.encoder_for` makes.
"""

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional as F

from ptan2._util import _checks
from ptan2._util._gym_types import Action, Observation
from ptan2.errors import InputError
from ptan2.nets import MLP, Normalizer


def projected(encoder: nn.Module, features: int, bias: bool = True) -> nn.Sequential:
    """The encoder, and then a linear layer with this many outputs."""
    width = getattr(encoder, "out_features", None)
    if width is None:
        raise InputError(f"An encoder needs out_features, which {type(encoder).__name__} lacks.")
    return nn.Sequential(encoder, nn.Linear(width, features, bias))


class RND(nn.Module):
    """Random network distillation: predict what a fixed, random net makes of the state reached.

    That is a function of the state alone, so chance in the env surprises nobody. The random
    net's outputs are standardised, since they barely vary as they come. Burda et al. 2019.
    """

    def __init__(self, predictor: nn.Module, target: nn.Module, features: int = 32) -> None:
        super().__init__()
        if predictor is target:
            raise InputError("RND needs two encoders: one to train, and one to leave random.")
        self.predictor = projected(predictor, features)
        self.target = projected(target, features)
        self.target.requires_grad_(False)
        self.normalizer = Normalizer(features)

    def forward(self, states: Observation, actions: Action, next_states: Observation) -> Tensor:
        return self._errors(next_states, self.target(next_states))

    def loss(self, states: Observation, actions: Action, next_states: Observation) -> Tensor:
        targets = self.target(next_states)
        self.normalizer.update(targets)
        return self._errors(next_states, targets)

    def _errors(self, states: Observation, targets: Tensor) -> Tensor:
        errors: Tensor = self.predictor(states) - self.normalizer(targets)
        return errors.square().mean(dim=1)


class ICM(nn.Module):
    """The intrinsic curiosity module: predict the next state's features from these and the action.

    The features are trained only to tell which action led from one state to the next, so they
    leave out what the agent cannot affect. Pathak et al. 2017.

    Args:
        beta: The forward model's share of the loss. The rest is the inverse model's.
    """

    def __init__(
        self,
        encoder: nn.Module,
        action_space: spaces.Space[object],
        features: int = 32,
        beta: float = 0.2,
    ) -> None:
        super().__init__()
        self._discrete = isinstance(action_space, spaces.Discrete)
        if not (self._discrete or _checks.is_continuous(action_space)):
            raise InputError(f"ICM needs discrete or continuous actions, not {action_space}.")
        self._width = spaces.flatdim(action_space)
        self._start = int(getattr(action_space, "start", 0))
        self._beta = _checks.fraction("beta", beta)
        self.features = projected(encoder, features)
        self.inverse_model = MLP(2 * features, (128,), self._width)
        self.forward_model = MLP(features + self._width, (128,), features)

    def forward(self, states: Observation, actions: Tensor, next_states: Observation) -> Tensor:
        before, after = self.features(states), self.features(next_states)
        return self._errors(before, self._encoded(actions), after)

    def loss(self, states: Observation, actions: Tensor, next_states: Observation) -> Tensor:
        before, after = self.features(states), self.features(next_states)
        guess, taken = self.inverse_model(torch.cat([before, after], dim=1)), self._encoded(actions)
        if self._discrete:
            misses = F.cross_entropy(guess, taken, reduction="none")
        else:
            misses = (guess - taken).square().sum(dim=1) / 2
        return torch.lerp(misses, self._errors(before, taken, after), self._beta)

    def _errors(self, before: Tensor, actions: Tensor, after: Tensor) -> Tensor:
        """With a gradient into the features, making them constant would be the easy way out."""
        guess: Tensor = self.forward_model(torch.cat([before.detach(), actions], dim=1))
        return (guess - after.detach()).square().sum(dim=1) / 2

    def _encoded(self, actions: Tensor) -> Tensor:
        if self._discrete:
            actions = F.one_hot(actions.long() - self._start, self._width)
        return actions.reshape(len(actions), -1).float()
