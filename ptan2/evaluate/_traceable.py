"""A policy as one torch module, from raw observations to the env's actions, and tracing it."""

import functools
import itertools
import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.export import Dim, ExportedProgram

from ptan2 import masks, nets
from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Observation
from ptan2.agent import mode_of
from ptan2.errors import InputError
from ptan2.evaluate._actions import NUMBERED, first_action
from ptan2.evaluate._policy import Policy

_LARGEST_INPUT = 1e18  # For a net that does not standardise it. Its square is still a float32.


class Traceable(nn.Module):
    """Does with tensors alone what `policy.agent` does partly in NumPy.

    It takes the observation, then the action mask if there is one, then the memory if there is one.
    It returns the action, or with a memory the action and the next memory.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.net: Any = policy.net
        self._action_space, self._first_action = policy.action_space, first_action(policy.net)
        self._continuous = policy._continuous
        space = policy.observation_space
        # An env's own observations may have those two keys, for a net that pays the mask no heed.
        honours_masks = any(getattr(layer, "takes_masks", False) for layer in self.net.modules())
        self.masked = honours_masks and space is not None and masks.inner_space(space) is not space
        self.recurrent = isinstance(self.net, nets.Recurrent)
        standardizes = any(isinstance(layer, nets.Normalizer) for layer in self.net.modules())
        self._largest = torch.finfo(torch.float32).max if standardizes else _LARGEST_INPUT
        self.input_names = ["observation"] + ["action_mask"] * self.masked
        self.output_names = ["action"]
        if self.recurrent:
            self.input_names.append("memory")
            self.output_names.append("next_memory")

    def inputs_for(self, states: Observation, memory: np.ndarray | None) -> tuple[object, ...]:
        """The arguments of a call, from a batch of what the policy observes."""
        inputs = (states["observation"], states["action_mask"]) if self.masked else (states,)
        return (*inputs, memory) if self.recurrent else inputs

    def forward(self, observation: Observation, *others: Tensor) -> object:
        states = _as_agents_give(
            {"observation": observation, "action_mask": others[0]} if self.masked else observation
        )
        states = _nest.map_leaves(self._finite, states)
        if not self.recurrent:
            return self._action(self.net(states))
        memory = self.net(states, others[-1].float())
        return self._action(self.net.head(self.net.head_input(states, memory))), memory

    def _finite(self, x: Tensor) -> Tensor:
        """A file cannot raise an error, and with NaN scores it might choose a forbidden action."""
        if not x.is_floating_point():
            return x
        return x.float().masked_fill(x.isnan(), 0).clamp(-self._largest, self._largest)

    def _action(self, output: Tensor | Distribution) -> object:
        if isinstance(output, Distribution):
            choice = mode_of(output)
        else:
            choice = output if self._continuous else output.argmax(1)
        space = self._action_space
        if isinstance(space, NUMBERED):
            offset = torch.tensor(np.asarray(space.start, np.int64) - self._first_action)
            choice = choice.reshape(choice.shape[0], *offset.shape) + offset
        return choice if space is None else _cast(choice, space)


def _as_agents_give(states: Observation) -> Observation:
    """A tuple of plain numbers counts as a vector."""
    if isinstance(states, tuple) and all(isinstance(x, Tensor) and x.dim() == 1 for x in states):
        dtype = functools.reduce(torch.promote_types, [x.dtype for x in states])
        states = torch.stack([x.to(dtype) for x in states], dim=1)  # ONNX would not promote them.
    return states


def _cast(choice: Any, space: Any) -> object:
    """To the shape, the dtype and the bounds of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: _cast(item, space[key]) for key, item in choice.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_cast, choice, space))
    choice, dtype = choice.reshape(choice.shape[0], *space.shape), getattr(torch, space.dtype.name)
    if isinstance(space, spaces.Box):
        if not _checks.is_continuous(space):
            choice = choice.round()
        # The float32 nearest to a bound of another dtype may lie outside it.
        exact = torch.float32 if dtype is torch.float32 else torch.float64
        low, high = (torch.tensor(bound, dtype=exact) for bound in (space.low, space.high))
        choice = choice.to(exact).maximum(low).minimum(high)
    return choice.to(dtype)


def as_tensor(array: np.ndarray) -> Tensor:
    """An input of the module. It takes text as bytes."""
    return torch.tensor(nets.TextEncoder.to_bytes(array) if array.dtype.kind == "U" else array)


def trace(module: Traceable, inputs: tuple[object, ...]) -> ExportedProgram:
    """A program for batches of any size. `inputs` need two rows, as torch fixes a size of 1."""
    batch, widths = Dim("batch"), (Dim(f"width_{number}") for number in itertools.count())

    def free_axes(array: np.ndarray) -> dict[int, object]:
        return {0: batch, 1: next(widths)} if array.dtype.kind == "U" else {0: batch}

    example = _nest.map_leaves(as_tensor, inputs)
    observation, *others = _nest.map_leaves(free_axes, inputs)
    shapes = (observation, tuple(others)) if others else (observation,)
    try:
        with warnings.catch_warnings():
            # A GRU notes its weights anew at each call, which changes nothing.
            warnings.filterwarnings("ignore", ".*_flat_weights")
            return torch.export.export(module, example, dynamic_shapes=shapes, strict=False)
    except Exception as error:
        cause = str(error).partition("\n")[0][:300]
        raise InputError(
            "torch.export cannot trace this net. Its layers must use tensor operations only, and "
            "must not branch on a tensor's values or on the size of the batch. That size is "
            "x.shape[0], as len(x) would fix it. "
            f"({type(error).__name__}: {cause})"
        ) from error
