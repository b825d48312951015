"""The agent that is likeliest to work, for a run that names none.

The choice follows from the spaces, the budget in steps and the flags. It never follows from a
clock, so that a seed repeats.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ptan2 import envs
from ptan2._data._random import separate_globals
from ptan2._util._gym_types import Env
from ptan2.envs._games import Cast, FoundGame
from ptan2.nets._encoders import SMALLEST_PICTURE
from ptan2.recipes._agents import SCRIPT, fitting_agents, has_setting, recipe_for
from ptan2.recipes._dqn_rules import MOST_OUTPUTS
from ptan2.run import Peek, read_config
from ptan2.run._config import flag_of

# Up to these budgets, an agent that replays its steps gets further than PPO.
_FEW_STEPS = {"rainbow": 150_000, "sac": 100_000}
_ATOMS = 51
# The DQN agents share a recipe, but these do nothing for a dueling one.
_RAINBOWS_SETTINGS = {
    "atoms", "v_min", "v_max", "first_spread", "sigma0", "noisy_eps", "noisy_encoder", "alpha",
    "beta", "beta_steps", "importance_weights",
}  # fmt: skip
_SELF_PLAY = "self-play"
_OFFLINE = {"rainbow": "dueling", "sac": "td3", "ppo": "bc"}
_WITH_HINDSIGHT = {"rainbow": "dqn+her", "sac": "sac+her"}


class Choice(NamedTuple):
    """An agent, and why it was chosen. One that the user named needs no reason."""

    agent: str
    reason: str | None = None
    preset: str | None = None


def choose_agent(request: Peek) -> Choice:
    """A saved run's agent, or else the one that is asked for, or else one that suits the env."""
    if request.folder is not None:
        saved = read_config(request.folder)
        # The recipe refuses another script's folder, and a change of agent.
        agent = saved["settings"].get("agent") if saved["script"] == SCRIPT else None
        return Choice(agent or "rainbow")
    if request.agent is not None:
        return Choice(request.agent, preset=_preset_for(request.agent, request))
    if {"dataset", "eval_episodes"} <= request.given and request.env is None:
        return Choice("bc", "it is the safest where nothing can be evaluated")
    if request.env is not None and envs.is_atari(request.env):  # An emulator is slow to start.
        fitting = fitting_agents(request.env, spaces.Discrete(2))
        best = Choice("rainbow", "it learns Atari games soonest")
    else:
        fitting, best = _look_at_env(request)
    if "dataset" in request.given:
        return Choice(_OFFLINE[fitting[0]], "it can learn such actions from a --dataset")
    of_rainbow = [name for name in request.given if name.removeprefix("no_") in _RAINBOWS_SETTINGS]
    if best.agent == "dueling" and of_rainbow:
        best = Choice("rainbow", f"it has {flag_of(min(of_rainbow))}")
    # Whichever agent is chosen refuses any other name, and says whose it may be.
    wanted = [name for name in request.given if any(has_setting(one, name) for one in fitting)]
    if lacking := [name for name in wanted if not has_setting(best.agent, name)]:
        for agent in fitting:
            if all(has_setting(agent, name) for name in wanted):
                preset = best.preset if best.preset == _SELF_PLAY else None
                return Choice(agent, f"it has {flag_of(min(lacking))}", preset)
    return best


def _preset_for(agent: str, request: Peek) -> str | None:
    """For an agent that the user has named. Only an env with masks is looked at for that."""
    if "masks" in request.given and recipe_for(agent).Config.handles_games:
        is_own = ":" in (request.env or "") or "make_env" in request.env_options
        if is_own and _look_at_env(request)[1].preset == _SELF_PLAY:
            return _SELF_PLAY
    return None


def _look_at_env(request: Peek) -> tuple[list[str], Choice]:
    """The agents that can play it, and the best of them."""
    with separate_globals(0):
        try:
            with request.borrow_env() as env:
                fitting = fitting_agents(request.env or "The env", env.action_space)
                return fitting, _best_for(env, fitting[0], request.steps)
        except FoundGame as found:
            if found.game is None:
                raise
            with contextlib.closing(found.game) as game:
                cast = Cast(game, masks=None)
    if not all(isinstance(team.action_space, spaces.Discrete) for team in cast.teams.values()):
        return ["ppo"], Choice("ppo", "no other takes a game with such actions")
    preset = _SELF_PLAY if cast.turn_based else None
    return ["rainbow", "ppo"], Choice("rainbow", "it learns a game in the fewest steps", preset)


def _best_for(env: Env, replaying: str, steps: int | None) -> Choice:
    """`replaying` is the agent that needs the fewest steps, of those that can act in the env."""
    if replaying == "ppo":
        return Choice("ppo", "no other takes such actions")
    if getattr(env.action_space, "n", 0) * _ATOMS > MOST_OUTPUTS:
        return Choice("ppo", "there are so many actions")
    if _is_goal_env(env):
        return Choice(_WITH_HINDSIGHT[replaying], "hindsight finds rewards in an env with goals")
    if replaying == "rainbow" and _has_picture(env.observation_space):
        return Choice("rainbow", "it learns from pictures in the fewest steps")
    if steps is not None and steps <= _FEW_STEPS[replaying]:
        return Choice(replaying, f"it makes the most of a budget of {steps:,} steps")
    if replaying == "rainbow" and isinstance(env.observation_space, spaces.Discrete):
        return Choice("dueling", "plain Q-values are soonest learned for states that are numbered")
    if replaying == "sac":
        preset = "quick" if spaces.flatdim(env.action_space) <= 2 else "quick-robot"
        return Choice("sac", "it learns soonest. Where steps are costly, give --agent sac", preset)
    return Choice("ppo", "it learns soonest. Where steps are costly, rainbow needs fewer")


def _is_goal_env(env: Env) -> bool:
    space = env.observation_space
    has_goals = isinstance(space, spaces.Dict) and {"achieved_goal", "desired_goal"} <= set(space)
    if not (has_goals and env.has_wrapper_attr("compute_reward")):
        return False
    # Hindsight's rewards would lack whatever a step or a wrapper adds, such as a cost of effort.
    env.reset(seed=0)
    env.action_space.seed(0)
    seen, reward, *_, info = env.step(env.action_space.sample())
    compute = env.get_wrapper_attr("compute_reward")
    return bool(
        np.isclose(float(reward), compute(seen["achieved_goal"], seen["desired_goal"], info))
    )


def _has_picture(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(_has_picture, space.values() if isinstance(space, spaces.Dict) else space))
    shape = space.shape or ()
    return len(shape) == 3 and sorted(shape)[1] >= SMALLEST_PICTURE
