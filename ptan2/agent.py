"""Agents turn a batch of observations into actions. `TargetNet` is a net's slow copy."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from ptan2 import _checks, _nest
from ptan2._random import Random
from ptan2._state import pack, restore, state_of, unpack
from ptan2.actions import ActionSelector, ProbabilityActionSelector
from ptan2.devices import Device, _to_numpy, pick_device, to_tensors
from ptan2.errors import InputError

__all__ = [
    "CPU_DEVICE",
    "ActorCriticAgent",
    "AgentStates",
    "BaseAgent",
    "DQNAgent",
    "NNAgent",
    "PolicyAgent",
    "Preprocessor",
    "RandomWarmup",
    "States",
    "TargetNet",
    "default_states_preprocessor",
    "float32_preprocessor",
]

States = list[Any] | np.ndarray | dict[str, Any] | tuple[Any, ...]
"""A list with one observation per env, or what a vector env returns: they are batched already."""
AgentStates = list[Any]
Preprocessor = Callable[[Any], Any]

CPU_DEVICE = torch.device("cpu")


def default_states_preprocessor(states: States) -> Any:
    """Observations as one tensor of the same dtype, or as a dict or tuple of such tensors.

    A tuple of plain numbers, as Blackjack has, counts as a vector.
    """
    if type(states) is list and len(states) == 1:  # One env: worth a short cut, as it is common.
        (state,) = states
        if type(state) is np.ndarray and state.dtype.kind in "biuf":
            return torch.from_numpy(state[None].copy())
    batch: Any = states
    if isinstance(states, list | tuple) and not isinstance(states, _nest.Batched):
        batch = _nest.stack(states)
    if isinstance(batch, tuple) and all(isinstance(x, np.ndarray) and x.ndim == 1 for x in batch):
        batch = np.stack(batch, axis=1)
    return _nest.map_leaves(_as_tensor, batch)


def float32_preprocessor(states: States) -> Any:
    """Like the default preprocessor, but every tensor is float32."""
    return _nest.map_leaves(
        lambda leaf: torch.as_tensor(leaf, dtype=torch.float32), default_states_preprocessor(states)
    )


def _as_tensor(leaf: Any) -> Any:
    if not isinstance(leaf, np.ndarray):
        return leaf
    return torch.from_numpy(leaf if leaf.flags.carray else leaf.copy())


class BaseAgent(ABC):
    """Chooses actions. It may keep one state per env, which a source resets with the episode."""

    def initial_state(self) -> Any:
        return None

    @abstractmethod
    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Any, AgentStates]:
        """Return an action and the next agent state for each env."""


class NNAgent(BaseAgent):
    """observations → preprocessor → model → `_net_filter` → selector → actions.

    Its `state_dict` holds the selector's state. The model's weights are saved with the model.
    """

    def __init__(
        self,
        model: Callable[[Any], Any],
        action_selector: ActionSelector,
        device: Device,
        preprocessor: Preprocessor | None,
    ) -> None:
        self.model = model
        self.action_selector = action_selector
        self.device = pick_device(device)
        self.preprocessor = preprocessor

    @abstractmethod
    def _net_filter(self, net_out: Any, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        """Split the model's output into the selector's scores and the next agent states."""

    def __call__(
        self, states: States, agent_states: AgentStates | None = None
    ) -> tuple[np.ndarray, AgentStates]:
        if agent_states is None:
            rows = _nest.leaves(states)[0] if isinstance(states, dict) else states
            agent_states = [None] * len(rows)
        with torch.set_grad_enabled(False):
            if self.preprocessor is not None:
                states = self._for_model(self.preprocessor(states))
            scores, agent_states = self._net_filter(self.model(states), agent_states)
        return self.action_selector(_to_numpy(scores)), agent_states

    def _for_model(self, inputs: Any) -> Any:
        if not isinstance(inputs, Tensor):
            nested = isinstance(inputs, Mapping | tuple)
            return _nest.map_leaves(self._for_model, inputs) if nested else inputs
        if inputs.dtype is torch.float64 and isinstance(self.model, nn.Module):
            weight = next(self.model.parameters(), None)
            if weight is not None and weight.dtype is torch.float64:
                return inputs.to(self.device)
        return to_tensors(inputs, self.device)

    def state_dict(self) -> dict[str, Any]:
        return {"selector": state_of(self.action_selector)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore(self.action_selector, state["selector"])


class DQNAgent(NNAgent):
    """For a model that returns Q-values, [B, A]."""

    def __init__(
        self,
        model: Callable[[Any], Any],
        action_selector: ActionSelector,
        device: Device = CPU_DEVICE,
        preprocessor: Preprocessor | None = default_states_preprocessor,
    ) -> None:
        super().__init__(model, action_selector, device, preprocessor)

    def _net_filter(self, net_out: Any, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        return net_out, agent_states


class PolicyAgent(NNAgent):
    """For a model that returns action probabilities, or logits if `apply_softmax` is set."""

    def __init__(
        self,
        model: Callable[[Any], Any],
        action_selector: ActionSelector | None = None,
        device: Device = CPU_DEVICE,
        apply_softmax: bool = False,
        preprocessor: Preprocessor | None = default_states_preprocessor,
    ) -> None:
        if action_selector is None:
            action_selector = ProbabilityActionSelector()
        super().__init__(model, action_selector, device, preprocessor)
        self.apply_softmax = apply_softmax

    def _net_filter(self, net_out: Any, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        return (net_out.softmax(dim=1) if self.apply_softmax else net_out), agent_states


class ActorCriticAgent(PolicyAgent):
    """For a model that returns (policy, value). Each env's agent state is its latest value."""

    def _net_filter(self, net_out: Any, agent_states: AgentStates) -> tuple[Tensor, AgentStates]:
        policy, values = net_out
        return super()._net_filter(policy, values.reshape(len(policy), -1).squeeze(1).tolist())


class RandomWarmup(BaseAgent):
    """Acts uniformly at random for the first `steps` env steps, and then hands over to `agent`.

    This fills a buffer with varied experience, and without the cost of running the net.

    Args:
        hold: The mean number of steps that a random action is kept for. Above 1 the agent
            gets further than by dithering, which matters where rewards are far away.
    """

    def __init__(
        self,
        agent: BaseAgent,
        action_space: spaces.Space[Any],
        steps: int,
        hold: int = 1,
        *,
        seed: int | None = None,
    ) -> None:
        bounded = isinstance(action_space, spaces.Box) and action_space.is_bounded()
        if not (bounded or isinstance(action_space, spaces.Discrete)):
            raise InputError(f"Random actions need a Discrete or bounded Box, not {action_space}.")
        self.agent = agent
        self._space: Any = action_space
        self._remaining = _checks.count("steps", steps, minimum=0)
        self._hold = _checks.count("hold", hold)
        self._held = np.zeros(0)
        self._random = Random(seed)

    def initial_state(self) -> Any:
        return self.agent.initial_state()

    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Any, AgentStates]:
        if self._remaining <= 0:
            return self.agent(states, agent_states)
        rows = len(agent_states)
        self._remaining -= rows
        actions = self._draw(rows)
        if self._hold > 1 and len(self._held) == rows:
            kept = self._random.uniform(rows) >= 1 / self._hold
            actions[kept] = self._held[kept]
        self._held = actions.copy()
        return actions, agent_states

    def _draw(self, rows: int) -> Any:
        space = self._space
        if isinstance(space, spaces.Discrete):
            return space.start + self._random.integers(int(space.n), rows)
        shares = self._random.uniform((rows, *space.shape))
        return (space.low + shares * (space.high - space.low)).astype(space.dtype)

    def state_dict(self) -> dict[str, Any]:
        return {
            "remaining": self._remaining,
            "held": pack(self._held),
            "random": self._random.state_dict(),
            "agent": state_of(self.agent),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._remaining, self._held = state["remaining"], unpack(state["held"])
        self._random.load_state_dict(state["random"])
        restore(self.agent, state["agent"])


class TargetNet:
    """A copy of `model` that changes only when it is synced, to hold bootstrap targets still.

    The copy is in eval mode, so that a forward pass neither moves BatchNorm's statistics nor
    drops units, and it takes no gradients.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.target_model: Any = copy.deepcopy(model).eval().requires_grad_(False)

    def sync(self) -> None:
        """Hard update: copy the model."""
        self.target_model.load_state_dict(self.model.state_dict())

    @torch.no_grad()
    def alpha_sync(self, alpha: float) -> None:
        """Soft update: target ← alpha * target + (1 - alpha) * model."""
        alpha = _checks.fraction("alpha", alpha)
        # Not state_dict(), which lists a shared tensor twice and so would blend it twice.
        olds = [*self.target_model.parameters(), *self.target_model.buffers()]
        for old, new in zip(olds, [*self.model.parameters(), *self.model.buffers()], strict=True):
            if old.is_floating_point():
                old.lerp_(new, 1 - alpha)
            else:
                old.copy_(new)

    def state_dict(self) -> dict[str, Any]:
        return dict(self.target_model.state_dict())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.target_model.load_state_dict(state)
