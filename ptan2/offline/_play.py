"""From an agent that plays to whole episodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ptan2 import _checks, _nest
from ptan2.agent import BaseAgent
from ptan2.collect._player import Player
from ptan2.collect._steppers import Row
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
    playing: dict[int, list[Row]] = {i: [] for i in range(len(player.agent_states))}
    while playing:
        for row in player._tick():
            if (rows := playing.get(row[6])) is not None:
                rows.append(row)
                if row[5] or len(rows) == max_steps:
                    yield _episode_of(rows, space)
                    rows.clear()
        if player.env_steps >= steps:
            playing = {i: rows for i, rows in playing.items() if rows}


def _episode_of(rows: list[Row], action_space: Any) -> Episode:
    states, actions, rewards, reached, terminated, ended, *_ = zip(*rows, strict=True)
    taken, terminations = _nest.stack(actions), np.array(terminated)
    if _checks.is_continuous(action_space):
        taken = taken.clip(action_space.low, action_space.high)
    observations = _nest.stack([*states, reached[-1]])
    return Episode(observations, taken, np.array(rewards), terminations, ended & ~terminations)
