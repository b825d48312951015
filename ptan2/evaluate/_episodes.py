"""Playing whole games to measure an agent."""

import dataclasses
import math
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ptan2._data._random import separate_globals
from ptan2._util import _checks, _nest, _sizes
from ptan2._util._gym_types import Action, Observation
from ptan2.agent import AgentStates, BaseAgent, States
from ptan2.collect import Player, Stepper
from ptan2.collect._env_data import action_space_of
from ptan2.envs._elsewhere import Elsewhere, apply_to
from ptan2.envs._games import Cast, in_natural_form, is_game
from ptan2.envs._infos import SUCCESS
from ptan2.envs._wrapped import time_limit_of
from ptan2.errors import InputError
from ptan2.evaluate._actions import InSpace
from ptan2.evaluate._games import LONGEST_GAME, Referee
from ptan2.evaluate._infos import LatestInfos
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._results import Evaluation

Rule = Callable[[Observation], Action]
"""Any function from one observation to one action."""


def play_episodes(
    env: Any,
    agent: BaseAgent | Policy | Rule,
    episodes: int,
    seed: int | None = 0,
    max_steps: int | None = None,
    patience: int | None = None,
) -> list[float]:
    """The scores of `episodes` whole games. `env` is anything that a source takes.

    In place of an agent, it takes a `Policy`, or any function from an observation to an action.

    Each env plays a fixed share of them, since taking the first to finish would favour short
    games. A game that reaches `max_steps`, or goes `patience` steps with no reward, counts with
    the score that it has by then, so an agent that is stuck cannot hang the run. Reaching
    `max_steps` gives a warning. By default that is a `Policy`'s own, or else 27,000 or the env's
    longer time limit. The global generators are left as they were. For an env whose
    `reset` takes no seed, pass `seed=None`.

    A PettingZoo env is scored as a run on it would be: by its members' mean return, or against
    random play if they are rivals.
    """
    return _play(env, agent, episodes, seed, max_steps, patience, []).scores


def measure(
    env: Any,
    agent: BaseAgent | Policy | Rule,
    episodes: int,
    seed: int | None = 0,
    max_steps: int | None = None,
    patience: int | None = None,
    info_keys: Sequence[str] = (),
) -> Evaluation:
    """The games of `play_episodes`, with their lengths and what `info` said at their last steps.

    `is_success` is always looked for, and `info_keys` names further numbers.
    """
    if info_keys and isinstance(env, Stepper):
        raise InputError("A Stepper gives no info, so info_keys must be empty.")
    if info_keys and is_game(env):
        raise InputError("info_keys needs a Gymnasium env, and not a PettingZoo one.")
    keys = (
        []
        if isinstance(env, Stepper) or is_game(env)
        else list(dict.fromkeys([SUCCESS, *info_keys]))
    )
    evaluation = _play(env, agent, episodes, seed, max_steps, patience, keys)
    if keys and all(map(math.isnan, evaluation.info[SUCCESS])):
        del evaluation.info[SUCCESS]
    return evaluation


def _play(
    env: Any,
    agent: BaseAgent | Policy | Rule,
    episodes: int,
    seed: int | None,
    max_steps: int | None,
    patience: int | None,
    info_keys: list[str],
) -> Evaluation:
    _sizes.limited("episodes", episodes, _sizes.EPISODES)
    if is_game(env):
        return _play_game(in_natural_form(env), agent, episodes, seed or 0, max_steps)
    first = env[0] if isinstance(env, list | tuple) and env else env
    if isinstance(agent, Policy):
        max_steps = agent.max_steps if max_steps is None else max_steps
        agent = agent.agent_for(action_space_of(env))
    else:
        agent = _as_agent(agent, action_space_of(env))
    if max_steps is None:
        first = first.env if isinstance(getattr(first, "env", None), Elsewhere) else first
        max_steps = max(apply_to(first, time_limit_of) or 0, LONGEST_GAME)
    _checks.count("max_steps", max_steps)
    patience = max_steps if patience is None else _checks.count("patience", patience)
    played = Evaluation([], [], {key: [] for key in info_keys})
    cut_lengths: list[int] = []
    with separate_globals(seed or 0):
        while (done := len(played.scores)) < episodes:
            env_seed = None if done else seed
            games = _Games(env, agent, env_seed, episodes - done, max_steps, patience, played)
            while games.step():
                pass
            cut_lengths += games.cut_lengths
    if max_steps in cut_lengths:
        warnings.warn(
            f"An episode was cut at {max_steps:,} steps, and counts with the score that it had by "
            "then. --eval-max-steps moves the cut, as max_steps does in your own code.",
            stacklevel=3,
        )
    return dataclasses.replace(played, cut_episodes=len(cut_lengths))


def _play_game(
    game: Any, player: BaseAgent | Policy | Rule, episodes: int, seed: int, max_steps: int | None
) -> Evaluation:
    if isinstance(player, Policy):
        cast = Cast(game, player.takes_masks)
        agents, max_steps = player.agents_for(cast), max_steps or player.max_steps
    else:  # It gives the env's own actions.
        cast = Cast(game, masks=None)
        agents = {name: _as_agent(player, team.own_actions) for name, team in cast.teams.items()}
        for name, team in cast.teams.items():
            if isinstance(own := team.own_actions, spaces.Discrete) and own.start:
                agents[name] = InSpace(agents[name], team.action_space, int(own.start))
    return Referee(game, cast, max_steps).score(agents, episodes, seed)


def _as_agent(player: Any, actions: Any) -> BaseAgent:
    agent: BaseAgent = player if hasattr(player, "initial_state") else _RuleAgent(player, actions)
    return agent


class _RuleAgent(BaseAgent):
    def __init__(self, rule: Rule, space: Any) -> None:
        self._rule, self._space = rule, space

    def __call__(self, states: States, agent_states: Any = None) -> tuple[Any, AgentStates]:
        if isinstance(states, list):
            return [self._act(_nest.snapshot(state)) for state in states], agent_states
        rows = range(len(_nest.leaves(states)[0]))  # It is a vector env's batch.
        each = [_nest.map_leaves(operator.itemgetter(row), states) for row in rows]
        return _nest.stack([self._act(state) for state in each]), agent_states

    def _act(self, state: Observation) -> Action:
        action, space = self._rule(state), self._space
        if isinstance(space, spaces.Box) and action is not None:
            action = np.asarray(action, space.dtype)
            if action.size == np.prod(space.shape):
                return action.reshape(space.shape)
        elif not isinstance(space, spaces.Discrete):
            return action
        elif np.size(action) == 1 and (number := np.asarray(action).item()) in range(
            space.start, space.start + space.n
        ):
            return int(number)
        raise InputError(f"The function gave the action {action!r:.60}, which is not in {space}.")


class _Games(Player):
    """Adds each game that counts to `played`."""

    def __init__(
        self,
        env: Any,
        agent: BaseAgent,
        seed: int | None,
        episodes: int,
        limit: int,
        patience: int,
        played: Evaluation,
    ) -> None:
        self._played, self._infos = played, LatestInfos(env) if played.info else None
        super().__init__(env if self._infos is None else self._infos.env, agent, seed)
        count = len(self.agent_states)
        self._games_left = [len(range(i, episodes, count)) for i in range(count)]
        self._limit, self._patience = limit, patience
        self._rewarded_at = [0] * count
        self.cut_lengths: list[int] = []

    def step(self) -> bool:
        """Step every env, and return whether any game remains to be finished."""
        before = self.open_scores.copy()
        self.step_envs()
        for env, length in enumerate(self.open_lengths):
            if length == 0 or self.open_scores[env] != before[env]:
                self._rewarded_at[env] = length
            stuck = length >= min(self._limit, self._rewarded_at[env] + self._patience)
            if stuck and self._games_left[env]:
                self.cut_lengths.append(length)
                self.finish_game(env)
                self._games_left[env] = 0  # It cannot be reset alone. Its other games come later.
        return any(self._games_left)

    def finish_game(self, env: int) -> None:
        if self._games_left[env]:
            self._games_left[env] -= 1
            self._played.scores.append(float(self.open_scores[env]))
            self._played.lengths.append(self.open_lengths[env])
            if self._infos is not None:
                for key, values in self._played.info.items():
                    values.append(self._infos.number(env, key))
        super().finish_game(env)
