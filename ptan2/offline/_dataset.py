"""A dataset of episodes, which can be turned into records or a replay buffer."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ptan2._util import _checks, _nest, _sizes
from ptan2._util._gym_types import Observation, Space
from ptan2.collect import Step, Window, first_last, with_one_step
from ptan2.errors import InputError
from ptan2.offline._batches import Sealed
from ptan2.offline._episode import Episode, checked, usable
from ptan2.records import ExperienceFirstLast, ExperienceWithNextAction
from ptan2.replay import ArrayStorage, ExperienceReplayBuffer, PrioritizedReplayBuffer, Storage


class Dataset:
    """Episodes that have been checked. `load` makes one from a file, and leaves them there.

    Making it reads every episode once, so that a fault shows before anything is trained.

    Args:
        episodes: An iterator is kept as a list. Any other iterable is read anew for each use.
        observation_space: What the observations must fit, if that is known.
        action_space: The same for the actions.
        name: What error messages call it.

    Attributes:
        steps: How many records it gives, whatever the window's length.
        scores: The return of each episode that the env ended, or of all if it ended none.
        fingerprint: A hash of the steps, which does not depend on where they are stored.
    """

    def __init__(
        self,
        episodes: Iterable[Episode],
        observation_space: Space | None = None,
        action_space: Space | None = None,
        name: str = "The dataset",
    ) -> None:
        self._episodes = list(episodes) if isinstance(episodes, Iterator) else episodes
        self.observation_space, self.action_space = observation_space, action_space
        self.name = name
        self.steps, self.fingerprint = 0, ""
        scores: dict[bool, list[float]] = {True: [], False: []}
        for episode in self._read():
            self.steps += len(usable(episode))
            scores[episode.finished].append(episode.score)
        if not self.steps:
            raise InputError(f"{name} has no steps to learn from.")
        self.scores = scores[True] or scores[False]

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.scores))

    def __iter__(self) -> Iterator[Episode]:
        """The episodes, one in memory at a time."""
        return filter(len, map(usable, self._read()))

    def _read(self) -> Iterator[Episode]:
        digest = hashlib.sha256()
        for number, episode in enumerate(self._episodes):
            try:
                episode = checked(episode, self.observation_space, self.action_space)
            except InputError as error:
                raise InputError(f"{self.name}, episode {number}: {error}") from None
            if len(episode):
                for leaf in _nest.leaves(vars(episode)):
                    digest.update(np.ascontiguousarray(leaf).data)
                yield episode
        self.fingerprint = self.fingerprint or digest.hexdigest()[:16]
        if not digest.hexdigest().startswith(self.fingerprint):
            raise InputError(f"{self.name} has changed since it was loaded.")

    def __str__(self) -> str:
        return (
            f"{self.name} has {self.steps:,} steps. "
            f"Its {len(self.scores):,} episodes average {self.mean_return:.2f}."
        )

    def records(
        self,
        gamma: float,
        steps_count: int = 1,
        *,
        one_step: bool = False,
        next_action: bool = False,
        clip_reward: bool = False,
        observe: Callable[[Observation], Observation] | None = None,
    ) -> Iterator[ExperienceFirstLast]:
        """What an `ExperienceSourceFirstLast` would have yielded for these episodes.

        Args:
            next_action: Each record also has the action that was taken in its next state.
            observe: Maps an episode's observations to those to keep, as `PatchEncoder.pack` does.
        """
        if one_step and next_action:
            raise InputError("A record can have either one_step or next_action.")
        gamma = _checks.fraction("gamma", gamma)
        window = Window(_sizes.limited("steps_count", steps_count, _sizes.WINDOW_STEPS))
        fold = with_one_step if one_step else first_last
        for episode in self:
            states = _rows(observe(episode.observations) if observe else episode.observations)
            rewards = (episode.rewards.clip(-1, 1) if clip_reward else episode.rewards).tolist()
            terminated = episode.terminations.tolist()
            ended = [*(episode.terminations | episode.truncations)[:-1].tolist(), True]
            actions = _rows(episode.actions)
            columns = states[:-1], actions, rewards, states[1:], terminated, ended
            steps = (
                Step(state, action, reward, reached, terminal, last, 0)
                for state, action, reward, reached, terminal, last in zip(*columns, strict=True)
            )
            runs = (run for step in steps for run in window.push(step))
            for start, run in enumerate(runs):
                record = fold(run, gamma)
                if next_action:
                    following = actions[min(start + len(run), len(actions) - 1)]
                    record = ExperienceWithNextAction(**vars(record), next_action=following)
                yield record

    def numbered_as(self, action_space: Space) -> "Dataset":
        """With its discrete actions counted from the `start` of that space."""
        shift = getattr(action_space, "start", 0) - getattr(self.action_space, "start", 0)
        if not np.any(shift):
            return self
        moved = (dataclasses.replace(one, actions=one.actions + shift) for one in self._read())
        return Dataset(moved, self.observation_space, action_space, self.name)

    def buffer(
        self,
        gamma: float,
        steps_count: int = 1,
        *,
        storage: Storage | None = None,
        alpha: float | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> ExperienceReplayBuffer:
        """A buffer that is exactly filled with `records`, to which `options` go.

        With `alpha` it is prioritized. It takes no more records, and its `state_dict` has the
        fingerprint in their place: a checkpoint does not copy the dataset, but recognises it.
        """
        storage = ArrayStorage() if storage is None else storage
        buffer = (
            ExperienceReplayBuffer(None, self.steps, storage=storage, seed=seed)
            if alpha is None
            else PrioritizedReplayBuffer(None, self.steps, alpha, storage=storage, seed=seed)
        )
        for record in self.records(gamma, steps_count, **options):
            buffer.add(record)
        buffer.buffer = Sealed(storage, self.name, self.fingerprint)
        return buffer


def _rows(values: Any) -> list[Any]:
    """A nest of arrays as a list of nests."""
    if isinstance(values, Mapping):
        return [dict(zip(values, row, strict=True)) for row in _rows(tuple(values.values()))]
    if isinstance(values, tuple):
        return list(zip(*map(_rows, values), strict=True))
    return list(values)
