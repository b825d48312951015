"""--init-from: starting a run from the weights that another has learned."""

import contextlib
import operator
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ptan2 import checkpoint, envs, nets, units
from ptan2._data._random import separate_globals
from ptan2._data._saved_spaces import fits, laid_out_as
from ptan2._runs._folder import CHECKPOINT, read_config
from ptan2._util import _nest
from ptan2._util._gym_types import Space
from ptan2.agent import TargetNet
from ptan2.errors import InputError
from ptan2.evaluate import POLICY_FILE, Policy, load_policy
from ptan2.evaluate._export_check import random_batch
from ptan2.evaluate._policy import Which, read_policy_of
from ptan2.evaluate._policy_file import spaces_in
from ptan2.run._config import TaskConfig
from ptan2.run._origin import UNKNOWN_END, continued_folder

_TRIALS = 4
_ROUNDING = 0.05  # One of the two nets may compute in bfloat16.


def load_start(
    folder: Path, which: Which, net: nn.Module, parts: dict[str, Any], keep_background: bool
) -> None:
    """Give `net` the folder's policy, and other nets, such as critics, its latest ones.

    The running statistics that they learned under come along, and target nets then copy theirs.
    Optimizers, buffers, schedules and single numbers, such as a temperature, start afresh. Where
    `net` is the running average of a net that learns, that one starts from the policy too.
    `keep_background` is for patch encoders that the run made, which have theirs already.
    """
    followers = [part for part in parts.values() if isinstance(part, TargetNet)]
    learners = [part.model for part in followers if part.target_model is net]
    others = {
        name: part
        for name, part in parts.items()
        if _is_carried_over(part) and part not in learners
    }
    saved = _read(folder, CHECKPOINT, "parts") if others else {}
    for name, part in others.items():
        if isinstance(part, units.Standardizer):
            part.load_state_dict(saved.get(name, part.state_dict()))
        elif name in saved:
            _load(folder, name, part, saved[name], keep_background)
        else:
            warnings.warn(
                f"The run in {folder} has no {name}, so that starts afresh.", stacklevel=1
            )
    _, policy = read_policy_of(folder, which)
    for part in (net, *learners):  # Last, as it may share their layers.
        _load(folder, "net", part, dict(policy["weights"]), keep_background)
    _refuse_another_function(folder, which, net)
    for follower in followers:
        follower.sync()


def refuse_other_spaces(config: TaskConfig, observations: Space, actions: Space) -> None:
    """Weights may have the right shapes for spaces in which their numbers mean something else."""
    if not config.init_from or continued_folder(config):
        return
    try:
        trained = spaces_in(*read_policy_of(Path(config.init_from), "best"))
    except InputError:  # Loading will say what is wrong.
        return
    kinds = ("observations", "actions")
    for kind, old, new in zip(kinds, trained, (observations, actions), strict=True):
        if old is not None and not fits(old, new):
            raise InputError(
                f"The net in {config.init_from} does not fit this run's. Its {kind} are "
                f"{old!s:.200}, and the env's are {new!s:.200}."
            )


def spaces_for(config: TaskConfig, observations: Space, actions: Space) -> tuple[Space, Space]:
    """The env's spaces, as the net that this run loads was built for them."""
    seen = done = None
    start = Path(config.init_from) if config.init_from else None
    for folder in filter(None, (start, continued_folder(config))):
        with contextlib.suppress(InputError):  # Loading will say what is wrong, if it needs it.
            seen, done = spaces_in(*read_policy_of(folder, "best"))
    reordered = laid_out_as(done, actions)
    if reordered != actions and not continued_folder(config):
        raise InputError(
            f"The policy in {config.init_from} acts in {done}, so its actions would mean something "
            f"else in {actions}."
        )
    return laid_out_as(seen, observations), reordered if reordered == actions else actions


def _refuse_another_function(folder: Path, which: Which, net: nn.Module) -> None:
    """Weights of the right shapes may still have been learned between other activations."""
    with separate_globals(0):
        try:
            old = load_policy(folder, policy=which)
        except InputError:  # Only its own script can build it.
            return
        new = load_policy(folder, net=nets.plain_copy(net), policy=which)
    if old.observation_space is None:
        return
    for before, now in zip(_layer_outputs(old), _layer_outputs(new), strict=False):
        if (before - now).norm() > _ROUNDING * before.norm():
            raise InputError(
                f"With the weights in {folder}, this run's net computes something else than that "
                "run's did. Give the flags that shaped it, such as --tanh or --no-tanh."
            )


def _layer_outputs(policy: Policy) -> list[Tensor]:
    """What each layer with weights gives, for a few random observations."""
    if policy.teams:
        return [output for team in policy.teams.values() for output in _layer_outputs(team)]
    outputs: list[Tensor] = []

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            outputs.append(output.to(torch.float32, copy=True))

    for layer in policy.net.modules():
        if list(layer.parameters(recurse=False)):
            layer.register_forward_hook(note)
    batch = random_batch(policy.observation_space, _TRIALS, np.random.default_rng(0))
    with separate_globals(0):
        for row in range(_TRIALS):
            policy(_nest.map_leaves(operator.itemgetter(row), batch))
    return outputs


def start_background(folder: Path, env: str, resume: str | None) -> Tensor | None:
    """The background that a fine-tuned patch encoder has, or None if the run is to fit its own.

    On the same game it is the one that the weights were learned on. It must be known before the
    net is loaded, since the envs pack their screens against it.
    """
    if resume and Path(resume, CHECKPOINT).exists():
        weights = _read(Path(resume), CHECKPOINT, "parts").get("net", {})
    elif _game(read_config(folder)["settings"].get("env", "")) == _game(env):
        weights = _read(folder, POLICY_FILE, "weights")
    else:
        return None
    return next((one for name, one in weights.items() if name.endswith(".background")), None)


def _game(env: str) -> str:
    return str((envs.atari_options(env) or {}).get("game", env))


def _is_carried_over(part: Any) -> bool:
    if isinstance(part, nets.Normalizer | nets.RewardNormalizer | units.Standardizer):
        return True
    return isinstance(part, nn.Module) and any(weight.dim() > 1 for weight in part.parameters())


def _read(folder: Path, file: str, key: str) -> dict[str, Any]:
    if not (folder / file).is_file():
        raise InputError(f"--init-from needs a {file}, which {folder} lacks.")
    saved = checkpoint.read(folder / file)
    if not (isinstance(saved, dict) and isinstance(saved.get(key), dict)):
        raise InputError(f"{folder / file} is damaged: it has no {key}.")
    return dict(saved[key])


def _has_own_ends(head: nets.Categorical) -> bool:
    return not head.has_open_end and bool(head.support.abs().max() < UNKNOWN_END / 2)


def _load(
    folder: Path, name: str, net: nn.Module, weights: dict[str, Any], keep_background: bool
) -> None:
    for path, layer in net.named_modules():
        prefix = f"{path}.".replace("_orig_mod.", "").lstrip(".")
        # This run's range of returns holds. It stretches all values alike, so the policy stays.
        if isinstance(layer, nets.Categorical) and _has_own_ends(layer):
            weights[f"{prefix}support"] = layer.support
        if keep_background and isinstance(layer, nets.PatchEncoder):  # See `start_background`.
            saved = weights.get(f"{prefix}background")
            if saved is not None and saved.shape == layer.background.shape:
                weights[f"{prefix}background"] = layer.background
    try:
        nets.load_weights(net, weights)
    except InputError as error:
        raise InputError(
            f"The {name} in {folder} does not fit this run's. Give the flags that shaped it, such "
            f"as --agent, --hidden, --atoms and --masks, and an env with the same spaces. "
            f"{error!s:.300}"
        ) from error
