"""A policy and its value function on one memory."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from ptan2._util._gym_types import Observation
from ptan2.errors import InputError
from ptan2.nets._actor_critic import ActorCritic, scaled
from ptan2.nets._masks import without_mask
from ptan2.nets._normalize import lacks_statistics, track_during
from ptan2.nets._recurrent import Recurrent
from ptan2.records import Rollout


class RecurrentActorCritic(Recurrent):
    """A `Recurrent` net whose head is an `ActorCritic`. It has the same methods for learning.

    They take the states of a `RolloutSource` with `keep_memory`, and start from the memory that
    is stored with each. In a batch from `collect.sequence_minibatches`, the net works out the
    memories anew along each sequence, so that the gradient reaches back through time.
    """

    head: ActorCritic

    def __init__(self, encoder: Any, size: int, head: ActorCritic) -> None:
        super().__init__(encoder, size, head)
        # With torch's biases every unit forgets half of its value at each step, which leaves no
        # trace of an early cue to learn from. These last from 1 to about 50 steps.
        _, keep_gate, _ = self.gru.get_parameter("bias_hh_l0").detach().chunk(3)
        keep_gate.copy_(torch.linspace(-2, 4, self.size))

    def value(self, states: Observation) -> Tensor:
        """[B]."""
        return self.head.value(self._head_inputs(states))

    def both(self, states: Observation) -> tuple[Distribution, Tensor]:
        """The distribution and the values."""
        return self.head.both(self._head_inputs(states))

    def scale_rewards(self, rollout: Rollout) -> Rollout:
        """As `ActorCritic.scale_rewards`, with the head's reward normalizer."""
        if lacks_statistics(self):
            self.track_states(rollout.flat(rollout.states))
        return scaled(rollout, self.head.reward_normalizer)

    def track_states(self, states: Observation) -> None:
        """Update the observations' statistics, if any. That changes the policy, so learn first."""
        track_during(self, lambda: self.both(states))

    def _head_inputs(self, states: Observation) -> Observation:
        if not (isinstance(states, Mapping) and "state" in states and "memory" in states):
            raise InputError("This net learns from a RolloutSource that has keep_memory=True.")
        if "restarts" in states:
            memories = self._along_sequences(states["state"], states["memory"], states["restarts"])
        else:
            memories = self(states["state"], states["memory"])
        return self.head_input(states["state"], memories)

    def _along_sequences(self, states: Observation, stored: Tensor, restarts: Tensor) -> Tensor:
        """The memory after each step. Where `restarts` is true it goes on from the stored one."""
        features = self.encoder(without_mask(self.head, states))
        columns = (features.unflatten(0, restarts.shape), stored.unflatten(0, restarts.shape))
        by_time = [column.unbind(1) for column in (*columns, restarts.unsqueeze(2))]
        (weights,) = self.gru.all_weights
        memory, memories = by_time[1][0], []
        for inputs, stored_now, restart in zip(*by_time, strict=True):
            memory = torch.gru_cell(inputs, torch.where(restart, stored_now, memory), *weights)
            memories.append(memory)
        return torch.stack(memories, dim=1).flatten(0, 1)
