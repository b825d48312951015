"""Novelty from the error of a model that keeps learning."""

import numpy as np
import torch

from ptan2._data._protocols import State, Stateful
from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action, Observation
from ptan2.devices import Device, pick_device, to_tensors
from ptan2.exploration._models import ICM, RND
from ptan2.records import ExperienceFirstLast
from ptan2.replay import ArrayStorage, ExperienceReplayBuffer, Storage

# A model's error has no bound, and one huge reward would swamp the task's.
_LIMIT = 5.0


class Surprise:
    """The error of `model`, an `RND` or `ICM`, over its mean error so far, and at most 5.

    So it is about 1 at first, whatever the model's units, and fades where the model learns.

    Args:
        every: Steps between the model's updates.
        buffer_size: It learns from this many of the latest steps. From the very latest alone it
            would forget the others, and they would seem new again.
        storage: For that buffer. Stacked screens want a `FrameStorage`.
    """

    def __init__(
        self,
        model: RND | ICM,
        *,
        lr: float = 1e-3,
        batch_size: int = 64,
        every: int = 32,
        buffer_size: int = 20_000,
        storage: Storage | None = None,
        device: Device = "cpu",
        seed: int | None = None,
    ) -> None:
        self._device = pick_device(device)
        self.model = model.to(self._device)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.Adam(trained, _checks.positive("lr", lr), fused=True)
        self._batch_size = _checks.count("batch_size", batch_size)
        self._every = _checks.count("every", every)
        storage = ArrayStorage() if storage is None else storage
        self._buffer = ExperienceReplayBuffer(None, buffer_size, storage=storage, seed=seed)
        self._steps, self._error_sum = 0, 0.0

    def __call__(
        self, states: Observation, actions: Action, next_states: Observation
    ) -> np.ndarray:
        steps = states, actions, next_states
        with torch.no_grad():
            errors: np.ndarray = self.model(*to_tensors(steps, self._device)).numpy(force=True)
        self._error_sum += float(errors.sum())
        for i in range(len(errors)):
            state, action, reached = _nest.map_leaves(lambda leaf, i=i: leaf[i], steps)
            self._buffer.add(ExperienceFirstLast(state, action, 0.0, reached, discount=0.0))
            self._steps += 1
            if self._steps % self._every == 0:
                self._learn()
        mean = self._error_sum / self._steps + 1e-12
        return np.asarray(np.minimum(errors / mean, _LIMIT))

    @torch.enable_grad()
    def _learn(self) -> None:
        batch = self._buffer.sample_batch(self._batch_size, self._device)
        self._optimizer.zero_grad()
        self.model.loss(batch.states, batch.actions, batch.next_states).mean().backward()
        self._optimizer.step()

    def state_dict(self) -> State:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return parts | {"steps": self._steps, "error_sum": self._error_sum}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._steps, self._error_sum = state["steps"], state["error_sum"]

    def _parts(self) -> dict[str, Stateful]:
        return {"model": self.model, "optimizer": self._optimizer, "buffer": self._buffer}
