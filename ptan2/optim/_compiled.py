"""When to record an update, when to repeat the recording, and when to give up."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptan2._util import _nest
from ptan2.optim._adam import RecordableAdam
from ptan2.optim._programs import CannotCompile, Program, make_program
from ptan2.optim._recording import Recording, record
from ptan2.optim._watch import Watch
from ptan2.records import Batch

# Arguments may have this many shapes, and the recordings this many versions. Each is compiled.
_MOST_VERSIONS = 4
# A recorded update takes as long as several eager ones. It adds 1 to a debt that repeats pay off.
_MOST_DEBT, _REPAID = 12, 0.05
# The watch cannot see into everything, so now and then a new recording is compared with the old.
_FIRST_AUDIT, _LONGEST_AUDIT_GAP = 64, 4096

_SIMPLE = (bool, int, float, str, np.generic, type(None))
_BATCH_FIELDS = attrgetter(*(field.name for field in dataclasses.fields(Batch)))
_REQUIRES_GRAD = attrgetter("requires_grad")
_USE_A_TENSOR = "Keep what changes in a tensor, and write to that in place"


@dataclasses.dataclass(eq=False)
class _Version:
    """What is known of the update for arguments of one shape."""

    arguments: list[Tensor]  # Each call's are copied into these, which the recording reads.
    recording: Recording | None = None
    result: Any = None
    learned: Sequence[Tensor] = ()  # The weights that got a gradient.
    watch: Watch | None = None
    state: Any = None
    steady: bool = False  # The last two recordings were the same.
    program: Program | None = None
    debt: float = 0
    repeats: int = 0
    audit_gap: int = _FIRST_AUDIT


class CompiledUpdate:
    """`differentiate(*args)` and then the optimizer's step, by repeating a recording of them.

    Every call makes exactly one update, or raises `CannotCompile` before it has changed anything.
    """

    def __init__(
        self,
        loss_function: Callable[..., Any],
        differentiate: Callable[..., Any],
        optimizer: torch.optim.Optimizer,
    ) -> None:
        self._loss_function, self._differentiate = loss_function, differentiate
        self._optimizer = optimizer
        self._device = self._weights()[0].device
        self._versions: dict[Any, _Version] = {}
        self._codes: set[str] = set()
        # Any other optimizer makes its own step, after the recorded part.
        suits = RecordableAdam.suits(optimizer)
        self._adam = RecordableAdam(optimizer, self._device) if suits else None
        self.obstacle: str | None = None
        if self._device.type not in ("cpu", "cuda"):
            self.obstacle = f"only CPUs and CUDA are supported, and not {self._device.type}"

    def __call__(self, *args: Any) -> Any:
        if self.obstacle:
            raise CannotCompile(self.obstacle)
        tensors: list[Tensor] = []
        version = self._version_for(_describe(args, tensors), tensors)
        if tensors:
            torch._foreach_copy_(version.arguments, tensors)
        if self._adam and not self._adam.still_suits():
            self._adam = None
        if self._adam:
            self._adam.write_rates()
        change = self._change_in(version)
        if version.steady and not change and version.repeats < version.audit_gap:
            with self._without_autocast():
                result = self._repeat(version)
        else:
            result = self._record(version, args, tensors, change)
        if not self._adam:
            self._optimizer.step()
        return result

    def _version_for(self, description: Any, tensors: list[Tensor]) -> _Version:
        key = description, torch.is_autocast_enabled(self._device.type), torch.is_grad_enabled()
        version = self._versions.get(key)
        if version is None:
            if len(self._versions) == _MOST_VERSIONS:
                raise CannotCompile(
                    f"its arguments have had over {_MOST_VERSIONS} shapes or Python values. "
                    "Pass a number that changes as a tensor"
                )
            if any(tensor.requires_grad for tensor in tensors):
                raise CannotCompile("an argument needs a gradient")
            version = self._versions[key] = _Version([torch.empty_like(t) for t in tensors])
        return version

    def _change_in(self, version: _Version) -> str | None:
        if version.watch is None or version.recording is None:
            return None
        if name := version.watch.changed():
            return name
        same = self._state_of(version.recording) == version.state
        return None if same else "a tensor, or the optimizer's state,"

    def _state_of(self, recording: Recording) -> Any:
        """What the watch misses: `weight.data = ...`, freezing, and loading the optimizer."""
        weights, states = self._weights(), self._optimizer.state.values() if self._adam else ()
        return (
            self._adam,
            list(map(Tensor.data_ptr, recording.sources)),
            list(map(_REQUIRES_GRAD, weights)),
            list(map(id, weights)),
            [id(value) for state in states for value in state.values()],
        )

    def _without_autocast(self) -> contextlib.AbstractContextManager[Any]:
        """A recording holds the casts already. More would reach what was kept in float32."""
        kind = self._device.type
        active = torch.is_autocast_enabled(kind)
        return torch.autocast(kind, enabled=False) if active else contextlib.nullcontext()

    def _repeat(self, version: _Version) -> Any:
        if version.program is None and version.recording is not None:
            self._codes.add(version.recording.code)
            if len(self._codes) > _MOST_VERSIONS:
                raise CannotCompile(
                    f"what it computes has changed {_MOST_VERSIONS} times. {_USE_A_TENSOR}"
                )
            version.program = make_program(version.recording, self._device)
        outputs = version.program()  # type: ignore[misc]
        version.repeats += 1
        version.debt = max(version.debt - _REPAID, 0)
        for weight in self._weights():
            weight.grad = None
        for weight, gradient in zip(version.learned, outputs, strict=False):
            weight.grad = gradient
        return _refill(version.result, map(Tensor.clone, outputs[len(version.learned) :]))

    def _record(
        self, version: _Version, args: Any, tensors: list[Tensor], change: str | None
    ) -> Any:
        before, old_result = version.recording, version.result
        is_audit = version.steady and not change
        own_args = _refill(args, iter(version.arguments))
        writes = [tensor._version for tensor in version.arguments]
        returned: list[Tensor] = []
        descriptions = []

        def update() -> list[Tensor]:
            version.result = self._differentiate(*own_args)
            version.learned = [weight for weight in self._weights() if weight.grad is not None]
            if self._adam:
                self._adam.step()
            try:
                descriptions.append(_describe(version.result, returned, indices=False))
            except CannotCompile:
                returned.clear()
                self.obstacle = "it returns something other than tensors and numbers"
            gradients: list[Any] = [weight.grad for weight in version.learned]
            return gradients + returned

        if self._adam:
            self._adam.arrange_state()
        # It is taken first, so that whatever the function itself changes counts as a change.
        version.watch = Watch(self._loss_function)
        version.steady = False  # In case the function raises an error.
        recording = record(update, self._device)
        if writes != [tensor._version for tensor in version.arguments]:
            torch._foreach_copy_(tensors, version.arguments)
            self.obstacle = "it writes to its arguments"
        elif isinstance(recording, str):
            self.obstacle = recording
        elif version.watch.has_drawn():
            self.obstacle = "it draws random numbers from NumPy or Python, and not from torch"
        elif not self.obstacle:
            version.recording, version.state = recording, self._state_of(recording)
            version.steady = (
                before is not None
                and (before.code, before.addresses) == (recording.code, recording.addresses)
                and _describe(old_result, []) == descriptions[0]
            )
            self._judge(version, change, is_audit)
        if not returned:
            return version.result
        return _refill(version.result, map(Tensor.clone, returned))

    def _judge(self, version: _Version, change: str | None, is_audit: bool) -> None:
        if not version.steady:
            version.program = None
        if is_audit and not version.steady:
            self.obstacle = (
                "something that it reads has changed unnoticed, and up to "
                f"{version.repeats:,} updates have used the old value. {_USE_A_TENSOR}"
            )
        elif is_audit:
            version.audit_gap = min(4 * version.audit_gap, _LONGEST_AUDIT_GAP)
        else:
            version.debt += 1
            if version.debt > _MOST_DEBT:
                self.obstacle = f"{change or 'what it computes'} keeps changing. {_USE_A_TENSOR}"
        version.repeats = 0

    def _weights(self) -> list[Tensor]:
        return [weight for group in self._optimizer.param_groups for weight in group["params"]]


def _describe(value: Any, tensors: list[Tensor], indices: bool = True) -> Any:
    """Add the tensors in `value` to `tensors`, and return all else about it as a key.

    With `indices`, a batch's array of those is let through. A recording cannot make use of it.
    """
    if isinstance(value, Tensor):
        tensors.append(value)
        return value.shape, value.dtype, value.device, value.requires_grad
    if isinstance(value, Batch):
        parts: Sequence[Any] = _BATCH_FIELDS(value)
        if indices and isinstance(value.indices, np.ndarray):
            parts = tuple(part for part in parts if part is not value.indices)
    elif isinstance(value, tuple | list):
        parts = value
    elif isinstance(value, dict):
        parts = tuple(value.items())
    elif isinstance(value, _SIMPLE):
        return type(value), value
    else:
        raise CannotCompile(f"an argument holds {type(value).__name__}, and not only tensors")
    return type(value), *[_describe(part, tensors, indices) for part in parts]


def _refill(value: Any, tensors: Iterator[Tensor]) -> Any:
    return map_tensors(lambda _: next(tensors), value)


def map_tensors(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Apply `function` to each tensor in a nest that may also hold batches and lists."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, Batch):
        return Batch(*map_tensors(function, _BATCH_FIELDS(value)))
    if isinstance(value, list):
        return [map_tensors(function, item) for item in value]
    if isinstance(value, tuple | dict):
        return _nest.map_leaves(lambda leaf: map_tensors(function, leaf), value)
    return value
