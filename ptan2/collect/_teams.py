"""A source for PettingZoo's envs, whose agents come and go."""

import warnings
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ptan2._data._protocols import State
from ptan2._data._state import RESTART_WARNING, pack, restore, state_of, unpack
from ptan2._util import _checks, _sizes
from ptan2._util._resumable import resumable
from ptan2.agent import BaseAgent
from ptan2.collect._env_data import BadData
from ptan2.collect._matches import match_of
from ptan2.collect._player import EpisodeLog
from ptan2.collect._step import Step
from ptan2.collect._window import Window, first_last
from ptan2.errors import InputError
from ptan2.records import ExperienceOfTeam


def _before_the_number(name: Hashable) -> str:
    return str(name).rpartition("_")[0] or str(name)


@dataclass
class _Member:
    """One of the env's agents, while it lives."""

    team: str
    window: Window


class MultiAgentSource(EpisodeLog):
    """Yields an `ExperienceOfTeam` for each step of each member of a PettingZoo env.

    Each member has a window of its own, from when it joins until it leaves. A team's members are
    one batch for its agent. An episode lasts until none is left, and its score is the mean
    return of the recorded members. An exception ends the open episode, which counts as truncated.
    In a turn-based env, a step runs from a player's move to its own next turn.

    Args:
        agent: One for every team, or a dict with each team's.
        teams: Record only these teams, as when the others do not learn.
        team_of: A member's team, from its name. By default `tiger_3` is a `tiger`.

    Attributes:
        env_steps: The recorded members' steps, and so about the number of records.
        team_scores: Each team's mean return in the last finished episode.
    """

    def __init__(
        self,
        env: Any,
        agent: BaseAgent | Mapping[str, BaseAgent],
        gamma: float,
        steps_count: int = 1,
        *,
        teams: Collection[str] | None = None,
        team_of: Callable[[Any], str] = _before_the_number,
        env_seed: int | None = None,
    ) -> None:
        super().__init__()
        if not hasattr(env, "step") or not callable(env.action_space):
            raise InputError(f"Expected one PettingZoo env, as parallel_env() makes, not {env!r}.")
        self.env, self.pool, self.agent = env, [env], agent
        self.gamma = _checks.fraction("gamma", gamma)
        self.steps_count = _sizes.limited("steps_count", steps_count, _sizes.WINDOW_STEPS)
        self.env_seed = None if env_seed is None else _checks.count("env_seed", env_seed, 0)
        self._teams = {teams} if isinstance(teams, str) else teams
        self._team_of, self._seed = team_of, self.env_seed
        self.env_steps, self._match = 0, match_of(env)
        self.team_scores: dict[str, float] = {}
        self._members: dict[Hashable, _Member] = {}
        self._ready: deque[ExperienceOfTeam] = deque()

    @resumable
    def __iter__(self) -> Iterator[ExperienceOfTeam]:
        while True:
            while not self._ready:
                self._step_env()
            yield self._ready.popleft()

    def play_episode(self, each_step: Callable[[], object] = bool) -> dict[str, float]:
        """Play on to the episode's end, keeping no records, and return `team_scores`."""
        while True:
            self._step_env()
            self._ready.clear()
            each_step()
            if not self._members:
                return self.team_scores

    def _step_env(self) -> None:
        try:
            self._step_members()
        except BaseException as error:
            for name, member in self._members.items():
                self._ready += self._fold(name, member.window.cut())
            self._members = {}
            if isinstance(error, BadData):
                raise error.at_step(self.env_steps + 1) from None
            raise

    def _step_members(self) -> None:
        if not self._members:
            self._match.reset(self._seed)
            self._seed = None
            self._admit()
        actions = self._match.ask(self._agent_of, lambda name: self._members[name].team)
        for name, step in self._match.play(actions).items():
            member = self._members[name]
            if self._records(member.team):
                self.env_steps += 1
                self._ready += self._fold(name, member.window.push(step))
            if step.ended:
                del self._members[name]
        self._admit()
        if not self._members:
            self._game_over()

    def _admit(self) -> None:
        for name in self._match.due:
            if name not in self._members:
                self._members[name] = _Member(self._team_of(name), Window(self.steps_count))

    def _agent_of(self, name: Hashable) -> BaseAgent:
        team = self._members[name].team
        if not isinstance(self.agent, Mapping):
            return self.agent
        if team not in self.agent:
            raise InputError(f"There is no agent for the team {team!r}, only {list(self.agent)}.")
        return self.agent[team]

    def _records(self, team: str) -> bool:
        return self._teams is None or team in self._teams

    def _fold(self, name: Hashable, runs: Collection[list[Step]]) -> list[ExperienceOfTeam]:
        team, folded = self._members[name].team, (first_last(run, self.gamma) for run in runs)
        return [ExperienceOfTeam(**vars(record), team=team, agent=name) for record in folded]

    def _game_over(self) -> None:
        teams: dict[str, list[float]] = {}
        for name, total in self._match.returns.items():
            teams.setdefault(self._team_of(name), []).append(total)
        self.team_scores = {team: fmean(returns) for team, returns in teams.items()}
        recorded = [total for team in filter(self._records, teams) for total in teams[team]]
        if not recorded:
            raise InputError(f"No member of {self._teams} has played. The teams are {list(teams)}.")
        self.log_episodes([(fmean(recorded), self._match.length)])

    def state_dict(self) -> State:
        """The env's state is not in it, so after a load the open episode restarts."""
        ready = list(self._ready)
        for name, member in self._members.items():  # Keep their steps, as if truncated.
            ready += self._fold(name, member.window.cut())
        return {
            "env_steps": self.env_steps,
            "finished": pack((self.total_rewards, self.total_steps)),
            "agents": [state_of(agent) for agent in self._agents()],
            "open": bool(self._members),
            "ready": pack(ready),
        }

    def load_state_dict(self, state: State) -> None:
        _checks.same("an agent count of", len(state["agents"]), len(self._agents()))
        if state["open"]:
            warnings.warn(RESTART_WARNING, stacklevel=2)
        for agent, saved in zip(self._agents(), state["agents"], strict=True):
            restore(agent, saved)
        self.env_steps, self._members = state["env_steps"], {}
        self._seed = None if self.env_seed is None else self.env_seed + self.env_steps
        self.total_rewards, self.total_steps = unpack(state["finished"])
        self._ready = deque(unpack(state["ready"]))

    def _agents(self) -> list[BaseAgent]:
        return list(self.agent.values()) if isinstance(self.agent, Mapping) else [self.agent]
