"""One episode after another of a PettingZoo env, as the steps of each of its members.

A step runs from a member's action to when it must act again, or leaves. In a parallel env that is
one step of the world. In a turn-based one it spans the other players' moves, and has their rewards.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any

from gymnasium import Space

from ptan2._util import _nest
from ptan2._util._gym_types import Action, Info, Observation
from ptan2.agent import BaseAgent
from ptan2.collect._env_data import DataCheck, name_of
from ptan2.collect._step import Step, as_step
from ptan2.envs._games import Cast, is_turn_based
from ptan2.errors import InputError


class Match(ABC):
    """Call `reset`, and then `play` for as long as any member is `due`. `ask` gets the actions.

    Args:
        cast: If it is given, observations and actions are in its teams' forms, not the env's own.

    Attributes:
        due: What each member that must act now is seeing.
        returns: The rewards so far of each member that has appeared.
        length: The calls of `play` in this episode.
    """

    def __init__(self, env: Any, cast: Cast | None = None) -> None:
        self.env, self._cast = env, cast
        self._checks: dict[Hashable, DataCheck] = {}
        self._agent_states: dict[Hashable, object] = {}
        self.due: dict[Hashable, Observation] = {}
        self.returns: dict[Hashable, float] = {}
        self.length = 0

    def reset(self, seed: int | None) -> None:
        self._checks.clear()  # An env may have new names in every episode.
        self._agent_states.clear()
        self.due, self.returns, self.length = {}, {}, 0
        self._begin(self.env.reset(seed=seed))
        if not self.due:
            raise InputError("This env has no agents after its reset.")

    def ask(
        self, agent_of: Callable[[Hashable], BaseAgent], team_of: Callable[[Hashable], str]
    ) -> dict[Hashable, Action]:
        """An action for each member that is due. Teammates that share an agent are one batch."""
        batches: dict[tuple[str, int], list[Hashable]] = {}
        for name in self.due:
            batches.setdefault((team_of(name), id(agent_of(name))), []).append(name)
        actions: dict[Hashable, Action] = {}
        for (team, _), names in batches.items():
            agent = agent_of(names[0])
            for name in names:
                if name not in self._agent_states:
                    self._agent_states[name] = agent.initial_state()
            chosen, states = agent(
                [self.due[name] for name in names], [self._agent_states[name] for name in names]
            )
            if len(chosen) != len(names):
                raise InputError(f"The {team} agent gave {len(chosen)} actions for {len(names)}.")
            actions.update(zip(names, chosen, strict=True))
            if states is not None:
                self._agent_states.update(zip(names, states, strict=True))
        return actions

    def play(self, actions: Mapping[Hashable, Action]) -> dict[Hashable, Step]:
        """Take an action for each member that is due, and return the steps that this completes."""
        kept = {name: _nest.snapshot(action) for name, action in actions.items()}
        if cast := self._cast:
            actions = {
                name: cast.teams[cast.team_of(name)].own_action(action)
                for name, action in actions.items()
            }
        steps = self._step(actions, kept)
        self.length += 1
        for name, step in steps.items():
            if step.ended:
                self._agent_states.pop(name, None)
        return steps

    @abstractmethod
    def _begin(self, result_of_reset: Any) -> None: ...

    @abstractmethod
    def _step(
        self, actions: Mapping[Hashable, Action], kept: dict[Hashable, Action]
    ) -> dict[Hashable, Step]: ...

    def _seen(
        self, name: Hashable, value: Observation, info: Info | None, ended: bool
    ) -> Observation:
        seen, cast = self._check(name).observation(value), self._cast
        return cast.teams[cast.team_of(name)].see(seen, info or {}, ended) if cast else seen

    def _earn(self, name: Hashable, reward: Any) -> None:
        self.returns[name] = self.returns.get(name, 0.0) + float(reward)

    def _check(self, name: Hashable) -> DataCheck:
        if name not in self._checks:
            space = None
            # PettingZoo's default method warns, and then reads a dict that the env may not have.
            with warnings.catch_warnings(action="ignore"), suppress(AttributeError, LookupError):
                space = self.env.observation_space(name)
            who = f"The env {name_of(self.env)}, for its agent {name!r},"
            self._checks[name] = DataCheck(who, space if isinstance(space, Space) else None)
        return self._checks[name]


class ParallelMatch(Match):
    """All members act at once. They may join and leave at any step."""

    def _begin(self, result_of_reset: Any) -> None:
        self._left: set[Hashable] = set()  # At the last step.
        self._admit(*result_of_reset)

    def _step(
        self, actions: Mapping[Hashable, Action], kept: dict[Hashable, Action]
    ) -> dict[Hashable, Step]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        rewards = {name: self._check(name).reward(reward) for name, reward in rewards.items()}
        present, steps = set(self.env.agents), {}
        for name, state in self.due.items():
            # One that vanishes without a last observation leaves nothing to bootstrap from.
            terminated = bool(terminations.get(name) or name not in observations)
            ended = bool(terminated or truncations.get(name) or name not in present)
            reached = state
            if not terminated or observations.get(name) is not None:
                reached = self._seen(name, observations[name], (infos or {}).get(name), ended)
            reward = rewards.get(name, 0.0)
            steps[name] = _step_of(state, kept[name], reward, reached, terminated, ended)
        for name, reward in rewards.items():
            self._earn(name, reward)
        self.due = {name: step.next_state for name, step in steps.items() if not step.ended}
        left = steps.keys() - self.due.keys()
        if lingering := left & self._left:
            raise InputError(
                f"The agent {lingering.pop()!r} is out, but stays in the env's agents. The env's "
                "step must remove it from there."
            )
        self._left = left
        # Some envs go on listing the agents whose episode has just ended.
        if self.due or not present <= steps.keys():
            self._admit(observations, infos)
        return steps

    def _admit(self, observations: Mapping[Hashable, Observation], infos: Any) -> None:
        """A member that has just joined has not acted yet, so it has no step."""
        for name in self.env.agents:
            if name not in self.due:
                if name not in observations:
                    raise InputError(
                        f"The env lists the agent {name!r}, but has no observation for it."
                    )
                info = (infos or {}).get(name)
                self.due[name] = self._seen(name, observations[name], info, ended=False)
                self._earn(name, 0.0)


class TurnMatch(Match):
    """One member acts at a time."""

    def _begin(self, result_of_reset: Any) -> None:
        self._moves: dict[Hashable, tuple[Observation, Action]] = {}  # Each member's latest.
        self._find_turn()

    def _step(
        self, actions: Mapping[Hashable, Action], kept: dict[Hashable, Action]
    ) -> dict[Hashable, Step]:
        ((name, state),) = self.due.items()
        self._moves[name] = state, kept[name]
        self.env.step(actions[name])
        return self._find_turn()

    def _find_turn(self) -> dict[Hashable, Step]:
        """The env gives a last turn to each member that is out, to tell it of its last reward."""
        self.due, steps = {}, {}
        while self.env.agents and not self.due:
            name = self.env.agent_selection
            observation, reward, terminated, truncated, info = self.env.last()
            reward, ended = self._check(name).reward(reward), bool(terminated or truncated)
            self._earn(name, reward)
            move = self._moves.pop(name, None)
            if observation is None and terminated:
                seen = move and move[0]
            else:
                seen = self._seen(name, observation, info, ended)
            if move is not None:
                steps[name] = _step_of(*move, reward, seen, bool(terminated), ended)
            if not ended:
                self.due[name] = seen
                break
            self.env.step(None)
            if name in self.env.agents:
                raise InputError(
                    f"The agent {name!r} is out, but stays in the env's agents after its "
                    "step(None). The env's step must call self._was_dead_step(action) then."
                )
        if vanished := self._moves.keys() - set(self.env.agents):
            raise InputError(
                f"The agent {vanished.pop()!r} left the env's agents with no last turn, so it "
                "cannot get its last reward. Mark it in terminations, and leave it there."
            )
        return steps


def match_of(game: Any, cast: Cast | None = None) -> Match:
    return TurnMatch(game, cast) if is_turn_based(game) else ParallelMatch(game, cast)


def _step_of(
    state: Observation,
    action: Action,
    reward: Any,
    reached: Observation,
    terminated: bool,
    ended: bool,
) -> Step:
    return as_step((state, action, reward, reached, terminated, ended, 0, True, reward, False))
