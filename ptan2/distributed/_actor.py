"""The acting side: it plays its own envs with its own copy of the agent."""

import math
import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ptan2._data._protocols import Source, State
from ptan2._data._random import GlobalGenerators, seed_globals
from ptan2.agent import BaseAgent
from ptan2.collect import ExperienceSourceFirstLast
from ptan2.collect._steppers import Envs
from ptan2.distributed._copies import reseed
from ptan2.distributed._frames import FrameSender, Message
from ptan2.errors import InputError
from ptan2.records import Batch, ExperienceFirstLast

Priority = Callable[[Batch], Tensor]


def acting_core(agent: object) -> Any:
    """The agent that holds the model, inside any wrappers such as `RandomWarmup`."""
    while not hasattr(agent, "model") and hasattr(agent, "agent"):
        agent = agent.agent
    return agent


def weights_of(net: nn.Module) -> dict[str, np.ndarray]:
    """As arrays, which are quicker to send than tensors."""
    return {name: _as_array(value) for name, value in net.state_dict().items()}


def numpy_lacks(dtype: torch.dtype) -> bool:
    """True of bfloat16 and the 8-bit floats."""
    return dtype.is_floating_point and dtype not in (torch.float16, torch.float32, torch.float64)


def _as_array(tensor: Tensor) -> np.ndarray:
    """float32 holds the smaller floats exactly, and loading turns them back."""
    return (tensor.float() if numpy_lacks(tensor.dtype) else tensor).numpy(force=True)


class RemotePlayer:
    """A worker's source, and the copy of the nets that plays it."""

    def __init__(self, source: Source[Any], nets: nn.Module) -> None:
        self._source, self._nets = source, nets
        self.pool = getattr(source, "pool", ())

    def _load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self._nets.load_state_dict({k: torch.from_numpy(v) for k, v in weights.items()})

    def state_dict(self) -> State:
        return {"source": self._source.state_dict(), "generators": GlobalGenerators().state_dict()}

    def load_state_dict(self, state: State) -> None:
        with warnings.catch_warnings(action="ignore"):  # The learner has given the warning.
            self._source.load_state_dict(state["source"])
        GlobalGenerators().load_state_dict(state["generators"])


@dataclass
class ActorSetup:
    """Everything that an actor is made from. It is pickled whole, so `nets` stay the agent's."""

    make_env: Callable[[], Envs]
    agent: BaseAgent
    priority: Priority | None
    nets: nn.Module
    options: dict[str, Any]
    chunk_size: int


class Actor(RemotePlayer):
    """The same on a local process and on Ray.

    Args:
        first: The first actor keeps the agent's random generators. Later ones reseed them, so
            that each explores differently.
    """

    def __init__(self, setup: ActorSetup, seed: int, first: bool, saved: State | None) -> None:
        seed_globals(seed)
        if not first:
            reseed(setup.agent, seed)
        source = ExperienceSourceFirstLast(
            setup.make_env(), setup.agent, env_seed=seed, **setup.options
        )
        super().__init__(source, setup.nets)
        self._setup = setup
        # A frame is shown again, at the latest, when its next state has become a state.
        gap = len(source.agent_states) * source.steps_count
        self._sender = FrameSender(memory=1 + math.ceil(gap / setup.chunk_size))
        if saved is not None:
            self.load_state_dict(saved)

    def collect(self, weights: bytes | None, epsilon: float | None) -> Message:
        """The next chunk's (records, finished episodes, env steps)."""
        if weights is not None:
            self._load_weights(pickle.loads(weights))
        if epsilon is not None:
            acting_core(self._setup.agent).action_selector.epsilon = epsilon
        source, before = self._source, self._source.env_steps
        records = list(islice(source, self._setup.chunk_size))
        if self._setup.priority is not None:
            _set_priorities(records, self._setup.priority)
        return self._sender.encode((records, source.pop_rewards_steps(), source.env_steps - before))


@torch.no_grad()
def _set_priorities(records: list[ExperienceFirstLast], priority: Priority) -> None:
    values = priority(Batch.from_records(records))
    if values.shape != (len(records),):
        raise InputError(f"priority must give a value for each record, not {list(values.shape)}.")
    for record, value in zip(records, values.abs().tolist(), strict=True):
        vars(record)["priority"] = value  # It is frozen, but nobody has seen it yet.
