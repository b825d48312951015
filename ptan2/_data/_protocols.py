"""What one package expects of a part that another package, or a user, has made."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

Item_co = TypeVar("Item_co", covariant=True)

State = dict[str, Any]
"""What a part's `state_dict` returns. `_state.pack` says which values it may hold."""


class Stateful(Protocol):
    """A part that a checkpoint can save."""

    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State, /) -> object: ...


class CountsSteps(Protocol):
    """What a handler asks of a source in order to tell the time."""

    @property
    def env_steps(self) -> int: ...


class ReportsEpisodes(CountsSteps, Protocol):
    """A source that also gives the reward and length of each episode that has ended."""

    def pop_rewards_steps(self) -> Sequence[tuple[float, int]]: ...


class Source(ReportsEpisodes, Stateful, Protocol[Item_co]):
    """An endless iterable of records or rollouts, which can be watched and saved."""

    def __iter__(self) -> Iterator[Item_co]: ...


@runtime_checkable
class ActsAhead(Protocol):
    """A source whose agent can choose its next actions before the envs need them."""

    def act_ahead(self) -> None: ...
