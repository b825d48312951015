"""Which recipe an agent's name stands for, and which agents can act in an env."""

import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.recipes._dqn_rules import DQN_NAMES, DQNFeatures
from ptan2.run import Run
from ptan2.run._script import BUILT_IN

SCRIPT = BUILT_IN
"""What a folder's config.json names as its script, whichever recipe made it."""

# The additions that each recipe's name takes. Any other name is left to the DQN recipe.
_ADDITIONS = {"ppo": ("memory",), "pqn": (), "sac": ("her",), "td3": ("her",), "btr": (), "bc": ()}


def recipe_for(agent: str) -> ModuleType:
    """The module that trains this agent. An unknown name is an `InputError` with a suggestion."""
    first, *added = agent.split("+")
    if first not in _ADDITIONS:
        if first not in DQN_NAMES:
            raise _unknown_agent(first, [*_ADDITIONS, *DQN_NAMES])
        DQNFeatures.of(agent)  # It checks the additions.
        return _load("dqn")
    names = [first, *(f"{first}+{word}" for word in _ADDITIONS[first])]
    if agent not in names:
        hint = _checks.did_you_mean(added[0], _ADDITIONS[first], first + "+{}")
        choices = f" Choose {' or '.join(names)}."
        raise InputError(f"There is no agent called {agent!r}.{hint or choices}")
    return _load(first)


def agents_for(action_space: spaces.Space[Any]) -> list[str]:
    """Agents that can take such actions, from the most frugal with steps. Two stand for DQN's."""
    space: Any = action_space
    if isinstance(space, spaces.Discrete):
        return ["rainbow", "dqn", "ppo", "pqn", "btr"]
    if _checks.is_continuous(space) and _has_real_bounds(space):
        return ["sac", "td3", "ppo"]
    return ["ppo"] if _suits_ppo(space) else []


def run_recipe(run: Run[Any], reason: str | None = None) -> None:
    """Call the `main` of the run's agent. If that cannot act in the env, name those that can."""
    env, agent = run.config.env, run.config.agent
    recipe, fitting = recipe_for(agent), fitting_agents(env, run.action_space)
    if _name_of(recipe) not in (*fitting, "bc"):  # That takes whatever actions any other does.
        raise InputError(
            f"{_has(env, run.action_space)}, which {agent} cannot take. "
            f"Choose an agent from {', '.join(fitting)}."
        )
    if reason is not None:
        run.task.remarks.append(f"The agent is {agent}, since {reason}.")
    recipe.main(run)


def refuse_settings_of_others(agent: str, given: Iterable[str]) -> None:
    """Given flags or keywords, name the agents that have one which this agent lacks."""
    for word in given:
        if has_setting(agent, word):
            continue
        if owners := [one for one in ("dqn", *_ADDITIONS) if has_setting(one, word)]:
            kind = "flag" if word.startswith("--") else "setting"
            raise InputError(
                f"The agent {agent} has no {kind} {word}. It belongs to {', '.join(owners)}."
            )


def has_setting(agent: str, name: str) -> bool:
    """`name` may be a keyword or a flag, negated or not."""
    name = name.removeprefix("--").replace("-", "_").removeprefix("no_")
    return name in recipe_for(agent).Config.__dataclass_fields__


def fitting_agents(env: str, space: Any) -> list[str]:
    """`agents_for`, where none is an `InputError`."""
    if agents := agents_for(space):
        return agents
    raise InputError(
        f"{_has(env, space)}, which no agent can take. Use a --wrapper that makes them Discrete, "
        "MultiDiscrete, MultiBinary, a Box of floats, or a dict or tuple of these."
    )


def _has(env: str, space: Any) -> str:
    return f"{env} has {_checks.describe_actions(space).replace(' ones ', ' actions ')}"


def _has_real_bounds(space: spaces.Box) -> bool:
    """Some envs write "no bound" as the largest float, which leaves a range too wide for one."""
    with np.errstate(over="ignore"):
        return bool(np.isfinite((space.high - space.low).astype(np.float32)).all())


def _suits_ppo(space: Any) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return len(space) > 0 and all(map(_suits_ppo, parts))
    whole = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return isinstance(space, whole) or _checks.is_continuous(space)


def _name_of(recipe: ModuleType) -> str:
    return recipe.__name__.rpartition(".")[2]


def _load(recipe: str) -> ModuleType:
    return importlib.import_module(f"ptan2.recipes.{recipe}")


def _unknown_agent(name: str, known: list[str]) -> InputError:
    hint = _checks.did_you_mean(name.lower(), known)
    return InputError(f"There is no agent called {name!r}.{hint} Choose from {', '.join(known)}.")
