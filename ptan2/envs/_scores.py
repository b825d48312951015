"""How wrappers that reshape rewards or episodes tell a source what really happened.

They put three keys in a step's `info`:

- `ptan2_raw_reward`: what the step adds to the game's score.
- `ptan2_shaped_reward`: what the wrapper returned in its place.
- `ptan2_life_lost`: the episode has ended for the learner alone, and the game goes on.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

RAW_REWARD = "ptan2_raw_reward"
SHAPED_REWARD = "ptan2_shaped_reward"
LIFE_LOST = "ptan2_life_lost"


def score_of(reward: Any, info: Mapping[str, Any]) -> Any:
    """The raw reward, unless a wrapper that knows nothing of these keys has changed it since."""
    if RAW_REWARD not in info:
        return reward
    unchanged = np.ndim(reward) == 0 and reward == info.get(SHAPED_REWARD, reward)
    return info[RAW_REWARD] if unchanged else reward


def vector_scores(rewards: np.ndarray, info: Mapping[str, Any]) -> np.ndarray:
    """`score_of` for each row of a vector env's step."""
    if RAW_REWARD not in info and RAW_REWARD not in info.get("final_info", ()):
        return rewards
    unchanged = rewards == vector_info(info, SHAPED_REWARD, rewards)
    return np.where(unchanged, vector_info(info, RAW_REWARD, rewards), rewards)


def vector_info(info: Mapping[str, Any], key: str, default: Any) -> Any:
    """A column of a vector env's info. Rows that were reset at once have theirs in `final_info`."""
    column = default
    for part in (info, info.get("final_info", {})):
        if key in part:
            column = np.where(part.get(f"_{key}", True), part[key], column)
    return column
