"""What an agent is, and how observations reach its net."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ptan2._util import _nest
from ptan2._util._gym_types import Action, Observation
from ptan2._util._modes import Acting
from ptan2.devices import Device, pick_device, to_tensors

States = list[Observation] | np.ndarray | dict[str, Observation] | tuple[Observation, ...]
"""A list with one observation per env, or what a vector env returns: they are batched already."""
AgentStates = list[Any]
Preprocessor = Callable[[Any], Any]

CPU_DEVICE = pick_device("cpu")


def default_states_preprocessor(states: States) -> Any:
    """Observations as one tensor of the same dtype, or as a dict or tuple of such tensors.

    A tuple of plain numbers, as Blackjack has, counts as a vector.
    """
    if type(states) is list and len(states) == 1:  # One env: worth a short cut, as it is common.
        (state,) = states
        if type(state) is np.ndarray and state.dtype.kind in "biuf":
            return torch.from_numpy(state[None].copy())
    if isinstance(states, list | tuple) and not states:
        return torch.empty(0)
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


def _as_tensor(leaf: object) -> object:
    if not isinstance(leaf, np.ndarray):
        return leaf
    return torch.from_numpy(leaf if leaf.flags.carray else leaf.copy())


def _first_weight(model: object) -> Tensor | None:
    net = getattr(model, "__self__", model)
    if not isinstance(net, nn.Module):
        return None
    return next(chain(net.parameters(), net.buffers()), None)


class BaseAgent(ABC):
    """Chooses actions. It may keep one state per env, which a source resets with the episode."""

    def initial_state(self) -> Any:
        return None

    @abstractmethod
    def __call__(self, states: States, agent_states: AgentStates) -> tuple[Action, AgentStates]:
        """Return an action and the next agent state for each env."""


class ModelAgent(BaseAgent):
    """observations → preprocessor → model. The model's weights are saved with the model.

    Acting changes nothing in the model: BatchNorm uses its running statistics. Dropout is off if
    the agent does not explore. Every other layer stays in the mode that you put it in.

    Args:
        device: Where the model's inputs go. By default that is where its weights are, if it is a
            net or one of a net's methods, and otherwise the CPU.
    """

    def __init__(
        self, model: Callable[[Any], Any], device: Device | None, preprocessor: Preprocessor | None
    ) -> None:
        self.model = model
        self.preprocessor = preprocessor
        self._device = None if device is None else pick_device(device)
        # Moving a net keeps its parameter objects, so the agent follows a later `net.to(...)`.
        self._weight = _first_weight(model)

    @property
    def device(self) -> torch.device:
        """Where the model's inputs go."""
        if self._device is not None:
            return self._device
        return CPU_DEVICE if self._weight is None or self._weight.is_cpu else self._weight.device

    @device.setter
    def device(self, device: torch.device) -> None:
        self._device = device

    def _run_model(self, states: States) -> Any:
        with Acting(self.model, self._is_greedy()):
            return self.model(self._inputs(states))

    def _is_greedy(self) -> bool:
        """Whether the agent does not explore, and so has no use for dropout."""
        return False

    def _inputs(self, states: States) -> Any:
        return states if self.preprocessor is None else self._for_model(self.preprocessor(states))

    def _for_model(self, inputs: Any) -> Any:
        if not isinstance(inputs, Tensor):
            nested = isinstance(inputs, Mapping | tuple)
            return _nest.map_leaves(self._for_model, inputs) if nested else inputs
        if inputs.dtype is torch.float64 and isinstance(self.model, nn.Module):
            weight = next(self.model.parameters(), None)
            if weight is not None and weight.dtype is torch.float64:
                return inputs.to(self.device)
        return to_tensors(inputs, self.device)
