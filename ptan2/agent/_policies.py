"""Agents whose net gives the action itself, or a distribution to draw it from."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Normal, TransformedDistribution

from ptan2._data._protocols import State
from ptan2._data._state import restore, state_of
from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action
from ptan2.actions import ArgmaxActionSelector
from ptan2.agent._base import (
    AgentStates,
    ModelAgent,
    Preprocessor,
    States,
    default_states_preprocessor,
)
from ptan2.devices import Device, to_numpy
from ptan2.errors import DivergedError, InputError
from ptan2.nets import ContinuousPolicy, JointDistribution, MultiCategorical
from ptan2.nets._distributions import Softmax
from ptan2.noise import Noise

_DIVERGED = "The policy's output contains NaN: the network has diverged."


class DistributionAgent(ModelAgent):
    """Draws from the `torch.distributions` object that the model returns, by torch's generator.

    A Gaussian's draw is not clipped here, since a loss needs the probability of what was really
    drawn. `envs.ClipActions` keeps it within the env's bounds. Actions that are dicts or tuples
    come as a list, with one for each env.
    """

    def __init__(
        self,
        model: Callable[[Any], Distribution],
        device: Device | None = None,
        preprocessor: Preprocessor | None = default_states_preprocessor,
    ) -> None:
        super().__init__(model, device, preprocessor)

    def __call__(self, states: States, agent_states: Any = None) -> tuple[Action, AgentStates]:
        with torch.set_grad_enabled(False):
            policy = self._run_model(states)
            if not isinstance(policy, Distribution):
                raise InputError(
                    f"The model must return a torch distribution, not a {type(policy).__name__}."
                )
            # Off a CPU, a draw from NaN is an assert that ends CUDA. A Softmax would not notice it.
            if type(policy) is Softmax or self.device.type != "cpu":
                _check_probabilities(policy)
            try:
                return _for_envs(policy.sample()), agent_states
            except RuntimeError as error:
                if not any(words in str(error) for words in ("probability tensor", "std >= 0")):
                    raise
                raise DivergedError(_DIVERGED) from error


class CorrelatedAgent(ModelAgent):
    """Draws from the model's Gaussian, by noise that resembles that of the step before.

    Each draw still has the policy's distribution. But a body with inertia is pushed the same way
    for a while, and so gets to places that dithering never reaches. Hollenstein et al. 2024.

    Args:
        memory: The correlation between one step's noise and the next. Each env's latest noise is
            its agent state, and starts again with its episode.
    """

    def __init__(
        self,
        model: Callable[[Any], Distribution],
        memory: float,
        device: Device | None = None,
        preprocessor: Preprocessor | None = default_states_preprocessor,
    ) -> None:
        super().__init__(model, device, preprocessor)
        self._memory = _checks.fraction("memory", memory)

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Action, AgentStates]:
        with torch.set_grad_enabled(False):
            policy = self._run_model(states)
            mean, std = _finite(policy.mean), _finite(policy.stddev)
        noise = torch.randn(mean.shape, device="cpu").numpy()
        fresh = math.sqrt(1 - self._memory**2)
        if going := [row for row, last in enumerate(agent_states) if last is not None]:
            last = np.array([agent_states[row] for row in going])
            noise[going] = self._memory * last + fresh * noise[going]
        return mean + std * noise, list(noise)


class DeterministicAgent(ModelAgent):
    """The model's output plus `noise`, clipped to the bounds of `action_space`.

    Noise is in units of half the distance between the bounds, so one setting suits any env.
    Each env's latest noise is its agent state, and starts again with its episode.
    """

    def __init__(
        self,
        model: Callable[[Any], Tensor],
        action_space: spaces.Space[object],
        noise: Noise | None = None,
        device: Device | None = None,
        preprocessor: Preprocessor | None = default_states_preprocessor,
    ) -> None:
        self._space = cast(spaces.Box, action_space)
        if not (_checks.is_continuous(action_space) and self._space.is_bounded()):
            raise InputError(
                f"This agent needs continuous actions with bounds, not {action_space}."
            )
        super().__init__(model, device, preprocessor)
        self.noise = noise

    def initial_state(self) -> np.ndarray:
        return np.zeros(self._space.shape)

    def __call__(
        self, states: States, agent_states: AgentStates | None = None
    ) -> tuple[np.ndarray, AgentStates]:
        with torch.set_grad_enabled(False):
            actions = _finite(self._run_model(states))
        space = self._space
        if actions.shape[1:] != space.shape:
            raise InputError(f"The model gives actions of {actions.shape[1:]}, not {space.shape}.")
        noise = np.zeros(actions.shape) if agent_states is None else np.array(agent_states)
        if self.noise is not None:
            noise = self.noise(noise)
            actions = actions + noise * (space.high - space.low) / 2
        return actions.clip(space.low, space.high).astype(space.dtype), list(noise)

    def _is_greedy(self) -> bool:
        return self.noise is None

    def state_dict(self) -> State:
        return {"noise": state_of(self.noise)}

    def load_state_dict(self, state: State) -> None:
        restore(self.noise, state["noise"])


class GreedyAgent(ModelAgent):
    """Never explores. It takes the mode of a distribution, or the best of a row of scores.

    With `continuous`, a tensor from the model is the action itself. That is assumed
    if the model has a `nets.ContinuousPolicy` head.
    """

    def __init__(
        self,
        model: Callable[[Any], Distribution | Tensor],
        device: Device | None = None,
        preprocessor: Preprocessor | None = default_states_preprocessor,
        *,
        continuous: bool = False,
    ) -> None:
        super().__init__(model, device, preprocessor)
        layers = model.modules() if isinstance(model, nn.Module) else ()
        self.continuous = continuous or any(isinstance(layer, ContinuousPolicy) for layer in layers)
        self._best = ArgmaxActionSelector()

    def __call__(self, states: States, agent_states: Any = None) -> tuple[Action, AgentStates]:
        with torch.set_grad_enabled(False):
            output = self._run_model(states)
            if isinstance(output, Distribution):
                _check_probabilities(output)
                return _for_envs(mode_of(output)), agent_states
        return (_finite(output) if self.continuous else self._best(to_numpy(output))), agent_states

    def _is_greedy(self) -> bool:
        return True


def mode_of(policy: Distribution) -> Action:
    """The greedy action. For a transformed distribution it is the image of its base's mode."""
    try:
        return policy.mode
    except NotImplementedError:
        if not isinstance(policy, TransformedDistribution):
            raise InputError(f"To act greedily, give {type(policy).__name__} a `mode`.") from None
    action = mode_of(policy.base_dist)
    for transform in policy.transforms:
        action = transform(action)
    return action


def _check_probabilities(policy: Distribution) -> None:
    """The mode of a distribution over whole numbers would hide a NaN."""
    if isinstance(policy, Softmax):
        if not np.isfinite(to_numpy(policy.scores).max(axis=-1)).all():  # -inf bans an action.
            raise DivergedError(_DIVERGED)
    elif isinstance(policy, Categorical | MultiCategorical):
        _finite(policy.probs)
    elif isinstance(normal := getattr(policy, "base_dist", policy), Normal):
        _finite(normal.scale)
    elif isinstance(policy, JointDistribution):
        _nest.map_leaves(_check_probabilities, policy.parts)


def _for_envs(actions: Action) -> Action:
    """A tensor as an array, and a dict or tuple of tensors as a list with one such for each env."""
    if isinstance(actions, Tensor):
        return _finite(actions)
    columns = _nest.map_leaves(_finite, actions)
    count = len(_nest.leaves(columns)[0])
    return [_nest.map_leaves(partial(_row, env), columns) for env in range(count)]


def _row(env: int, column: np.ndarray) -> Action:
    """A `Box` of shape () holds arrays, while a `Discrete` holds plain numbers."""
    return column[env, ...] if column.dtype.kind == "f" else column[env]


def _finite(tensor: Tensor) -> np.ndarray:
    actions = to_numpy(tensor)
    if actions.dtype.kind == "f" and not np.isfinite(actions).all():
        raise DivergedError(_DIVERGED)
    return actions
