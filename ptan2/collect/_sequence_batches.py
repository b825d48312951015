"""Minibatches of a rollout for a net with a memory, which must see the steps in their order."""

import math
from collections.abc import Iterator
from operator import itemgetter

import torch

from ptan2._util import _checks, _nest
from ptan2.errors import InputError
from ptan2.records import Rollout
from ptan2.returns import Estimates


def sequence_minibatches(
    rollout: Rollout, steps: Estimates, size: int, length: int
) -> Iterator[Estimates]:
    """`steps.minibatches(size)`, but each batch is made of sequences of `length` steps in a row.

    The steps of all the envs are laid end to end in a ring, which is cut from a random place on.
    Nothing is padded: the last sequence is filled with steps that the first has too. A batch has
    `size // length` sequences, and at least one. Its columns hold them one after another.

    Its states gain `"restarts"`, [sequences, length]. That is true where a step does not follow
    from the one before it: at the start of a sequence, of an episode, and of an env's steps.

    Args:
        rollout: From a `RolloutSource` with `keep_memory`.
        steps: What `returns.estimate` made of it.
    """
    if not (isinstance(steps.states, dict) and "memory" in steps.states):
        raise InputError("Sequences need the rollouts of a source that has keep_memory=True.")
    length = min(_checks.count("length", length), len(steps))
    valid = rollout.valid
    # `steps` is ordered by time and then by env. The ring is ordered the other way.
    rows = (valid.flatten().cumsum(0) - 1).view_as(valid).T[valid.T]
    is_first = torch.cat([torch.ones_like(valid[:1]), rollout.ended[:-1]]).T[valid.T]

    count = math.ceil(len(steps) / length)
    places = (torch.randint(len(steps), ()) + torch.arange(count * length)) % len(steps)
    sequences = places.view(count, length)[torch.randperm(count)].to(valid.device)
    columns = (steps.states, steps.actions, steps.advantages, steps.returns, steps.extras)
    for chosen in sequences.split(max(_checks.count("size", size) // length, 1)):
        batch = Estimates(*_nest.map_leaves(itemgetter(rows[chosen.flatten()]), columns))
        batch.states["restarts"] = is_first[chosen]
        batch.states["restarts"][:, 0] = True
        yield batch
