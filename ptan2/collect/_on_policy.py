"""Sources of `Rollout`s. Each is collected when it is asked for, and so by the latest weights."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from ptan2 import _checks, _nest
from ptan2.agent import BaseAgent
from ptan2.collect._player import Player, Shaper
from ptan2.collect._sources import ExperienceSource
from ptan2.collect._steppers import Row, Step
from ptan2.devices import Device, pick_device, to_tensors
from ptan2.errors import InputError
from ptan2.records import Rollout


class RolloutSource(Player):
    """Yields the next `steps_count` ticks of every env, as a `Rollout` of [time, env].

    Episodes run on from one rollout into the next. A vector env's steps stay in arrays all the way.
    For `shaper`, see `ExperienceSource`.
    """

    def __init__(
        self,
        env: Any,
        agent: BaseAgent,
        gamma: float,
        steps_count: int,
        *,
        env_seed: int | None = None,
        device: Device = "cpu",
        shaper: Shaper | None = None,
    ) -> None:
        self.gamma = _checks.fraction("gamma", gamma)
        self.steps_count = _checks.count("steps_count", steps_count)
        self._device = pick_device(device)
        super().__init__(env, agent, env_seed, shaper)

    def __iter__(self) -> Iterator[Rollout]:
        while True:
            steps = _stacked([self._tick_arrays() for _ in range(self.steps_count)])
            self._keep_score(steps)
            if np.any(steps.valid):
                yield _rollout_of(steps, self.gamma, self._device)

    def _tick_arrays(self) -> Step:
        tick = self._stepper.step_arrays(self._act())
        for env in (tick.ended | np.logical_not(tick.valid)).nonzero()[0].tolist():
            self.agent_states[env] = self.agent.initial_state()
        if self._shaper is not None and np.any(tick.valid):
            _require_numbers(tick)
            rewards = np.zeros(len(tick.reward))
            rewards[tick.valid] = self._shaped(*_nest.map_leaves(itemgetter(tick.valid), tick[:4]))
            return tick._replace(reward=rewards)
        return tick

    def _keep_score(self, steps: Any) -> None:
        """Add the rollout to each env's running totals, and report the games that it finished."""
        scores = self._scores + np.where(steps.valid, steps.score, 0).cumsum(0, dtype=float)
        lengths = self._lengths + steps.valid.cumsum(0)
        over = (steps.ended & steps.valid & ~steps.life_lost).nonzero()
        score_before, length_before = [0.0] * len(self._scores), [0] * len(self._scores)
        for env, score, length in zip(
            over[1].tolist(), scores[over].tolist(), lengths[over].tolist(), strict=True
        ):
            self.total_rewards.append(score - score_before[env])
            self.total_steps.append(length - length_before[env])
            score_before[env], length_before[env] = score, length
        self._scores = (scores[-1] - score_before).tolist()
        self._lengths = (lengths[-1] - length_before).tolist()
        self.env_steps += int(steps.valid.sum())


class EpisodeSource(ExperienceSource):
    """Yields lists of `episodes` whole episodes, each a `Rollout` of [time].

    With several envs, an episode that is still open goes into a later list, and so is partly
    played by older weights. Dropping it would favour short episodes.

    Args:
        max_steps: A longer episode comes in pieces of this length, each ended as by a time
            limit, so that an env without one cannot hang the loop.
    """

    def __init__(
        self,
        env: Any,
        agent: BaseAgent,
        gamma: float,
        episodes: int,
        *,
        max_steps: int = 2000,
        env_seed: int | None = None,
        device: Device = "cpu",
        shaper: Shaper | None = None,
    ) -> None:
        self.gamma = _checks.fraction("gamma", gamma)
        self.episodes = _checks.count("episodes", episodes)
        self._device = pick_device(device)
        max_steps = _checks.count("max_steps", max_steps)
        # Runs that do not overlap.
        super().__init__(env, agent, max_steps, max_steps, env_seed, shaper=shaper)

    def __iter__(self) -> Iterator[list[Rollout]]:
        while True:
            while len(self._ready) < self.episodes:
                self._advance()
            runs = [self._ready.popleft() for _ in range(self.episodes)]
            yield [_rollout_of(_stacked(run), self.gamma, self._device) for run in runs]

    def _record(self, run: list[Row]) -> Any:
        return [*run[:-1], tuple(Step(*run[-1])._replace(ended=True))]


def _stacked(ticks: Sequence[Any]) -> Step:
    columns = list(zip(*ticks, strict=True))
    columns[Step._fields.index("env")] = (0,)  # Positions say which env a row is from.
    steps = Step(*map(_nest.stack, columns))
    _require_numbers(steps)
    return steps


def _require_numbers(steps: Step) -> None:
    if any(isinstance(leaf, list) for leaf in _nest.leaves((steps.state, steps.action))):
        raise InputError("A rollout holds numbers. For text or objects, use an ExperienceSource.")
    if np.shape(steps.reward) != np.shape(steps.ended):
        raise InputError("A rollout needs one number as each reward, not an array.")


def _rollout_of(steps: Any, gamma: float, device: torch.device) -> Rollout:
    rewards = np.where(steps.valid, steps.reward, 0).astype(np.float32)
    discounts = np.float32(gamma) * (steps.valid & ~steps.terminated)
    ended = steps.ended | ~steps.valid
    columns = (steps.state, steps.action, rewards, discounts, steps.next_state, ended, steps.valid)
    return Rollout(*to_tensors(columns, device))
