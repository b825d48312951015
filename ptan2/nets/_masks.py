"""Passing action masks round the body of a net, to a head that takes them.

`ptan2.masks` puts the masks into the observations, and has such a head.
"""

from collections.abc import Mapping

from torch import Tensor, nn

from ptan2._util._gym_types import Observation
from ptan2.errors import InputError

OBSERVATION, MASK = "observation", "action_mask"


def takes_masks(head: nn.Module) -> bool:
    return bool(getattr(head, "takes_masks", False))


def without_mask(head: nn.Module, states: Observation) -> Observation:
    """The part of `states` that is for the layers before `head`."""
    if not takes_masks(head):
        return states
    if not (isinstance(states, Mapping) and OBSERVATION in states and MASK in states):
        raise InputError(
            "This net needs each observation with its action mask. "
            "Wrap the env in ptan2.masks.ActionMasks."
        )
    return states[OBSERVATION]


def with_mask(head: nn.Module, features: Tensor, states: Observation) -> Tensor | dict[str, Tensor]:
    """The input of `head`, from the `features` that the earlier layers made of `states`."""
    return {OBSERVATION: features, MASK: states[MASK]} if takes_masks(head) else features
