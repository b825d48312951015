"""Closing the gaps in Dynamo's guards, which check before each call that a build still holds.

Where a build could differ from the eager update and no guard would notice, it is refused.
"""

import contextlib
import functools
from collections.abc import Iterator

from torch import SymFloat, Tensor, fx
from torch.nn.modules import module

from ptan2.optim._step import CannotCompile, compilable_step

STRICT_SETTINGS = {
    "use_numpy_random_stream": True,  # Otherwise torch's generator would stand in for NumPy's.
    # By default Dynamo saves time by not looking for these changes.
    "skip_nnmodule_hook_guards": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
}


def check_hooks(weights: list[Tensor]) -> None:
    """Dynamo follows a layer's own hooks, but not these."""
    if any(weight._backward_hooks or weight._post_accumulate_grad_hooks for weight in weights):
        raise CannotCompile("a weight has a hook on its gradient")
    if module._has_any_global_hook():
        raise CannotCompile("there is a hook on all modules")


def check_capture(graph: fx.GraphModule) -> None:
    """Look at the graph, and at each value that the function has read. It runs in a backend."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    capture = InstructionTranslator.current_tx().output
    if capture.random_calls:
        raise CannotCompile("it draws random numbers from Python, and not from torch")
    if any(isinstance(node.meta.get("example_value"), SymFloat) for node in graph.graph.nodes):
        raise CannotCompile("it reads a tensor's value in Python, as .item() does")
    for guard in capture.guards:
        try:
            value = capture.resolve_source_value(guard.originating_source)
        except Exception:  # It guards no value, but perhaps that an attribute is absent.
            continue
        if isinstance(value, functools._lru_cache_wrapper):
            raise CannotCompile("it calls a cached function, whose cache torch would ignore")
        if guard.create_fn_name() == "CONSTANT_MATCH" and _is_tuple_that_can_change(value):
            raise CannotCompile("a layer has a list in a tuple, which torch takes for a constant")


@contextlib.contextmanager
def keeping_scalar_tensors() -> Iterator[None]:
    """Switch off the pass that takes a float64 scalar tensor for a Python float.

    It drops the writes to such a tensor. Its real work is on floats that `check_capture` refuses.
    """
    from torch.fx.passes import _tensorify_python_scalars as scalar_pass

    is_enabled = scalar_pass._is_tensorify_enabled
    scalar_pass._is_tensorify_enabled = lambda: False  # type: ignore[assignment]
    try:
        yield
    finally:
        scalar_pass._is_tensorify_enabled = is_enabled


def last_failure() -> str:
    """The condition that no longer held when Dynamo last captured an update again."""
    from torch._dynamo.utils import guard_failures

    report: str = guard_failures[compilable_step.__code__][-1]  # "build: condition (HINT: ...)"
    return report.splitlines()[0].partition(": ")[2].partition(" (HINT")[0]


def _is_tuple_that_can_change(value: object) -> bool:
    return isinstance(value, tuple) and any(
        isinstance(item, list | set) or _is_tuple_that_can_change(item) for item in value
    )
