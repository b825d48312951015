"""A policy as a file that runs without ptan2."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ptan2 import envs, nets
from ptan2._data._random import separate_globals
from ptan2._data._saved_spaces import describe_space
from ptan2._util import _nest
from ptan2._util._files import PathLike, replacing
from ptan2.devices import to_numpy
from ptan2.errors import InputError
from ptan2.evaluate._export_check import check, random_batch
from ptan2.evaluate._formats import FORMATS
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._traceable import Traceable, as_tensor, trace

_TEXT = "uint8 [batch, any width]: text in UTF-8, padded with zeros"


@dataclass(frozen=True)
class Exported:
    """What `export_policy` wrote.

    Attributes:
        inputs: In their order, each name with its dtype and shape, such as `float32 [batch, 4]`.
        outputs: The same for what the file returns.
        notes: What the program that uses the file must do itself.
    """

    path: Path
    inputs: dict[str, str]
    outputs: dict[str, str]
    notes: list[str]

    def __str__(self) -> str:
        width = max(map(len, [*self.inputs, *self.outputs]))
        lines = [f"Wrote {self.path}, which acts as the policy does on random observations."]
        for title, arrays in (("Inputs:", self.inputs), ("Outputs:", self.outputs)):
            lines += [title, *(f"  {name:{width}}  {kind}" for name, kind in arrays.items())]
        return "\n".join([*lines, *self.notes])


def export_policy(policy: Policy, path: PathLike) -> Exported:
    """Write `policy` as a .pt2 file for `torch.export.load`, or as an .onnx file.

    The file maps a batch of observations, as the env gives them, to actions in the env's own space.
    Its arguments are `observation`, then `action_mask` if the policy has masks, and then `memory`
    if it is recurrent. It returns `action`, and then `next_memory` if it is recurrent. A .pt2 file
    takes and returns dicts and tuples as they are. ONNX has a name for each of their arrays, such
    as `observation.goal`, and needs the "export" extra.

    The file is run and compared with the policy first. If that or anything else fails, nothing is
    written. The spaces are the policy's, or else those of `policy.make_env()`.
    """
    path = Path(path)
    policy._require_one_team()
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"An exported policy's name must end in .pt2 or .onnx, not {path.name!r}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder, so the policy cannot be written there.")
    form = FORMATS[path.suffix.lower()]()
    with separate_globals(0):
        policy = _for_export(policy)
        module = Traceable(policy).eval().requires_grad_(False)
        batch = random_batch(policy.observation_space, 2, np.random.default_rng(0))
        memory = np.array([policy.agent.initial_state()] * 2) if module.recurrent else None
        example = module.inputs_for(batch, memory)
        program = trace(module, example)
        result = module(*_nest.map_leaves(as_tensor, example))
        result = _nest.map_leaves(to_numpy, result if module.recurrent else (result,))
        inputs = _described(module.input_names, example)
        outputs = _described(module.output_names, result)
        content = form.write(program, list(inputs), list(outputs))
        check(form.load(content), policy, module)
    with replacing(path) as file:
        file.write(content)
    return Exported(path, inputs, outputs, list(_notes(policy, module)))


def _for_export(policy: Policy) -> Policy:
    """A copy that knows its spaces, and works on the CPU in float32."""
    if policy.observation_space is None and policy.env_options is None:
        raise InputError(
            "This policy has neither an env id nor an observation space. "
            "Set its observation_space to that of its env, and call evaluate.export_policy."
        )
    observation_space, action_space = policy._spaces()
    if describe_space(observation_space) is None:
        raise InputError(f"An exported policy takes only arrays and text, not {observation_space}.")
    portable = Policy(
        policy.net,
        policy.env_options,
        continuous=policy._continuous,
        action_space=action_space,
        observation_space=observation_space,
    )
    for layer in portable.net.modules():
        if isinstance(layer, nets.PatchEncoder):
            layer.use_float32()
    return portable


def _described(names: list[str], nests: tuple[object, ...]) -> dict[str, str]:
    described = {}
    for name, nest in zip(names, nests, strict=True):
        for full_name, array in _named_leaves(name, nest):
            shape = ", ".join(["batch", *map(str, array.shape[1:])])
            described[full_name] = _TEXT if array.dtype.kind == "U" else f"{array.dtype} [{shape}]"
    return described


def _named_leaves(name: str, nest: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(nest, np.ndarray):
        yield name, nest
        return
    for key, item in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
        yield from _named_leaves(f"{name}.{key}", item)


def _notes(policy: Policy, module: Traceable) -> Iterator[str]:
    options = policy.env_options or {}
    if options and envs.is_atari(options["env_id"]):
        yield "Atari's preprocessing is not in the file. It takes what envs.make gives."
    if wrappers := options.get("wrapper"):
        yield f"The file is for the env with its wrappers around it: {', '.join(wrappers)}."
    if module.masked:
        yield "In action_mask, 1 marks a legal action."
    if module.recurrent:
        yield "Begin each episode with a memory of zeros, and then pass next_memory back in."
