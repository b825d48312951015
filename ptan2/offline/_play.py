"""From an agent that plays to whole episodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptan2._util import _checks, _nest
from ptan2.agent import BaseAgent
from ptan2.collect import Player, Step
from ptan2.offline._episode import Episode


def play(
    env: Any, agent: BaseAgent, steps: int, seed: int | None = None, *, max_steps: int = 27_000
) -> Iterator[Episode]:
    """Episodes of at least `steps` steps in all. `env` is anything that a source takes.

    Every episode that has begun by then is played to its end, since keeping only the first to
    finish would favour short ones. One that reaches `max_steps` is cut there. Continuous
    actions are clipped to their bounds, as the envs of `envs.make` do before they act on them.
    """
    steps, max_steps = _checks.count("steps", steps), _checks.count("max_steps", max_steps)
    player = Player(env, agent, seed)
    first = player.pool[0]
    space = getattr(first, "single_action_space", None) or getattr(first, "action_space", None)
    playing: dict[int, list[Step]] = {i: [] for i in range(len(player.agent_states))}
    while playing:
        for step in player.step_envs():
            if (rows := playing.get(step.env)) is not None:
                rows.append(step)
                if step.ended or len(rows) == max_steps:
                    yield _episode_of(rows, space)
                    rows.clear()
        if player.env_steps >= steps:
            playing = {i: rows for i, rows in playing.items() if rows}


def _episode_of(rows: list[Step], action_space: Any) -> Episode:
    actions = _nest.stack([step.action for step in rows])
    if _checks.is_continuous(action_space):
        actions = actions.clip(action_space.low, action_space.high)
    observations = _nest.stack([*(step.state for step in rows), rows[-1].next_state])
    rewards = np.array([step.reward for step in rows])
    terminations = np.array([step.terminated for step in rows])
    truncations = np.array([step.ended for step in rows]) & ~terminations
    return Episode(observations, actions, rewards, terminations, truncations)
