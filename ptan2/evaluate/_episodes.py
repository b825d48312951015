"""Playing whole games to measure an agent."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

from ptan2._data._random import separate_globals
from ptan2._util import _checks, _sizes
from ptan2._util._gym_types import Space
from ptan2.agent import BaseAgent
from ptan2.collect import Player, Stepper
from ptan2.envs._infos import SUCCESS
from ptan2.errors import InputError
from ptan2.evaluate._actions import InSpace
from ptan2.evaluate._infos import LatestInfos
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._results import Evaluation

LONGEST_GAME = 27_000
# A greedy agent in a deterministic game can fall into a loop, such as a rally that never ends.
_ATARI_PATIENCE = 1500
# For envs that have no time limit of their own, such as CliffWalking.
_LONGEST_EPISODE = 2000


def play_episodes(
    env: Any,
    agent: BaseAgent | Policy,
    episodes: int,
    seed: int | None = 0,
    max_steps: int = LONGEST_GAME,
    patience: int | None = None,
) -> list[float]:
    """The scores of `episodes` whole games. `env` is anything that a source takes.

    Each env plays a fixed share of them, since taking the first to finish would favour short
    games. A game that reaches `max_steps`, or goes `patience` steps with no reward, counts with
    the score that it has by then, so an agent that is stuck cannot hang the run. Reaching
    `max_steps` gives a warning. The global generators are left as they were. For an env whose
    `reset` takes no seed, pass `seed=None`. A `Policy` numbers its actions as `env` does.
    """
    return _play(env, agent, episodes, seed, max_steps, patience, []).scores


def measure(
    env: Any,
    agent: BaseAgent | Policy,
    episodes: int,
    seed: int | None = 0,
    max_steps: int = LONGEST_GAME,
    patience: int | None = None,
    info_keys: Sequence[str] = (),
) -> Evaluation:
    """The games of `play_episodes`, with their lengths and what `info` said at their last steps.

    `is_success` is always looked for, and `info_keys` names further numbers.
    """
    if info_keys and isinstance(env, Stepper):
        raise InputError("A Stepper gives no info, so info_keys must be empty.")
    keys = [] if isinstance(env, Stepper) else list(dict.fromkeys([SUCCESS, *info_keys]))
    evaluation = _play(env, agent, episodes, seed, max_steps, patience, keys)
    if keys and all(map(math.isnan, evaluation.info[SUCCESS])):
        del evaluation.info[SUCCESS]
    return evaluation


def limits_for(
    atari: bool, time_limit: int | None, protocol: str = "default"
) -> tuple[int, int, int | None]:
    """How a run evaluates: the most envs that it plays at once, `max_steps` and `patience`."""
    if atari:  # An emulator is slow to start, so fewer of them play more games each.
        return 10, LONGEST_GAME, None if protocol == "standard" else _ATARI_PATIENCE
    return 20, time_limit or _LONGEST_EPISODE, None


def _play(
    env: Any,
    agent: BaseAgent | Policy,
    episodes: int,
    seed: int | None,
    max_steps: int,
    patience: int | None,
    info_keys: list[str],
) -> Evaluation:
    _sizes.limited("episodes", episodes, _sizes.EPISODES)
    _checks.count("max_steps", max_steps)
    patience = max_steps if patience is None else _checks.count("patience", patience)
    agent = agent.agent if isinstance(agent, Policy) else agent
    if isinstance(agent, InSpace):
        agent = agent.numbered_as(_action_space_of(env))
    played = Evaluation([], [], {key: [] for key in info_keys})
    any_cut = False
    with separate_globals(seed or 0):
        while (done := len(played.scores)) < episodes:
            env_seed = None if seed is None else seed + 1000 * done
            games = _Games(env, agent, env_seed, episodes - done, max_steps, patience, played)
            while games.step():
                pass
            any_cut |= games.any_cut
    if any_cut:
        warnings.warn(
            f"An episode was cut at {max_steps:,} steps, and counts with the score that it had by "
            "then. To let it go on, raise --eval-max-steps, or max_steps in your own code.",
            stacklevel=3,
        )
    return played


def _action_space_of(env: object) -> Space | None:
    one = env[0] if isinstance(env, list | tuple) and env else env
    return getattr(one, "single_action_space", getattr(one, "action_space", None))


class _Games(Player):
    """Adds each game that counts to `played`."""

    def __init__(
        self,
        env: Any,
        agent: BaseAgent,
        seed: int | None,
        episodes: int,
        limit: int,
        patience: int,
        played: Evaluation,
    ) -> None:
        self._played, self._infos = played, LatestInfos(env) if played.info else None
        super().__init__(env if self._infos is None else self._infos.env, agent, seed)
        count = len(self.agent_states)
        self._games_left = [len(range(i, episodes, count)) for i in range(count)]
        self._limit, self._patience = limit, patience
        self._rewarded_at = [0] * count
        self.any_cut = False

    def step(self) -> bool:
        """Step every env, and return whether any game remains to be finished."""
        before = self.open_scores.copy()
        self.step_envs()
        for env, length in enumerate(self.open_lengths):
            if length == 0 or self.open_scores[env] != before[env]:
                self._rewarded_at[env] = length
            stuck = length >= min(self._limit, self._rewarded_at[env] + self._patience)
            if stuck and self._games_left[env]:
                self.any_cut |= length >= self._limit
                self.finish_game(env)
                self._games_left[env] = 0  # It cannot be reset alone. Its other games come later.
        return any(self._games_left)

    def finish_game(self, env: int) -> None:
        if self._games_left[env]:
            self._games_left[env] -= 1
            self._played.scores.append(float(self.open_scores[env]))
            self._played.lengths.append(self.open_lengths[env])
            if self._infos is not None:
                for key, values in self._played.info.items():
                    values.append(self._infos.number(env, key))
        super().finish_game(env)
