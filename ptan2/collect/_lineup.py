"""The observations and actions of several teams, in one form that buffers and rollouts can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action, Observation, Space
from ptan2.envs._games import Team
from ptan2.errors import InputError
from ptan2.nets._masks import MASK, OBSERVATION
from ptan2.nets._teams import TEAM


class Lineup:
    """With one team it changes nothing. With several, it is what a `nets.ByTeam` takes and gives.

    An observation then has its team's number, and an item for each team, of which all but its own
    are zeros. An action is as wide as the widest team's.
    """

    def __init__(self, teams: Mapping[str, Team], masks: bool) -> None:
        self._teams, self._masks = dict(teams), masks
        self._numbers = {name: number for number, name in enumerate(teams)}
        first = next(iter(teams.values()))
        self.observation_space, self.action_space = first.observation_space, first.action_space
        if len(teams) > 1:
            views = {str(self._numbers[name]): one.observation_space for name, one in teams.items()}
            self.observation_space = spaces.Dict({TEAM: spaces.Discrete(len(teams)), **views})
            self.action_space = _widest([team.action_space for team in teams.values()])
            blanks = {key: create_empty_array(space) for key, space in views.items()}
            self._blanks = _nest.map_leaves(lambda batch: batch[0], blanks)
        # Comparing two Boxes is too slow to do for each action.
        self._narrower = {
            name for name, team in teams.items() if team.action_space != self.action_space
        }

    def observation(self, team: str, own: Observation) -> Observation:
        if len(self._teams) == 1:
            return own
        number = self._numbers[team]
        joint = {TEAM: number, **self._blanks, str(number): own}
        if not self._masks:
            return joint
        # Agents that act at random look for the mask here.
        width = spaces.flatdim(self.action_space)
        return {OBSERVATION: joint, MASK: np.pad(own[MASK], (0, width - len(own[MASK])))}

    def own_action(self, team: str, action: Action) -> Action:
        """Only a random choice can lie beyond the team's own, and it is wrapped round."""
        if team not in self._narrower:
            return action
        space: Any = self._teams[team].action_space
        return action % space.n if isinstance(space, spaces.Discrete) else action[: space.shape[0]]

    def action(self, own: Action) -> Action:
        space = self.action_space
        if isinstance(space, spaces.Box) and np.shape(own) != space.shape:
            return np.pad(own, (0, space.shape[0] - len(own)))
        return own


def _widest(all_spaces: list[Any]) -> Space:
    if all(space == all_spaces[0] for space in all_spaces):
        same: Space = all_spaces[0]
        return same
    if all(isinstance(space, spaces.Discrete) for space in all_spaces):
        return spaces.Discrete(max(int(space.n) for space in all_spaces))
    if all(_checks.is_continuous(space) and len(space.shape) == 1 for space in all_spaces):
        return spaces.Box(-np.inf, np.inf, max(space.shape for space in all_spaces))
    raise InputError(
        "The teams' actions must be all Discrete, all vectors of floats, or all alike, and not "
        f"{', '.join(map(str, all_spaces)):.200}."
    )
