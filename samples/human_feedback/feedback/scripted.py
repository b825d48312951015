"""A stand-in for a person, who wants CartPole's cart on the right, which the env never asks."""

from pathlib import Path

from torch import Tensor

from feedback.store import Clips, Label, Labels
from ptan2.errors import InputError

__all__ = ["label", "pleased"]


def label(folder: Path) -> int:
    """Give each pair that has no label one, for the clip that is further right on average."""
    clips, labels = Clips.load(folder), Labels(folder)
    if clips.env != "CartPole-v1":
        raise InputError(f"The scripted labeller knows only CartPole-v1, not {clips.env}.")
    done = {one.pair for one in labels.all()}
    places = clips.states[..., 0].mean(dim=1).view(-1, 2).tolist()
    new = [
        Label(pair, "left" if left > right else "right", "scripted")
        for pair, (left, right) in enumerate(places)
        if pair not in done
    ]
    labels.add(*new)
    return len(new)


def pleased(states: Tensor) -> Tensor:
    """Whether the cart is clearly on the right. The track runs from -2.4 to 2.4."""
    return states[..., 0] > 0.5
