"""What a policy file holds, and the checks that it passes when it is read."""

from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from torch import Tensor

from ptan2 import checkpoint, masks, tabular  # noqa: F401  (A file may name their layers.)
from ptan2._data import _migrations
from ptan2._data._saved_spaces import SavedSpace, space_from
from ptan2._util._files import check_version
from ptan2._util._gym_types import Space
from ptan2.errors import InputError
from ptan2.nets._blueprint import Blueprint

VERSION = 2
INPUTS_BY_DTYPE, INPUTS_BY_BOUNDS = 1, 2


class SavedActing(TypedDict):
    version: int
    kind: Literal["greedy", "continuous"]
    action_space: SavedSpace | None  # Only if the net's choices must be moved into it.
    inputs: int
    max_steps: NotRequired[int | None]


class SavedPolicy(TypedDict):
    acting: SavedActing
    blueprint: Blueprint | None
    weights: dict[str, Tensor]
    env: dict[str, Any] | None  # The keywords of `envs.make`.


def read_policy(path: Path) -> SavedPolicy:
    saved = checkpoint.read(path)
    if not isinstance(saved, dict) or saved.keys() != SavedPolicy.__required_keys__:
        raise InputError(f"{path} is a ptan2 file, but not a policy.")
    saved = _migrations.policy(saved)
    acting, weights, env = saved["acting"], saved["weights"], saved["env"]
    check_version(path, acting.get("version"), VERSION)
    if not acting.keys() >= SavedActing.__required_keys__:
        raise InputError(f"{path} is damaged: it does not say how its net acts.")
    if not isinstance(kind := acting["kind"], str) or kind not in ("greedy", "continuous"):
        raise InputError(f"{path} acts in an unknown way, {kind!r}. Upgrade ptan2.")
    if not (isinstance(weights, dict) and all(isinstance(name, str) for name in weights)):
        raise InputError(f"{path} is damaged: its weights have no names.")
    if not (env is None or (isinstance(env, dict) and isinstance(env.get("env_id"), str))):
        raise InputError(f"{path} is damaged: its env has no id.")
    if env is not None:
        wrappers = env.get("wrapper", ())
        if not (isinstance(wrappers, list | tuple) and all(isinstance(w, str) for w in wrappers)):
            raise InputError(f"{path} is damaged: its env's wrappers are not a list of names.")
    return SavedPolicy(acting=acting, blueprint=saved["blueprint"], weights=weights, env=env)


def spaces_in(path: Path, saved: SavedPolicy) -> tuple[Space | None, Space | None]:
    """The observation space and the action space, or None for one that was not saved."""
    blueprint = saved["blueprint"]
    noted = blueprint.get("spaces", {}) if isinstance(blueprint, dict) else {}
    if not isinstance(noted, dict):
        raise InputError(f"{path} is damaged: its spaces cannot be read.")
    actions = saved["acting"]["action_space"]
    return (
        _space(path, noted.get("observation"), "observation"),
        _space(path, noted.get("action") if actions is None else actions, "action"),
    )


def _space(path: Path, saved: SavedSpace | None, name: str) -> Space | None:
    try:
        return None if saved is None else space_from(saved)
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its {name} space cannot be read.") from error
