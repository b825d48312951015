"""Holding an exported file to the policy that it was made from."""

import string
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ptan2 import nets
from ptan2._data._saved_spaces import is_text
from ptan2._util import _nest
from ptan2._util._gym_types import Observation
from ptan2.errors import InputError
from ptan2.evaluate._formats import Runner
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._traceable import Traceable, as_tensor

# Neither is the size that the net was traced with.
_BATCH_SIZES = (1, 64)
_STEPS_WITH_MEMORY = 3
_TOLERANCE = 1e-3
# Scores that are closer than this share of their size may swap places by rounding alone.
_CLOSE_CALL = 1e-5
# An action near 0 is rounded as coarsely as its bounds are. It may be off by this share of them.
_SHARE_OF_BOUNDS = 1e-5
# A wider Box is taken to mean "any value", and is sampled near 0.
_WIDEST = 65_535


def random_batch(space: Any, size: int, random: np.random.Generator) -> Observation:
    """`size` observations of `space`, as arrays of its own dtypes."""
    if isinstance(space, spaces.Dict):
        return {key: random_batch(item, size, random) for key, item in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(random_batch(item, size, random) for item in space)
    if is_text(space):  # Of many lengths, so that batches differ in their width too.
        letters = list(string.ascii_lowercase)
        return np.array(["".join(random.choice(letters, 5 + 2 * row)) for row in range(size)])
    if isinstance(space, spaces.Box):
        low, high = (bound.astype(float).clip(-1e18, 1e18) for bound in (space.low, space.high))
        centre, reach = np.clip(0, low, high), np.where(high - low > _WIDEST, 3, np.inf)
        low, high = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
        values = random.uniform(low, high, (size, *space.shape))
        return (values if space.dtype.kind == "f" else values.round()).astype(space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return random.integers(2, size=(size, *space.shape), dtype=np.int8)
    count = space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n
    return (space.start + random.integers(count, size=(size, *space.shape))).astype(space.dtype)


def check(run: Runner, policy: Policy, module: Traceable) -> None:
    """Raise an `InputError` unless `run` acts as `policy` does.

    With a memory, each of the two carries its own from one step to the next.
    """
    space, random = policy.observation_space, np.random.default_rng(0)
    heads = [layer for layer in policy.net.modules() if isinstance(layer, nets.ContinuousPolicy)]
    rounding = _SHARE_OF_BOUNDS * max((head.radius.max().item() for head in heads), default=0)
    for size in _BATCH_SIZES:
        agent_states = [policy.agent.initial_state()] * size
        memory = np.array(agent_states) if module.recurrent else None
        for _ in range(_STEPS_WITH_MEMORY if module.recurrent else 1):
            batch = random_batch(space, size, random)
            rows = [_nest.map_leaves(lambda x, i=i: x[i], batch) for i in range(size)]
            actions, agent_states = policy.agent(rows, agent_states)
            inputs = _nest.map_leaves(as_tensor, module.inputs_for(batch, memory))
            outputs = run(inputs)
            if module.recurrent:
                memory = outputs.pop()
                _compare("memories", memory, np.array(agent_states), np.zeros(size, bool))
            with torch.no_grad(), _CloseCalls(size) as close_calls:
                module(*inputs)
            expected = _nest.stack(actions) if isinstance(actions, list) else actions
            for got, wanted in zip(outputs, _nest.leaves(expected), strict=True):
                _compare("actions", got, wanted, close_calls.rows, rounding)


def _compare(
    what: str, got: np.ndarray, wanted: np.ndarray, close_calls: np.ndarray, rounding: float = 0
) -> None:
    if got.shape != wanted.shape:
        fault = f"have the shape {list(got.shape)}, and the policy's have {list(wanted.shape)}"
    else:
        exact = wanted.dtype.kind != "f"
        slack = 0 if exact else rounding + _TOLERANCE * max(np.abs(wanted).max(), _TOLERANCE)
        same = np.isclose(got, wanted, rtol=0, atol=slack).reshape(len(got), -1).all(axis=1)
        wrong = np.count_nonzero(~same & ~close_calls)
        if not wrong:
            return
        fault = f"differ from the policy's for {wrong} of {len(got)} observations"
    raise InputError(
        f"The exported {what} {fault}, so nothing was written. "
        "A layer that draws random numbers, or keeps a state of its own, cannot be exported."
    )


class _CloseCalls(TorchFunctionMode):
    """Notes the rows in which rounding could decide an `argmax` or a `round`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.rows = np.zeros(size, bool)

    def __torch_function__(
        self, func: Callable[..., object], types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        kwargs = kwargs or {}
        if func is Tensor.round:
            self._note(args[0].frac().abs() - 0.5, args[0])
        elif func is Tensor.argmax:
            dim = args[1] if len(args) > 1 else kwargs.get("dim", kwargs.get("axis"))
            if dim is not None and args[0].shape[dim] > 1:
                best, second = args[0].topk(2, dim).values.unbind(dim)
                self._note(best - second, best)
        return func(*args, **kwargs)

    def _note(self, gaps: Tensor, sizes: Tensor) -> None:
        if gaps.shape[:1] == self.rows.shape:
            close = gaps.abs() < _CLOSE_CALL * sizes.abs()
            self.rows |= close.reshape(len(close), -1).any(dim=1).numpy()
