"""Hindsight replay: an episode that missed its goal shows how to reach the places that it did."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym

from ptan2._data._protocols import State
from ptan2._data._random import Random
from ptan2._util import _checks, _sizes
from ptan2._util._gym_types import Action, Observation
from ptan2.errors import InputError
from ptan2.records import ExperienceFirstLast, ExperienceWithOneStep
from ptan2.replay._goals import ACHIEVED, GoalStep, Judge, Recorder, goals_in, with_goal

_MOST_GOALS = 1000


class Hindsight:
    """Makes further records of each episode, with goals that it reached. Andrychowicz et al. 2017.

        hindsight = Hindsight(env, gamma)
        source = ExperienceSourceFirstLast(hindsight.envs, agent, gamma)
        buffer = ExperienceReplayBuffer(source, size, hindsight=hindsight)

    A goal env's observations are dicts with an `achieved_goal` and a `desired_goal`. It or one of
    its wrappers has `compute_reward(achieved_goal, desired_goal, info)`, which gives the new
    rewards. Of `info` it gets the numbers, strings and arrays, and containers of them.

    A record ends where its new goal would have ended the episode, as the env's
    `compute_terminated` says. An env without that is taken to go on at a goal, until a real success
    has ended an episode. A termination that was no success, such as a crash, holds for every goal.

    Args:
        env: A goal env, or a list of them.
        steps_count: As the source has it, like `gamma` and `one_step`.
        goals: New records for each step. Each has a goal that was achieved at that step or later
            in its episode, which is the paper's "future" strategy.

    Attributes:
        envs: The envs for the source to play. They record their episodes, and an episode of over
            1,000 steps in pieces of that length.
    """

    def __init__(
        self,
        env: Any,
        gamma: float,
        steps_count: int = 1,
        *,
        goals: int = 4,
        one_step: bool = False,
        seed: int | None = None,
    ) -> None:
        self._gamma = _checks.fraction("gamma", gamma)
        self._steps_count = _sizes.limited("steps_count", steps_count, _sizes.WINDOW_STEPS)
        self._goals = _sizes.limited("The number of hindsight goals", goals, _MOST_GOALS)
        self._one_step, self._random = one_step, Random(seed)
        self._episodes: list[tuple[int, list[GoalStep]]] = []
        many = env if isinstance(env, list | tuple) else [env]
        self.envs: list[gym.Env[Observation, Action]] = [
            Recorder(one, partial(self._note_episode, index)) for index, one in enumerate(many)
        ]
        self._judges = [Judge(one) for one in many]

    def check_source(self, source: object) -> None:
        """Raise an `InputError` if this source's episodes would go unseen, or not match ours."""
        if getattr(source, "pool", self.envs) != self.envs:
            raise InputError("The source must play hindsight.envs, which record their episodes.")
        for name, ours in (("gamma", self._gamma), ("steps_count", self._steps_count)):
            if (theirs := getattr(source, name, ours)) != ours:
                raise InputError(f"The source has {name}={theirs}, but its Hindsight has {ours}.")

    def _note_episode(self, env: int, steps: list[GoalStep]) -> None:
        self._episodes.append((env, steps))

    def pop_records(self) -> list[ExperienceFirstLast]:
        """The new records of the episodes that have ended since the last pop."""
        episodes, self._episodes = self._episodes, []
        return [
            record for env, steps in episodes for record in self._relabel(self._judges[env], steps)
        ]

    def clear(self) -> None:
        """Forget the episodes that have ended, as when the source has refused one's last step."""
        self._episodes = []

    def _relabel(self, judge: Judge, steps: list[GoalStep]) -> Iterator[ExperienceFirstLast]:
        failed = [judge.study(step) for step in steps]
        for start in range(len(steps)):
            run = slice(start, start + self._steps_count)
            for later in start + self._random.integers(len(steps) - start, self._goals):
                goal = goals_in(steps[later].next_state)[ACHIEVED]
                yield self._record(_rejudge(judge, steps[run], failed[run], goal), goal)

    def _record(self, run: list[GoalStep], goal: Observation) -> ExperienceFirstLast:
        first, last, gamma = run[0], run[-1], self._gamma
        next_state = with_goal(last.next_state, goal)
        values: dict[str, Any] = dict(
            state=with_goal(first.state, goal),
            action=first.action,
            reward=sum(gamma**delay * step.reward for delay, step in enumerate(run)),
            last_state=None if last.ended else next_state,
            next_state=next_state,
            discount=0.0 if last.terminated else gamma ** len(run),
        )
        if not self._one_step:
            return ExperienceFirstLast(**values)
        return ExperienceWithOneStep(
            **values,
            one_step_reward=first.reward,
            one_step_next_state=with_goal(first.next_state, goal),
            one_step_discount=0.0 if first.terminated else gamma,
        )

    def state_dict(self) -> State:
        """Open episodes are part of the envs' state, which the source saves. Pop before saving."""
        return {
            "settings": [self._steps_count, self._goals, len(self.envs)],
            "goals_end": [judge.goals_end for judge in self._judges],
            "random": self._random.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        settings = [self._steps_count, self._goals, len(self.envs)]
        _checks.same("[steps_count, goals, envs]", state["settings"], settings)
        for judge, goals_end in zip(self._judges, state["goals_end"], strict=True):
            judge.goals_end = goals_end
        self._random.load_state_dict(state["random"])
        self.clear()


def _rejudge(
    judge: Judge, steps: list[GoalStep], failed: list[bool], goal: Observation
) -> list[GoalStep]:
    """The steps with the rewards and endings of `goal`, up to the first that terminates."""
    run = []
    for step, failure in zip(steps, failed, strict=True):
        terminated = failure or judge.ends_at(step, goal)
        reward, ended = judge.reward(step, goal), terminated or step.ended
        run.append(step._replace(reward=reward, terminated=terminated, ended=ended))
        if terminated:
            break
    return run
