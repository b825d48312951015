"""Training with a recipe, from Python's keywords or from the flags of `ptan2 train`."""

import json
from collections.abc import Sequence
from typing import Any

from ptan2._runs._folder import RESULT
from ptan2.errors import InputError
from ptan2.recipes._agents import (
    SCRIPT,
    recipe_for,
    refuse_settings_of_others,
    run_recipe,
)
from ptan2.recipes._choice import choose_agent
from ptan2.run import Run, command_line, peek
from ptan2.run._config import flag_of
from ptan2.run._envs import MakeEnv, closing_spare
from ptan2.run._given import read_flags

_USAGE = """ptan2 train ENV --agent NAME: train an agent. These are the flags of {agent}.

With no --agent, one is chosen by the env's spaces, --steps and the other flags.
Add --agent to see another's flags: rainbow, dqn, pqn or btr for discrete actions, sac or td3 for
continuous ones, ppo for any, or bc to copy logged play.

"""


@closing_spare()
def train(
    env: str | MakeEnv | None = None, agent: str | None = None, **settings: object
) -> dict[str, Any]:
    """Do what `ptan2 train` does, and return what the run's result.json holds.

        ptan2.train("CartPole-v1", agent="ppo", steps=3000, lr=2e-3, out="runs/a")

    Bad input raises an `InputError`. Ctrl-C saves the run, and then raises `KeyboardInterrupt`.

    Args:
        env: An id, or a function that makes a new env at each call. To resume a run that was
            given a function, give it again: `ptan2.train(make_env, resume="runs/a")`.
        agent: A name such as "rainbow", "ppo+memory" or "sac+her". By default one is chosen.
        settings: Each stands for the flag of its name, so `--no-progress` is `progress=False`.
            `eval_env` may also be a function, `encoder` a class or a function, and `handlers` a
            list of objects that have `attach(engine)`.
    """
    if hasattr(env, "step") and not isinstance(env, type):
        raise InputError(
            "A run needs several envs, to train on and to evaluate on. In place of the env itself, "
            "give a function that makes one, or an id."
        )
    if taken := sorted(settings.keys() & {"make_env", "script"}):
        raise InputError(f"There is no setting {taken[0]}. An env's id or function comes first.")
    make_env = env if callable(env) else None
    named = {"env": None if callable(env) else env, "agent": agent}
    settings |= {name: value for name, value in named.items() if value is not None}
    request = peek(make_env=make_env, **settings)
    agent, reason, preset = choose_agent(request)
    recipe = recipe_for(agent)
    refuse_settings_of_others(agent, settings)
    if request.folder is None:
        settings["agent"] = agent
    if preset and "preset" not in request.given:
        settings["preset"] = preset
    with Run.from_settings(recipe.Config, SCRIPT, make_env, **settings) as run:
        run_recipe(run, reason)
    if run.config.play:
        return run.finish()
    result: dict[str, Any] = json.loads((run.path / RESULT).read_bytes())
    return result


@closing_spare()
def train_from_flags(args: Sequence[str]) -> None:
    """`ptan2 train`, given the words that follow those two. Bad input exits with one line."""
    flags = read_flags(args)
    # Of two flags with one name, the later holds. So each correction goes at the end.
    if len(flags.get("agent", ())) == 2 and "env" not in flags:  # As in --agent td3 Pendulum-v1.
        agent, env = flags["agent"]
        args = [*args, "--agent", agent, "--env", env]
    with command_line():
        request = peek(args)
        agent, reason, preset = choose_agent(request)
        recipe = recipe_for(agent)
        refuse_settings_of_others(agent, map(flag_of, flags))
    if request.folder is None:
        args = [*args, "--agent", agent]
    if preset and "preset" not in request.given:
        args = [*args, "--preset", preset]
    description = _USAGE.format(agent=agent) + (recipe.__doc__ or "")
    with Run.from_flags(recipe.Config, description, args, SCRIPT) as run:
        run_recipe(run, reason)
