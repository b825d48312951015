"""About a thousand steps of an env or a dataset, to find out what it is like."""

import copy
from collections.abc import Iterable
from itertools import islice

from ptan2 import offline
from ptan2._util._gym_types import Space
from ptan2.agent import BaseAgent, RandomAgent
from ptan2.collect import EpisodeSource, ExperienceSourceFirstLast
from ptan2.records import ExperienceFirstLast, Rollout
from ptan2.run._config import GymConfig
from ptan2.run._envs import ManyEnvs

TEACHER_ENVS = 4
_STEPS = 1000


def random_steps(
    env: ManyEnvs, config: GymConfig, actions: Space, seed: int
) -> list[ExperienceFirstLast]:
    player = RandomAgent(actions, masks=config.masks)
    return list(islice(ExperienceSourceFirstLast(env, player, 1.0, env_seed=seed), _STEPS))


def one_step(env: ManyEnvs, config: GymConfig, actions: Space) -> Iterable[offline.Episode]:
    return offline.play(env, RandomAgent(actions, masks=config.masks), 1, max_steps=1)


def steps_of(dataset: offline.Dataset, clip_reward: bool) -> list[ExperienceFirstLast]:
    records = dataset.records(1.0, clip_reward=clip_reward)
    every = max(dataset.steps // _STEPS, 1)
    # Copies, since a view would keep its whole episode in memory.
    return [copy.deepcopy(record) for record in islice(records, 0, None, every)]


def episodes(env: ManyEnvs, player: BaseAgent, gamma: float, seed: int) -> Rollout:
    source = EpisodeSource(env, player, gamma, 1, env_seed=seed)
    played: list[Rollout] = []
    while source.env_steps < _STEPS:
        played += next(iter(source))
    return Rollout.join(played)
