"""Action selectors: from a net's scores, [B, A], to one action per row, [B]."""

from abc import ABC, abstractmethod

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._random import Random
from ptan2._data._state import restore, state_of
from ptan2._util import _checks
from ptan2.errors import DivergedError, InputError
from ptan2.schedules import Linear

__all__ = [
    "ActionSelector",
    "ArgmaxActionSelector",
    "EpsilonGreedyActionSelector",
    "EpsilonTracker",
    "ProbabilityActionSelector",
]

# bfloat16 keeps 8 bits, so rounded probabilities can miss a sum of 1 by about this much.
_SUM_TOLERANCE = 0.02


class ActionSelector(ABC):
    @abstractmethod
    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Choose an action for each row of `scores`."""


class ArgmaxActionSelector(ActionSelector):
    """The action with the highest score."""

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return _checked(scores, "scores").argmax(1)  # type: ignore[no-any-return]


class EpsilonGreedyActionSelector(ActionSelector):
    """A uniformly random action with probability ε, and otherwise the choice of `selector`.

    An action whose score is -inf is illegal, and is left out of the random choice.
    """

    def __init__(
        self,
        epsilon: float = 0.05,
        selector: ActionSelector | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.selector = ArgmaxActionSelector() if selector is None else selector
        self._random = Random(seed)

    @property
    def epsilon(self) -> float:
        return self._epsilon

    @epsilon.setter
    def epsilon(self, value: float) -> None:
        self._epsilon = _checks.fraction("epsilon", value)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        actions = self.selector(scores)
        if len(actions) == 1:  # The same draws as below, without the cost of arrays.
            if self._random.number() < self._epsilon:
                actions[0] = self._explore(scores, [0])[0]
            return actions
        (explorers,) = (self._random.uniform(len(actions)) < self._epsilon).nonzero()
        if len(explorers):
            actions[explorers] = self._explore(scores, explorers)
        return actions

    def _explore(self, scores: np.ndarray, rows: np.ndarray | list[int]) -> np.ndarray:
        legal = np.asarray(scores)[rows] != -np.inf
        if legal.all():
            return self._random.integers(legal.shape[1], len(legal))
        return self._random.among(legal)

    def state_dict(self) -> State:
        return {
            "epsilon": self.epsilon,
            "random": self._random.state_dict(),
            "selector": state_of(self.selector),
        }

    def load_state_dict(self, state: State) -> None:
        self.epsilon = state["epsilon"]
        self._random.load_state_dict(state["random"])
        restore(self.selector, state["selector"])


class ProbabilityActionSelector(ActionSelector):
    """An action drawn from each row of probabilities."""

    _random = Random()  # For subclasses that do not call __init__, which PTAN's class lacks.

    def __init__(self, *, seed: int | None = None) -> None:
        self._random = Random(seed)

    def __call__(self, probs: np.ndarray) -> np.ndarray:
        probs = _checked(probs, "probabilities")
        cumulative = probs.cumsum(1, dtype=np.float64)
        totals = cumulative[:, -1:]
        if probs.min() < 0 or np.abs(totals - 1).max() > _SUM_TOLERANCE:
            raise InputError(
                "Each row of probabilities must be non-negative and sum to 1. "
                "If the net returns logits, give the agent apply_softmax=True."
            )
        draws = self._random.uniform(totals.shape) * totals
        return (cumulative > draws).argmax(1)  # type: ignore[no-any-return]

    def state_dict(self) -> State:
        return self._random.state_dict()

    def load_state_dict(self, state: State) -> None:
        self._random = Random()
        self._random.load_state_dict(state)


class EpsilonTracker:
    """Moves a selector's ε in a straight line, to reach `eps_final` at frame `eps_frames`."""

    def __init__(
        self,
        selector: EpsilonGreedyActionSelector,
        eps_start: float,
        eps_final: float,
        eps_frames: int,
    ) -> None:
        self.selector = selector
        self.eps_start = _checks.fraction("eps_start", eps_start)
        self.eps_final = _checks.fraction("eps_final", eps_final)
        self.eps_frames = eps_frames
        self.frame(0)

    def frame(self, frame: int) -> None:
        self.selector.epsilon = Linear(self.eps_start, self.eps_final, self.eps_frames)(frame)


def _checked(scores: np.ndarray, what: str) -> np.ndarray:
    array = np.asarray(scores)
    if array.ndim < 2:
        raise InputError(f"Expected {what} of shape [batch, actions], not {list(array.shape)}.")
    # argmax stops at the first NaN, and is several times quicker than isnan().any().
    top = array.item(array.argmax()) if array.size else 0
    if top != top:
        raise DivergedError(f"The {what} contain NaN: the network has diverged.")
    return array
