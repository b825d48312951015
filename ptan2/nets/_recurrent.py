"""A net with a memory, for envs where one observation does not tell the whole state."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ptan2._util import _nest, _sizes
from ptan2._util._gym_types import Observation
from ptan2.errors import InputError
from ptan2.nets._layer import Layer
from ptan2.nets._masks import MASK, OBSERVATION, takes_masks, with_mask, without_mask
from ptan2.records import Batch


class Recurrent(Layer):
    """states → `encoder` → a GRU of `size` → `head`. DRQN, Hausknecht and Stone 2015.

    A GRU's output is its whole memory, so what `head` sees is also what is carried to the next
    step. To `head`, that memory is the state: it may be any Q-net or policy. If it is a
    `masks.Masked`, the states come with their action masks, which go round the memory to `head`.
    """

    LARGEST_SIZE: ClassVar[int] = _sizes.MEMORY

    def __init__(self, encoder: Any, size: int, head: nn.Module) -> None:
        super().__init__()
        self.size = _sizes.limited("The size of a memory", size, self.LARGEST_SIZE)
        self.encoder = encoder
        self.gru = nn.GRU(encoder.out_features, self.size, batch_first=True)
        self.head: Any = head

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.gru.flatten_parameters()  # Copying splits the one block of memory that cuDNN needs.

    @property
    def takes_masks(self) -> bool:
        """Whether each state must come with its action mask."""
        return takes_masks(self.head)

    def forward(self, states: Observation, memory: Tensor) -> Tensor:
        """One step: the memory, [B, size], after it has taken in `states`."""
        features = self.encoder(without_mask(self.head, states))
        after: Tensor = self.gru(features.unsqueeze(1), memory.unsqueeze(0))[1]
        return after[0]

    def head_input(self, states: Observation, memory: Tensor) -> Observation:
        """What `head` acts on: the `memory` that has taken in `states`, with their masks if any."""
        return with_mask(self.head, memory, states)

    def unroll(self, batch: Batch) -> Batch:
        """From sequences to a batch of their real steps, with memories as states and next states.

        Each sequence starts from its stored memory. Older weights made that, so the burn-in
        steps refresh it first, without a gradient. Kapturowski et al. 2019.
        """
        if "burn_in_mask" not in batch.extras:
            raise InputError("A Recurrent net learns from the records of a SequenceSource.")
        mask, memory = batch.extras["mask"], batch.extras["memory"]
        rows = torch.arange(len(batch), device=mask.device)
        if burn_in := batch.extras["burn_in_mask"].shape[1]:
            with torch.no_grad():
                so_far = [memory.unsqueeze(1), self._run(batch.states, slice(burn_in), memory)]
            memory = torch.cat(so_far, dim=1)[rows, batch.extras["burn_in_mask"].sum(dim=1)]
        memories = self._run(batch.states, slice(burn_in, None), memory)
        row, time = mask.nonzero(as_tuple=True)

        def states_at(times: Tensor) -> Tensor | dict[str, Tensor]:
            if not self.takes_masks:
                return memories[row, times]
            action_masks = batch.states[MASK][row, burn_in + times]
            return {OBSERVATION: memories[row, times], MASK: action_masks}

        return Batch(
            states=states_at(time),
            actions=batch.actions[row, time],
            rewards=batch.rewards[row, time],
            discounts=batch.discounts[row, time],
            next_states=states_at(time + batch.extras["steps_ahead"][row, time]),
            weights=batch.weights[row],
            indices=batch.indices[row.numpy(force=True)],
            extras={},
        )

    def _run(self, states: Observation, times: slice, memory: Tensor) -> Tensor:
        """The memory after each of `times`, [B, T, size]."""

        def flat(leaf: Tensor | list[list[object]]) -> Tensor | list[object]:
            if isinstance(leaf, list):  # Packed screens, or text.
                return [item for sequence in leaf for item in sequence[times]]
            return leaf[:, times].flatten(0, 1)

        observations = _nest.map_leaves(flat, without_mask(self.head, states))
        features = self.encoder(observations).unflatten(0, (len(memory), -1))
        memories: Tensor = self.gru(features, memory.unsqueeze(0))[0]
        return memories
