"""Closing the gaps in Dynamo's guards, which check before each call that a build still holds.

Where a build could differ from the eager update and no guard would notice, it is refused.
"""

import functools
import random

from torch import Tensor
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


def check_captured_values() -> None:
    """Look at each value that the function has read. Call it from a backend of Dynamo's."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    capture = InstructionTranslator.current_tx().output
    resolve = capture.resolve_source_value
    for guard in capture.guards:
        try:
            value = resolve(guard.originating_source)
        except Exception:  # It guards no value, but perhaps that an attribute is absent.
            continue
        if isinstance(value, random.Random) and value is not random._inst:
            raise CannotCompile("it draws from a random.Random, whose state torch would freeze")
        if isinstance(value, functools._lru_cache_wrapper):
            raise CannotCompile("it calls a cached function, whose cache torch would ignore")
        if guard.create_fn_name() == "CONSTANT_MATCH" and _is_tuple_that_can_change(value):
            raise CannotCompile("a layer has a list in a tuple, which torch takes for a constant")


def last_failure() -> str:
    """The condition that no longer held when Dynamo last captured an update again."""
    from torch._dynamo.utils import guard_failures

    report: str = guard_failures[compilable_step.__code__][-1]  # "build: condition (HINT: ...)"
    return report.splitlines()[0].partition(": ")[2].partition(" (HINT")[0]


def _is_tuple_that_can_change(value: object) -> bool:
    return isinstance(value, tuple) and any(
        isinstance(item, list | set) or _is_tuple_that_can_change(item) for item in value
    )
