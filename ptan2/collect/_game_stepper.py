"""A stepper for PettingZoo's envs, by which any source can play them."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._random import separate_globals
from ptan2._data._state import pack, unpack
from ptan2._util import _nest
from ptan2._util._gym_types import Action, Observation
from ptan2.collect._lineup import Lineup
from ptan2.collect._matches import match_of
from ptan2.collect._step import Step
from ptan2.collect._steppers import Stepper, stack_steps
from ptan2.envs._games import Cast
from ptan2.errors import InputError

# A checkpoint holds the actions of each open episode, unless they are more than this.
_MOST_SAVED_ACTIONS = 200_000
_MOST_GAMES_WITHOUT_A_TURN = 100
_SEEDS = 2**30


class Opponents(Protocol):
    """Who takes the other seats of a turn-based game."""

    def draw(self) -> int:
        """The number of an opponent for a new game."""

    def act(self, number: int, observation: Observation, agent_state: Any) -> tuple[Action, Any]:
        """Its action and its next agent state, which is None at its first move."""

    def count_steps(self, steps: int) -> None:
        """Hear that the learner has taken so many more."""


class _Table:
    """One copy of the game, and who sits where. Each learner has a place, as if it were an env."""

    def __init__(self, game: Any, cast: Cast, places: range) -> None:
        self.match, self.places = match_of(game, cast), places
        self.seed = 0
        self.history: list[dict[Hashable, Action]] = []
        self.seated: dict[Hashable, int] = {}
        self.learner: Hashable = None  # Of a turn-based game.
        self.opponent = 0
        self.agent_states: dict[Hashable, Any] = {}  # The opponent's, by seat.

    def play(self, actions: dict[Hashable, Action]) -> dict[Hashable, Step]:
        if len(self.history) * len(actions) <= _MOST_SAVED_ACTIONS:
            self.history.append(_nest.snapshot(actions))
        return self.match.play(actions)


class GameStepper(Stepper):
    """Each member that learns is one of its envs, from when it joins until it leaves.

    In a parallel game all members learn. In a turn-based one, a seat is drawn for the learner in
    each episode, and `opponents` take the rest.

    No game can be asked for its state. So each episode gets a seed, a checkpoint holds that and
    the actions since, and loading it plays them again.
    """

    def __init__(
        self, games: Sequence[Any], cast: Cast, lineup: Lineup, opponents: Opponents | None = None
    ) -> None:
        size = 1 if cast.turn_based else sum(team.places for team in cast.teams.values())
        super().__init__(len(games) * size)
        self._cast, self._lineup, self._opponents = cast, lineup, opponents
        self._tables = [
            _Table(game, cast, range(i * size, (i + 1) * size)) for i, game in enumerate(games)
        ]
        self.observation_space, self.action_space = lineup.observation_space, lineup.action_space

    def reset(self, seed: int | None) -> None:
        self._random = np.random.default_rng(np.random.randint(_SEEDS) if seed is None else seed)
        for table in self._tables:
            self._start(table)
        self._look()

    def step(self, actions: Action) -> list[Step]:
        chosen, steps = dict(zip(self.waiting, actions, strict=True)), []
        for table in self._tables:
            teams = {name: self._cast.team_of(name) for name in table.seated}
            own = {
                name: self._lineup.own_action(teams[name], chosen[place])
                for name, place in table.seated.items()
            }
            taken = table.play(own) | self._let_others_move(table)
            for name, place in list(table.seated.items()):
                steps.append(self._in_lineup(taken[name], teams[name], place))
                if taken[name].ended:
                    del table.seated[name]
            if not self._cast.turn_based:
                self._seat(table)
            if not table.seated:
                self._start(table)
        if self._opponents is not None:
            self._opponents.count_steps(len(steps))
        self._look()
        return steps

    def step_arrays(self, actions: Action) -> Step:
        steps = {step.env: step for step in self.step(actions)}
        nobody = next(iter(steps.values()))._replace(valid=False)
        return stack_steps([steps.get(place, nobody) for place in range(self.count)])

    def _start(self, table: _Table) -> None:
        for _ in range(_MOST_GAMES_WITHOUT_A_TURN):
            table.seed, table.history, table.seated = int(self._random.integers(_SEEDS)), [], {}
            table.match.reset(table.seed)
            if self._opponents is None:
                self._seat(table)
                return
            players = table.match.env.agents
            table.learner = players[self._random.integers(len(players))]
            table.opponent, table.agent_states = self._opponents.draw(), {}
            self._let_others_move(table)
            if table.learner in table.match.due:
                table.seated = {table.learner: table.places[0]}
                return
        raise InputError("This env's games keep ending before the learner has had a turn.")

    def _let_others_move(self, table: _Table) -> dict[Hashable, Step]:
        """Until it is the learner's turn, or it is out."""
        taken: dict[Hashable, Step] = {}
        match, opponents = table.match, self._opponents
        while opponents is not None and table.learner in match.env.agents:
            ((name, seen),) = match.due.items()
            if name == table.learner:
                break
            action, table.agent_states[name] = opponents.act(
                table.opponent, seen, table.agent_states.get(name)
            )
            taken |= table.play({name: action})
        return taken

    def _seat(self, table: _Table) -> None:
        if newcomers := [name for name in table.match.due if name not in table.seated]:
            free = sorted(set(table.places) - set(table.seated.values()))
            if len(free) < len(newcomers):
                raise InputError(
                    f"This env has over {len(table.places)} agents at once. "
                    "List them all in its possible_agents."
                )
            table.seated.update(zip(newcomers, free, strict=False))

    def _look(self) -> None:
        seen = {
            place: self._lineup.observation(self._cast.team_of(name), table.match.due[name])
            for table in self._tables
            for name, place in table.seated.items()
        }
        self.waiting, self.observations = list(seen), list(seen.values())

    def _in_lineup(self, step: Step, team: str, place: int) -> Step:
        return step._replace(
            state=self._lineup.observation(team, step.state),
            action=self._lineup.action(step.action),
            next_state=self._lineup.observation(team, step.next_state),
            env=place,
        )

    def state_dict(self) -> State | None:
        if any(len(table.history) < table.match.length for table in self._tables):
            return None
        tables = [{name: getattr(table, name) for name in _SAVED} for table in self._tables]
        outcomes = [(table.match.due, table.match.returns) for table in self._tables]
        return {"random": pack(self._random), "tables": pack(tables), "outcomes": pack(outcomes)}

    def _reason_to_restart(self, state: State) -> str | None:
        """It plays the open episodes again, and so leaves the games as they were saved."""
        saved = zip(self._tables, unpack(state["tables"]), unpack(state["outcomes"]), strict=True)
        with separate_globals(0):
            for table, was, outcome in saved:
                if not _plays_again(table, was["seed"], was["history"], outcome):
                    return (
                        "This env does not repeat an episode from its seed and actions, so its "
                        "open episodes restart."
                    )
        return None

    def load_state_dict(self, state: State) -> None:
        self._random = unpack(state["random"])
        for table, was in zip(self._tables, unpack(state["tables"]), strict=True):
            vars(table).update({name: was[name] for name in _SAVED})
        self._look()

    def close(self) -> None:
        for table in self._tables:
            table.match.env.close()


_SAVED = ("seed", "history", "seated", "learner", "opponent", "agent_states")


def _plays_again(
    table: _Table, seed: int, history: list[dict[Hashable, Action]], outcome: object
) -> bool:
    match = table.match
    match.reset(seed)
    try:
        for actions in history:
            if actions.keys() != match.due.keys():
                return False
            match.play(actions)
        return _nest.equal((match.due, match.returns), outcome)
    except Exception:  # In an episode that has gone another way, an action may be illegal.
        return False
