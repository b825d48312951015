"""Scoring policies on PettingZoo's envs, by team or by seat."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ptan2._data._random import separate_globals
from ptan2._util import _checks, _sizes
from ptan2.agent import BaseAgent, RandomAgent
from ptan2.collect._matches import match_of
from ptan2.envs._games import Cast
from ptan2.evaluate._results import Evaluation

LONGEST_GAME = 27_000
"""For envs that have no time limit of their own. It is half an hour of an Atari game."""

_AT_RANDOM = "against random play"
# Random play shows who are rivals, in this many steps or games, whichever comes first.
_TRIAL_STEPS, _TRIAL_GAMES = 1000, 30


class _Outcome(NamedTuple):
    returns: dict[Hashable, float]
    length: int
    cut: bool


class Referee:
    """Plays the games by which teams are scored. Actions are numbered from 0, as in `Cast`.

    Args:
        each_step: It is called after every step of the game, as for drawing it.
    """

    def __init__(
        self,
        game: Any,
        cast: Cast,
        max_steps: int | None = None,
        each_step: Callable[[], object] = bool,
    ) -> None:
        self._match, self._cast, self._each_step = match_of(game, cast), cast, each_step
        self._limit = _checks.count("max_steps", max_steps or LONGEST_GAME)

    def score(
        self,
        agents: Mapping[str, BaseAgent],
        episodes: int,
        seed: int,
        pool: Sequence[BaseAgent] = (),
    ) -> Evaluation:
        """`agents` has each team's. The `info` has the figures by team, or by seat."""
        seeds = range(seed, seed + _sizes.limited("episodes", episodes, _sizes.EPISODES))
        with separate_globals(seed):
            if len(agents) == 1 and self.has_rivals:
                (agent,) = agents.values()
                return self._by_seat(agent, seeds, pool)
            return self._by_team(agents, seeds)

    @functools.cached_property
    def has_rivals(self) -> bool:
        """Whether one side's gains are mostly another's losses. With one team, each seat is a side.

        Where random play earns nothing, players who take turns are taken to be rivals.
        """
        cast = self._cast
        side_of = cast.team_of if len(cast.teams) > 1 else str
        with separate_globals(0):
            gains = self._gains_of_random_play()
        table = np.zeros(
            (len(gains), len(sides := {side_of(name) for row in gains for name in row}))
        )
        columns = {side: column for column, side in enumerate(sorted(sides))}
        for row, gained in zip(table, gains, strict=True):
            for name, gain in gained.items():
                row[columns[side_of(name)]] += gain
        table = table[:, table.std(axis=0) > 1e-9 * np.abs(table).max(initial=0)]
        if table.shape[1] < 2:
            return cast.turn_based and len(cast.seats) > 1
        # This is 0 where gains cancel, 1 where they are unrelated, and more where they are shared.
        agreement = np.corrcoef(table.T).sum() / table.shape[1]
        return bool(agreement < (1.5 if cast.turn_based or len(cast.teams) > 1 else 0.7))

    def _gains_of_random_play(self) -> list[dict[Hashable, float]]:
        """By member, for each step. Turns are paid at different times, so then for each game."""
        match, cast = self._match, self._cast
        random = {team: _random_agent(one.action_space) for team, one in cast.teams.items()}
        gains: list[dict[Hashable, float]] = []
        steps = 0
        for seed in range(_TRIAL_GAMES):
            match.reset(seed)
            while match.due and steps < _TRIAL_STEPS:
                taken = match.play(match.ask(lambda name: random[cast.team_of(name)], cast.team_of))
                steps += 1
                if not cast.turn_based:
                    gains.append({name: float(step.reward) for name, step in taken.items()})
                elif not match.due:
                    gains.append(match.returns)
            if steps == _TRIAL_STEPS:
                break
        return gains

    def together(self, agents: Mapping[str, BaseAgent], seed: int) -> dict[Hashable, float]:
        """Each member's return in one game."""
        return self._play(lambda name: agents[self._cast.team_of(name)], seed).returns

    def _by_team(self, agents: Mapping[str, BaseAgent], seeds: range) -> Evaluation:
        """Among rivals, a team's return says little unless the others stay the same."""
        cast = self._cast

        def games(players: Mapping[str, BaseAgent]) -> list[_Outcome]:
            return [self._play(lambda name: players[cast.team_of(name)], seed) for seed in seeds]

        def means(team: str, outcomes: list[_Outcome]) -> list[float]:
            each = (
                [v for k, v in one.returns.items() if cast.team_of(k) == team] for one in outcomes
            )
            return [fmean(returns) if returns else math.nan for returns in each]

        together = games(agents)
        info = {team: means(team, together) for team in cast.teams}
        scores = np.nanmean(list(info.values()), axis=0)
        if len(cast.teams) == 1:
            return _evaluation(scores, together, {})
        random = {team: _random_agent(one.action_space) for team, one in cast.teams.items()}
        alone = {team: games({**random, team: agents[team]}) for team in cast.teams}
        against = {f"{team} {_AT_RANDOM}": means(team, alone[team]) for team in cast.teams}
        if self.has_rivals:
            scores = np.nanmean(list(against.values()), axis=0)
        return _evaluation(scores, together, info | against)

    def _by_seat(self, agent: BaseAgent, seeds: range, pool: Sequence[BaseAgent]) -> Evaluation:
        """Each seed is played once from every seat, and its score is their mean."""
        (team,) = self._cast.teams.values()

        def games(seat: Hashable, others: Sequence[BaseAgent]) -> list[_Outcome]:
            def play(other: BaseAgent, seed: int) -> _Outcome:
                return self._play(lambda name: agent if name == seat else other, seed)

            return [play(others[seed % len(others)], seed) for seed in seeds]

        info: dict[str, list[float]] = {}
        seats = self._cast.seats
        at_random = {seat: games(seat, [_random_agent(team.action_space)]) for seat in seats}
        against = {_AT_RANDOM: at_random}
        if pool:
            against["against the pool"] = {seat: games(seat, pool) for seat in seats}
        for title, by_seat in against.items():
            for seat, outcomes in by_seat.items():
                returns = [one.returns.get(seat, math.nan) for one in outcomes]
                best = [max(one.returns.values()) for one in outcomes]
                info[f"{seat} {title}"] = returns
                info[f"{seat} {title}, % lost"] = (100.0 * np.less(returns, best)).tolist()
        scores = np.nanmean([info[f"{seat} {_AT_RANDOM}"] for seat in seats], axis=0)
        return _evaluation(scores, at_random[seats[0]], info)

    def _play(self, agent_of: Callable[[Hashable], BaseAgent], seed: int) -> _Outcome:
        match = self._match
        match.reset(seed)
        while match.due and match.length < self._limit:
            match.play(match.ask(agent_of, self._cast.team_of))
            self._each_step()
        return _Outcome(match.returns, match.length, bool(match.due))


def _random_agent(space: Any) -> RandomAgent:
    """It also takes a Box that has no bounds, and draws from ±1 there."""
    if isinstance(space, spaces.Box) and not space.is_bounded():
        low = np.where(np.isfinite(space.low), space.low, np.minimum(space.high, 1) - 2)
        space = spaces.Box(low, np.where(np.isfinite(space.high), space.high, low + 2))
    return RandomAgent(space)


def _evaluation(
    scores: np.ndarray, outcomes: list[_Outcome], info: dict[str, list[float]]
) -> Evaluation:
    lengths, cut = [one.length for one in outcomes], sum(one.cut for one in outcomes)
    return Evaluation(scores.tolist(), lengths, info, cut)
