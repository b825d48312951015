"""Which recipe an agent's name stands for, and which agents can act in an env."""

import contextlib
import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from ptan2 import envs
from ptan2._data._random import separate_globals
from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.recipes._dqn_rules import DQN_NAMES, DQNFeatures
from ptan2.run import Peek, Run, read_config

SCRIPT = "ptan2 train"
"""What a folder's config.json names as its script, whichever recipe made it."""

# The additions that each recipe's name takes. Any other name is left to the DQN recipe.
_ADDITIONS = {"ppo": ("memory",), "pqn": (), "sac": ("her",), "td3": ("her",), "btr": ()}
_USUAL_AGENT = "rainbow"
# These recipes have presets for the classic envs, so their own default envs are others.
_USUAL_ENVS = {"dqn": "CartPole-v1", "sac": "Pendulum-v1", "td3": "Pendulum-v1"}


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
    """Agents that can take such actions, the default first. Two names stand for all of DQN's."""
    space: Any = action_space
    if isinstance(space, spaces.Discrete):
        return [_USUAL_AGENT, "dqn", "ppo", "pqn", "btr"]
    if _checks.is_continuous(space) and _has_real_bounds(space):
        return ["sac", "td3", "ppo"]
    return ["ppo"] if _suits_ppo(space) else []


def choose_agent(request: Peek) -> str:
    """A saved run's agent, or else the one that is asked for, or else one that fits the env."""
    if request.folder is not None:
        saved = read_config(request.folder)
        # The recipe refuses another script's folder, and a change of agent.
        agent = saved["settings"].get("agent") if saved["script"] == SCRIPT else None
        return agent or _USUAL_AGENT
    if request.agent is not None:
        return request.agent
    if request.env is not None and envs.is_atari(request.env):  # An emulator is slow to start.
        return _USUAL_AGENT
    with separate_globals(0), contextlib.closing(request.make_env()) as env:
        return _fitting(request.env or "The env", env.action_space)[0]


def stand_in_env(request: Peek, agent: str) -> dict[str, str]:
    """The setting that gives the command's usual env to a run that names none."""
    env = _USUAL_ENVS.get(_name_of(recipe_for(agent)))
    named = request.env is not None or "make_env" in request.env_options
    return {} if named or env is None else {"env": env}


def run_recipe(run: Run[Any]) -> None:
    """Call the `main` of the run's agent. If that cannot act in the env, name those that can."""
    env, agent = run.config.env, run.config.agent
    recipe, fitting = recipe_for(agent), _fitting(env, run.action_space)
    if _name_of(recipe) not in fitting:
        raise InputError(
            f"{_has(env, run.action_space)}, which {agent} cannot take. "
            f"Choose an agent from {', '.join(fitting)}."
        )
    recipe.main(run)


def refuse_settings_of_others(agent: str, given: Iterable[str]) -> None:
    """Given flags or keywords, name the agents that have one which this agent lacks."""
    for word in given:
        name = word.removeprefix("--").replace("-", "_").removeprefix("no_")
        if name in recipe_for(agent).Config.__dataclass_fields__:
            continue
        recipes = ("dqn", *_ADDITIONS)
        if owners := [one for one in recipes if name in _load(one).Config.__dataclass_fields__]:
            kind = "flag" if word.startswith("--") else "setting"
            raise InputError(
                f"The agent {agent} has no {kind} {word}. It belongs to {', '.join(owners)}."
            )


def _fitting(env: str, space: Any) -> list[str]:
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
