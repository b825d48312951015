"""An update under `torch.compile`, and the reasons for which it may have to run without.

torch's compiler takes seconds to import, so this module imports it only when it is needed.
"""

import contextlib
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Generic

import torch
from torch import Tensor, fx
from torch.distributions import Distribution

from ptan2.optim import _guards
from ptan2.optim._adam import AdamReader
from ptan2.optim._step import (
    CannotCompile,
    NotBuilt,
    Result,
    compilable_step,
    eager_step,
    map_tensors,
    weights_of,
)

Program = Callable[..., Sequence[Tensor]]

OLDEST_TORCH = "2.13"
# A new shape or Python value needs a new build, which may take a minute.
_MOST_BUILDS = 4

_DYNAMO_SETTINGS = {
    "trace_autograd_ops": True,  # The gradient and the step are in one graph with the loss.
    "allow_rnn": True,
    **_guards.STRICT_SETTINGS,
}
_INDUCTOR_OPTIONS = {
    "fallback_random": True,  # Draw the numbers that the eager update would.
    "compile_threads": 1,  # More would leave a pool of processes beside the run.
    "size_asserts": False,  # Dynamo has checked the shapes.
}
_DEVICE_OPTIONS = {
    "cpu": {"cpp_wrapper": True},  # Python between the kernels would cost as much as the kernels.
    "cuda": {"triton.cudagraphs": True},
}


class CompiledUpdate(Generic[Result]):
    """Every call makes exactly one update, or raises `CannotCompile` before it has begun one."""

    def __init__(
        self,
        loss_function: Callable[..., Result],
        optimizer: torch.optim.Optimizer,
        grad_clip: float | None,
        wait: int,
    ) -> None:
        self._loss_function, self._optimizer, self._grad_clip = loss_function, optimizer, grad_clip
        self._device = weights_of(optimizer)[0].device
        self._adam = AdamReader(optimizer, self._device)
        # The first step is always eager, so that the optimizer and lazy layers make their state.
        self._eager_steps = max(wait, 1)
        self._steps_made: int | None = None
        self._step: _CompiledFunction[tuple[Result, list[Tensor | None], bool]] | None = None

    def __call__(self, args: tuple[object, ...]) -> Result:
        if self._step is None:
            if self._steps_made is None:  # By now a resumed run has loaded its state.
                self._steps_made = _steps_of(self._optimizer)
            if self._steps_made < self._eager_steps:
                result = eager_step(self._loss_function, args, self._optimizer, self._grad_clip)
                self._steps_made += 1
                return result
            self._step = self._prepare()
        weights = weights_of(self._optimizer)
        _guards.check_hooks(weights)
        adam = self._adam.groups()
        outputs = self._step(self._loss_function, args, weights, adam, self._grad_clip)
        if self._device.type == "cuda":  # The next CUDA graph to run will reuse their memory.
            outputs = map_tensors(Tensor.clone, outputs)
        result, gradients, stepped = outputs
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        if not stepped:
            self._optimizer.step()
        return result

    def _prepare(self) -> "_CompiledFunction[tuple[Result, list[Tensor | None], bool]]":
        if torch.__version__ < OLDEST_TORCH:
            raise CannotCompile(f"it needs torch {OLDEST_TORCH}, and this is {torch.__version__}")
        if self._device.type not in _DEVICE_OPTIONS:
            raise CannotCompile(f"only CPUs and CUDA are supported, and not {self._device.type}")
        return _CompiledFunction(compilable_step, self._device)


def _steps_of(optimizer: torch.optim.Optimizer) -> int:
    """It is 0 for an optimizer that does not count them."""
    return max((int(state.get("step", 0)) for state in optimizer.state.values()), default=0)


class _CompiledFunction(Generic[Result]):
    """Runs `function` as one graph, or raises `CannotCompile` before any of it has run."""

    def __init__(self, function: Callable[..., Result], device: torch.device) -> None:
        # torch keeps builds with a function's code and limits their number. With a copy of the
        # code, updates share no limit, and the builds of each are freed with it.
        self._function = types.FunctionType(function.__code__.replace(), function.__globals__)
        self._run_a_build: Callable[..., Result] = torch._dynamo.run(self._function)
        self._backend = _Backend(device)

    def __call__(self, *args: object) -> Result:
        self._backend.started = False
        try:
            with _without_distribution_checks():
                try:
                    # Changing Dynamo's settings would add a fifth to a small net's update.
                    return self._run_a_build(*args)
                except NotBuilt:
                    pass
                return self._build_and_run(*args)
        except Exception as error:
            if self._backend.started:  # Weights may have moved, so it must not be tried again.
                raise
            raise CannotCompile(_reason_for(error)) from error

    def _build_and_run(self, *args: object) -> Result:
        with torch._dynamo.config.patch(_DYNAMO_SETTINGS):
            compiled: Callable[..., Result] = torch.compile(
                self._function, fullgraph=True, dynamic=False, backend=self._backend
            )
            return compiled(*args)


class _Backend:
    """Builds the graphs that Dynamo captures, and notes in `started` when one begins to run."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._builds = device, 0
        self.started = False

    def __call__(self, graph: fx.GraphModule, inputs: list[Tensor]) -> Program:
        if self._builds == _MOST_BUILDS:
            raise CannotCompile(
                f"shapes or Python values keep changing. After {_MOST_BUILDS} builds, this no "
                f"longer holds: `{_guards.last_failure()}`. Keep a number that changes in a tensor"
            )
        _guards.check_capture(graph)
        self._builds += 1
        _mark_addresses_fixed(graph)
        with _guards.keeping_scalar_tensors():
            program = build(graph, inputs, self._device)

        def run(*tensors: Tensor) -> Sequence[Tensor]:
            self.started = True
            return program(*tensors)

        return run


def build(graph: fx.GraphModule, inputs: list[Tensor], device: torch.device) -> Program:
    """Inductor's code for the graph: C++ on a CPU, and Triton in a CUDA graph on a GPU."""
    inductor: Callable[..., Program] = torch._dynamo.lookup_backend("inductor")
    options = _INDUCTOR_OPTIONS | _DEVICE_OPTIONS[device.type]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about torch's own internals.
        return inductor(graph, inputs, config_patches=options)


def _mark_addresses_fixed(graph: fx.GraphModule) -> None:
    """Do what torch's `mark_static_address` does, for each tensor but the call's arguments.

    Otherwise a CUDA graph would copy a whole replay buffer at each call, and refuse to write to
    Adam's state. torch captures the graph again if one of these tensors does move.
    """
    from torch._dynamo.source import get_local_source_name

    for node in graph.graph.find_nodes(op="placeholder"):
        if get_local_source_name(node._dynamo_source) != "args":
            node.meta.setdefault("tensor_dict", {})["_dynamo_static_input_type"] = "unguarded"


@contextlib.contextmanager
def _without_distribution_checks() -> Iterator[None]:
    """They cannot be captured. Left alone, `torch.compile` would switch them off for good."""
    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)


def _reason_for(error: Exception) -> str:
    from torch._inductor.exc import InvalidCxxCompiler

    cause = getattr(error, "inner_exception", error)  # Dynamo wraps the errors of a build.
    if isinstance(cause, CannotCompile):
        return str(cause)
    if isinstance(cause, NotBuilt):  # As under a dispatch mode, or TORCH_COMPILE_DISABLE=1.
        return "torch.compile is switched off here"
    if isinstance(cause, InvalidCxxCompiler):
        return "there is no C++ compiler. Install one, such as g++"
    first_line = str(cause).strip().partition("\n")[0].rstrip(".")
    reason = f"torch.compile failed with {type(cause).__name__}: {first_line}"
    if stack := getattr(error, "real_stack", None):
        reason += f" (at {stack[-1].filename}:{stack[-1].lineno})"
    return reason
