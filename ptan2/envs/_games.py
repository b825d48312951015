"""PettingZoo's envs, which are called games here: telling them apart, and their teams and spaces.

PettingZoo itself is imported only once a game has been met.
"""

import re
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ptan2._data._random import separate_globals
from ptan2._util import _checks
from ptan2._util._gym_types import Action, Info, Observation, Space
from ptan2._util._named import is_own_code
from ptan2.envs._stand_in import StandIn
from ptan2.errors import InputError
from ptan2.masks import ActionMasks
from ptan2.nets._masks import MASK, OBSERVATION

# With no `possible_agents` to go by, a team may grow to this many members, or this many times over.
_FEWEST_PLACES, _GROWTH = 32, 4


class FoundGame(InputError):
    """What `make` raises for a game. Whoever can play one takes it from here."""

    def __init__(self, name: str, game: Any = None) -> None:
        super().__init__(
            f"{name} is a PettingZoo env, where a Gymnasium env is needed. The ppo and DQN agents "
            "of ptan2 train take it, with no --workers, and so does experience.MultiAgentSource."
        )
        self._name, self.game = name, game

    def __reduce__(self) -> tuple[object, ...]:
        return FoundGame, (self._name,)


def is_game_class(thing: object) -> bool:
    bases = thing.__mro__ if isinstance(thing, type) else ()
    return any(
        base.__module__.startswith("pettingzoo.") and base.__name__ in ("AECEnv", "ParallelEnv")
        for base in bases
    )


def is_game(env: object) -> bool:
    return is_game_class(type(env))


def is_turn_based(game: object) -> bool:
    return hasattr(game, "agent_iter")


def in_natural_form(game: Any) -> Any:
    """Many games in which all move at once are offered turn by turn too. This undoes that.

    Only a package's word is taken for it, since people copy their metadata from other games.
    """
    at_once = is_turn_based(game) and getattr(game, "metadata", {}).get("is_parallelizable")
    if at_once and not is_own_code(type(game.unwrapped)):
        from pettingzoo.utils.conversions import aec_to_parallel

        return aec_to_parallel(game)
    return game


class Team:
    """Members that share their spaces, and so can share a net.

    Attributes:
        observation_space: With `masks`, it has the layout of `ActionMasks`.
        own_actions: The action space as the game has it.
        action_space: The same, with discrete actions numbered from 0.
        places: The most members that it can have at once.
    """

    def __init__(self, observations: Space, actions: Space, places: int, masks: bool) -> None:
        self._masks = ActionMasks(StandIn(observations, actions, "")) if masks else None
        self.observation_space = self._masks.observation_space if self._masks else observations
        self.own_actions = self.action_space = actions
        if isinstance(actions, spaces.Discrete):
            self.action_space = spaces.Discrete(int(actions.n))
        self.places = places

    def see(self, observation: Observation, info: Info, ended: bool) -> Observation:
        if self._masks is None:
            return observation
        return self._masks._with_mask(observation, info, ended)

    def own_action(self, action: Action) -> Action:
        """As the game takes it."""
        space: Any = self.own_actions
        if isinstance(space, spaces.Discrete):
            return int(space.start + action)
        if _checks.is_continuous(space):
            return np.clip(action, space.low, space.high).astype(space.dtype)
        return action


class _Spaces(NamedTuple):
    observations: Space
    actions: Space


class Cast:
    """A game's teams. `tiger_3` is of the team `tiger`, and a turn-based game has only one.

    Args:
        masks: Whether observations get action masks. With None they do if they hold one already.

    Attributes:
        teams: By name.
        seats: The names of all the members that are known at the start.
        starters: How many of those play from the start.
    """

    def __init__(self, game: Any, masks: bool | None) -> None:
        with separate_globals(0):
            first = game.reset(seed=0)
        self.turn_based, self.starters = is_turn_based(game), len(game.agents)
        if not self.starters:
            raise InputError("This env has no agents after its reset.")
        with warnings.catch_warnings(action="ignore"):
            declared = list(getattr(game, "possible_agents", None) or ())
        self.seats = list(dict.fromkeys([*declared, *game.agents]))
        example = game.last()[0] if self.turn_based else first[0].get(game.agents[0])
        found = {name: _spaces_of(game, name, example) for name in self.seats}
        self._team_names = _team_names(found, self.turn_based)
        self.teams: dict[str, Team] = {}
        for team in dict.fromkeys(self._team_names.values()):
            members = [name for name in self.seats if self._team_names[name] == team]
            places = len(members) if declared else max(_FEWEST_PLACES, _GROWTH * len(members))
            seen, actions = found[members[0]]
            has_mask = isinstance(seen, spaces.Dict) and MASK in seen.spaces
            if has_mask and masks is False:
                raise InputError("This env says which actions are legal, so it needs --masks.")
            self.teams[team] = Team(seen, actions, places, bool(masks) or has_mask)

    def team_of(self, name: Hashable) -> str:
        team = self._team_names.get(name) or _without_number(name)
        if team not in self.teams:
            raise InputError(
                f"The agent {name!r} is of none of the teams {list(self.teams)}. "
                "List it in the env's possible_agents."
            )
        return team


def _spaces_of(game: Any, name: Hashable, example: Observation) -> _Spaces:
    """Some games declare only what is beside the mask, as PettingZoo's own tutorial does."""
    seen, actions = game.observation_space(name), game.action_space(name)
    is_masked = isinstance(example, Mapping) and example.keys() == {OBSERVATION, MASK}
    if is_masked and not (isinstance(seen, spaces.Dict) and MASK in seen.spaces):
        mask = spaces.MultiBinary(spaces.flatdim(actions))
        seen = spaces.Dict({OBSERVATION: seen, MASK: mask})
    return _Spaces(seen, actions)


def _team_names(found: dict[Hashable, _Spaces], turn_based: bool) -> dict[Hashable, str]:
    """Namesakes whose spaces differ are each a team of their own."""
    names = {name: "player" if turn_based else _without_number(name) for name in found}
    first: dict[str, _Spaces] = {}
    mixed = {
        team for name, team in names.items() if first.setdefault(team, found[name]) != found[name]
    }
    if mixed and turn_based:
        raise InputError(
            "In self-play one net takes every seat, so all players need the same observation "
            "space and the same action space."
        )
    return {name: str(name) if team in mixed else team for name, team in names.items()}


def _without_number(name: Hashable) -> str:
    return re.sub(r"[-_ ]?\d+$", "", str(name)) or "agent"
