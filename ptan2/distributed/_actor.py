"""The acting side: it plays its own envs with its own copy of the agent."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cloudpickle
import torch
from torch import nn

from ptan2._random import GlobalGenerators, seed_globals
from ptan2.collect import ExperienceSourceFirstLast


@dataclass
class Chunk:
    records: list[Any]
    episodes: list[tuple[Any, int]]
    env_steps: int


def acting_core(agent: Any) -> Any:
    """The agent that holds the model, inside any wrappers such as `RandomWarmup`."""
    while not hasattr(agent, "model") and hasattr(agent, "agent"):
        agent = agent.agent
    return agent


def nets_of(agent: Any) -> nn.ModuleList:
    """Every net that would be sent along with `agent`, even from inside a lambda."""
    found: dict[nn.Module, None] = {}

    class Finder(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, nn.Module):
                return None
            found[value] = None
            return 0  # Look no further inside it.

    Finder(io.BytesIO()).dump(agent)
    return nn.ModuleList(found)


def weights_of(net: nn.Module) -> dict[str, Any]:
    """As arrays, which are quicker to send than tensors."""
    return {name: value.numpy(force=True) for name, value in net.state_dict().items()}


class RemotePlayer:
    """A worker's source, and the copy of the nets that plays it."""

    def __init__(self, source: Any, nets: nn.Module) -> None:
        self._source, self._nets = source, nets

    def _load_weights(self, weights: dict[str, Any]) -> None:
        self._nets.load_state_dict({k: torch.from_numpy(v) for k, v in weights.items()})

    def state_dict(self) -> dict[str, Any]:
        return {"source": self._source.state_dict(), "generators": GlobalGenerators().state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        with warnings.catch_warnings(action="ignore"):  # The learner has given the warning.
            self._source.load_state_dict(state["source"])
        GlobalGenerators().load_state_dict(state["generators"])


class Actor(RemotePlayer):
    def __init__(
        self, make_env: Callable[[], Any], agent: Any, nets: nn.Module, seed: int, **options: Any
    ) -> None:
        seed_globals(seed)
        super().__init__(ExperienceSourceFirstLast(make_env(), agent, **options), nets)
        self._core = acting_core(agent)

    def collect(self, count: int, weights: dict[str, Any] | None, epsilon: float | None) -> Chunk:
        if weights is not None:
            self._load_weights(weights)
        if epsilon is not None:
            self._core.action_selector.epsilon = epsilon
        before = self._source.env_steps
        records = list(islice(self._source, count))
        return Chunk(records, self._source.pop_rewards_steps(), self._source.env_steps - before)
