"""Action masks, for envs in which only some actions are legal at each step.

`ActionMasks` puts the mask into the observation, so records, buffers and rollouts carry it as they
carry any other observation. `Masked` gives the illegal actions a score of -inf, which selectors
and targets never pick.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn import functional as F

from ptan2._data._protocols import State
from ptan2._util import _checks
from ptan2._util._gym_types import Env, Info, Observation, ResetResult, Space, StepResult, Wrapper
from ptan2.errors import InputError
from ptan2.nets import Layer, MultiCategorical
from ptan2.nets._masks import MASK, OBSERVATION, without_mask

__all__ = ["ActionMasks", "Masked", "inner_space", "mask_scores"]

_Item = TypeVar("_Item")


class ActionMasks(Wrapper, gym.utils.RecordConstructorArgs):
    """Observations as `{"observation": ..., "action_mask": ...}`, where 1 marks a legal action.

    The env may give its mask under the key `action_mask` of its observation, from a method
    `action_masks()`, or as `info["action_mask"]`. The first of these that it has is used. With none
    of them, `reset` raises an `InputError`.

    Actions must be `Discrete` or `MultiDiscrete`. For the second, the mask is the masks of the
    parts, end to end. Only the last state of an episode may have no legal action.
    """

    def __init__(self, env: Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._size = _mask_size(env.action_space)
        space = env.observation_space
        self._in_observation = isinstance(space, spaces.Dict) and MASK in space.spaces
        if isinstance(space, spaces.Dict) and self._in_observation:
            rest = _other_items(space.spaces)
            space = rest if isinstance(rest, spaces.Space) else spaces.Dict(list(rest.items()))
        self.observation_space = spaces.Dict(
            {OBSERVATION: space, MASK: spaces.MultiBinary(self._size)}
        )
        name = "action_masks"
        self._has_method = env.has_wrapper_attr(name) and callable(env.get_wrapper_attr(name))

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> ResetResult:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, info, ended=False), info

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if observation is not None or not terminated:  # Sources let a terminal state be None.
            observation = self._with_mask(observation, info, ended=terminated or truncated)
        return observation, reward, terminated, truncated, info

    def state_dict(self) -> State:
        """It has no state. Saying so lets a checkpoint hold that of the env inside."""
        return {}

    def load_state_dict(self, state: State) -> None:
        pass

    def _with_mask(self, observation: Observation, info: Info, ended: bool) -> dict[str, object]:
        if self._in_observation:
            observation, given = _other_items(observation), observation[MASK]
        elif self._has_method:
            given = self._call_method(ended)
        else:
            given = info.get(MASK)
        if given is None and not ended:
            raise InputError(
                "The env gives no action mask. It needs an 'action_mask' key in its observation, "
                "a method action_masks(), or info['action_mask'] at every reset and step."
            )
        mask = np.ones(self._size, np.int8) if given is None else self._checked(given)
        if not (ended or mask.any()):
            raise InputError("The env's mask leaves no legal action, but its episode goes on.")
        return {MASK: mask, OBSERVATION: observation}

    def _call_method(self, ended: bool) -> object:
        """sb3-contrib never asks about an episode's last state, so a method may well fail there."""
        try:
            return self.env.get_wrapper_attr("action_masks")()
        except Exception:
            if not ended:
                raise
            return None

    def _checked(self, given: object) -> np.ndarray:
        mask = _end_to_end(given)
        if len(mask) != self._size:
            raise InputError(
                f"The action mask has {len(mask)} entries, but {self.action_space} "
                f"needs {self._size}."
            )
        if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
            raise InputError(
                f"An action mask holds 1 for a legal action and 0 for any other, not {mask}."
            )
        return mask.astype(np.int8)


class Masked(Layer):
    """Feeds `net` the observation without its mask, and scores each illegal action -inf.

    `net` gives scores, such as Q-values, or a `Categorical` or `MultiCategorical` distribution.
    See `mask_scores` for the shapes of scores, and for `sizes`.
    """

    takes_masks = True  # As the head of a `Recurrent`, it is given the mask beside the memory.

    def __init__(self, net: nn.Module, sizes: Sequence[int] | None = None) -> None:
        super().__init__()
        self.net: Any = net
        self.sizes = None if sizes is None else [_checks.count("A size", size) for size in sizes]

    def forward(self, states: Mapping[str, Observation]) -> Any:
        output, mask = self.net(without_mask(self, states)), states[MASK]
        if isinstance(mask, tuple):  # The env's own, which no wrapper has joined.
            mask = torch.cat([part.reshape(part.shape[0], -1) for part in mask], dim=1)
        if isinstance(output, MultiCategorical):
            return output.with_logits(mask_scores(output.logits, mask, output.sizes))
        if isinstance(output, Categorical):
            logits = mask_scores(output.logits, mask, self.sizes)
            return Categorical(logits=logits, validate_args=False)
        return mask_scores(output, mask, self.sizes)


def mask_scores(scores: Tensor, mask: Tensor, sizes: Sequence[int] | None = None) -> Tensor:
    """`scores`, [B, A], with -inf wherever `mask`, [B, A], is 0.

    A row with no legal action keeps all its scores. That is the last state of an episode, whose
    value a discount of 0 must be able to cancel, and 0 · -inf would be NaN.

    For `MultiDiscrete` actions, `sizes` is the number of choices in each part, and that rule holds
    for each part. The scores may then also be [B, choices, parts], as a `Policy` takes them.
    """
    padded = sizes is not None and scores.dim() == 3
    if not padded and (scores.dim() != 2 or scores.shape[1:] != mask.shape[1:]):
        raise InputError(
            f"Scores of {list(scores.shape)} do not fit an action mask of {list(mask.shape)}."
        )
    parts = (mask != 0,) if sizes is None else (mask != 0).split(list(sizes), dim=1)
    illegal = [~legal & legal.any(dim=1, keepdim=True) for legal in parts]
    if not padded:
        return scores.masked_fill(torch.cat(illegal, dim=1), -math.inf)
    columns = [F.pad(part, (0, scores.shape[1] - part.shape[1]), value=True) for part in illegal]
    return scores.masked_fill(torch.stack(columns, dim=2), -math.inf)


def inner_space(space: Space) -> Space:
    """The space that the net inside `Masked` sees. A space without a mask is returned as it is."""
    masked = isinstance(space, spaces.Dict) and space.keys() == {OBSERVATION, MASK}
    return space[OBSERVATION] if isinstance(space, spaces.Dict) and masked else space


def _mask_size(space: Space) -> int:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum())
    raise InputError(f"Action masks need Discrete or MultiDiscrete actions, not {space}.")


def _other_items(items: Mapping[str, _Item]) -> _Item | dict[str, _Item]:
    """What is left of a dict observation, or of its space. If nothing is, the net sees the mask."""
    rest = {key: item for key, item in items.items() if key != MASK}
    if rest.keys() == {OBSERVATION}:
        return rest[OBSERVATION]
    return rest or items[MASK]


def _end_to_end(mask: object) -> np.ndarray:
    """Gymnasium gives a `MultiDiscrete` mask as a tuple with an array for each part."""
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_end_to_end(part) for part in mask])
    return np.asarray(mask).ravel()
