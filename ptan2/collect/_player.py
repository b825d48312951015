"""An agent playing envs: the base of every source."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from ptan2 import _checks, _nest
from ptan2._state import pack, restore, state_of, unpack
from ptan2.agent import BaseAgent
from ptan2.collect._steppers import Row
from ptan2.collect._vector_steppers import stepper_for
from ptan2.errors import InputError

Shaper = Callable[[Any, Any, np.ndarray, Any], np.ndarray]
"""(states, actions, rewards, next states) → the rewards to learn from, each for B steps."""

RESTART_WARNING = "This env's state cannot be saved, so its open episodes restart."


class EpisodeLog:
    """Finished games that nobody has asked for yet."""

    def __init__(self) -> None:
        self.total_rewards: list[Any] = []
        self.total_steps: list[int] = []

    def _log_episodes(self, episodes: Iterable[tuple[Any, int]]) -> None:
        for reward, steps in episodes:
            self.total_rewards.append(reward)
            self.total_steps.append(steps)

    def pop_total_rewards(self) -> list[Any]:
        """The scores of the games that have finished since the last pop."""
        rewards, self.total_rewards, self.total_steps = self.total_rewards, [], []
        return rewards

    def pop_rewards_steps(self) -> list[tuple[Any, int]]:
        """The (score, length) of each game that has finished since the last pop."""
        episodes = list(zip(self.total_rewards, self.total_steps, strict=True))
        self.total_rewards, self.total_steps = [], []
        return episodes


class Player(EpisodeLog):
    """Asks the agent, steps the envs, and keeps each env's agent state and running score.

    Attributes:
        env_steps: Steps taken so far over all envs. Autoreset ticks do not count.
    """

    def __init__(
        self, env: Any, agent: BaseAgent, env_seed: int | None = None, shaper: Shaper | None = None
    ) -> None:
        super().__init__()
        self._stepper = stepper_for(env)
        self.env = env
        self.pool = self._stepper.envs
        self.agent, self._shaper = agent, shaper
        self.env_seed = None if env_seed is None else _checks.count("env_seed", env_seed, 0)
        self.env_steps = 0
        self._begin(self.env_seed)

    def reset(self) -> None:
        """Drop the open episodes. The next step starts every env afresh, with `env_seed`."""
        self._begin(self.env_seed)

    def _begin(self, seed: int | None) -> None:
        count = self._stepper.count
        self.agent_states = [self.agent.initial_state() for _ in range(count)]
        self._scores: list[Any] = [0.0] * count
        self._lengths = [0] * count
        self._started, self._seed = False, seed

    def _tick(self) -> list[Row]:
        """Step the envs once, and return the rows that are transitions."""
        scores, lengths, transitions = self._scores, self._lengths, []
        for row in self._stepper.step(self._act()):
            _, _, _, _, _, ended, i, valid, score, life_lost = row
            if ended or not valid:
                self.agent_states[i] = self.agent.initial_state()
                if not valid:
                    continue
            transitions.append(row)
            scores[i] = scores[i] + score
            lengths[i] += 1
            if ended and not life_lost:
                self._game_over(i)
        self.env_steps += len(transitions)
        if self._shaper is not None and transitions:
            rewards = self._shaped(*map(_nest.stack, list(zip(*transitions, strict=True))[:4]))
            pairs = zip(transitions, rewards.tolist(), strict=True)
            return [(*row[:2], reward, *row[3:]) for row, reward in pairs]
        return transitions

    def _shaped(self, states: Any, actions: Any, rewards: np.ndarray, reached: Any) -> np.ndarray:
        shaped = np.asarray(cast(Shaper, self._shaper)(states, actions, rewards, reached))
        if shaped.shape != rewards.shape:
            raise InputError(f"The shaper gave rewards of {shaped.shape}, not {rewards.shape}.")
        return shaped

    def _act(self) -> Any:
        if not self._started:
            self._stepper.reset(self._seed)
            self._started = True
        observations, waiting = self._stepper.observations, self._stepper.waiting
        if isinstance(observations, list):
            observations = observations.copy()  # Agents are free to change the list.
        elif type(observations) is tuple:
            observations = _nest.Batched(observations)
        if isinstance(waiting, range):
            actions, states = self.agent(observations, self.agent_states)
            self.agent_states = [None] * len(waiting) if states is None else list(states)
        else:
            actions, states = self.agent(observations, [self.agent_states[i] for i in waiting])
            for i, state in zip(waiting, states, strict=True):
                self.agent_states[i] = state
        return actions

    def _game_over(self, env: int) -> None:
        self.total_rewards.append(self._scores[env])
        self.total_steps.append(self._lengths[env])
        self._scores[env], self._lengths[env] = 0.0, 0

    def state_dict(self) -> dict[str, Any]:
        """Everything in flight, with the agent's and shaper's state, and the envs' if it can be."""
        stepper = self._stepper
        envs = stepper.snapshot_envs() if self._started else None
        open_episodes = (stepper.observations, stepper.resetting, self.agent_states)
        return {
            "env_count": stepper.count,
            "env_steps": self.env_steps,
            "finished": pack((self.total_rewards, self.total_steps)),
            "agent": state_of(self.agent),
            **({} if self._shaper is None else {"shaper": state_of(self._shaper)}),
            "started": self._started,
            "seed": self._seed,
            "envs": envs,
            "open": None if envs is None else pack((*open_episodes, self._scores, self._lengths)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        _checks.same("an env count of", state["env_count"], self._stepper.count)
        self._begin(state["seed"])
        if state["envs"] is not None:
            observations, resetting, agent_states, scores, lengths = unpack(state["open"])
            self._stepper.restore_envs(state["envs"], observations, resetting)
            self.agent_states, self._scores, self._lengths = agent_states, scores, lengths
            self._started = True
        elif state["started"]:
            warnings.warn(RESTART_WARNING, stacklevel=2)
            # A new seed, so as not to replay the run's first episodes.
            self._seed = None if self.env_seed is None else self.env_seed + state["env_steps"]
        self.env_steps = state["env_steps"]
        self.total_rewards, self.total_steps = unpack(state["finished"])
        restore(self.agent, state["agent"])
        restore(self._shaper, state.get("shaper"))
