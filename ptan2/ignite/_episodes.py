"""Finished episodes as events and metrics."""

import time
import warnings
from typing import Any

from ignite.engine import Engine, Events

from ptan2._data._protocols import ReportsEpisodes, State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.ignite._events import EpisodeEvents, register

# A running average would take thousands of episodes to forget one reward that is larger.
_LARGEST_AVERAGED = 1e12


class EndOfEpisodeHandler:
    """Fires `EpisodeEvents` for the episodes that a source has finished.

    It sets `episode`, `episode_reward` and `episode_steps` on the engine's state, and the
    metrics `reward`, `steps`, `avg_reward` and `avg_steps`. A reward that is NaN or beyond ±1e12
    is reported as it is, and is left out of `avg_reward` with a warning.

    Args:
        exp_source: ReportsEpisodesthing with `pop_rewards_steps()`.
        alpha: The weight of the old value in the running averages.
        bound_avg_reward: Fire BOUND_REWARD_REACHED at each episode with the average this high.
        subsample_end_of_episode: Fire EPISODE_COMPLETED only for every this many episodes.
        min_episodes: Hold BOUND_REWARD_REACHED back until there have been this many. The
            average starts at the first episode's reward, so a lucky one could solve the run.
    """

    def __init__(
        self,
        exp_source: ReportsEpisodes,
        alpha: float = 0.98,
        bound_avg_reward: float | None = None,
        subsample_end_of_episode: int | None = None,
        min_episodes: int = 1,
    ) -> None:
        if not hasattr(exp_source, "pop_rewards_steps"):
            raise InputError(f"Expected a source with pop_rewards_steps(), not {exp_source!r}.")
        self._exp_source = exp_source
        self._alpha = _checks.fraction("alpha", alpha)
        self._bound_avg_reward = bound_avg_reward
        self._every = 1
        if subsample_end_of_episode is not None:
            self._every = _checks.count("subsample_end_of_episode", subsample_end_of_episode)
        self._min_episodes = _checks.count("min_episodes", min_episodes, minimum=0)
        self._episode = 0
        self._averages: dict[str, float] = {}
        self._just_loaded = False
        self._best_avg_reward: float | None = None

    def attach(self, engine: Engine) -> None:
        register(engine, EpisodeEvents)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        state: Any = engine.state
        for reward, steps in self._exp_source.pop_rewards_steps():
            state.episode = self._episode = max(self._episode, getattr(state, "episode", 0)) + 1
            state.episode_reward, state.episode_steps = reward, steps
            state.metrics.update(reward=reward, steps=steps)
            self._update_smoothed_metrics(engine, reward, steps)
            if self._episode % self._every == 0:
                engine.fire_event(EpisodeEvents.EPISODE_COMPLETED)
            average, bound = state.metrics["avg_reward"], self._bound_avg_reward
            if getattr(average, "ndim", 0):  # Vector rewards rank by their sum.
                average = average.sum()
            if bound is not None and average >= bound and self._episode >= self._min_episodes:
                engine.fire_event(EpisodeEvents.BOUND_REWARD_REACHED)
            best = self._best_avg_reward
            if best is None or not _can_average(best):
                self._best_avg_reward = average
            elif average > best:
                self._best_avg_reward = average
                engine.fire_event(EpisodeEvents.BEST_REWARD_REACHED)

    def _update_smoothed_metrics(self, engine: Engine, reward: float, steps: int) -> None:
        if not _can_average(reward):
            warnings.warn(f"An episode's reward of {reward} is not averaged.", stacklevel=1)
        # The metrics hold the averages, so that a program can restart one by deleting it.
        old, self._just_loaded = (
            self._averages if self._just_loaded else engine.state.metrics,
            False,
        )
        for name, value in (("avg_reward", reward), ("avg_steps", steps)):
            self._averages[name] = _smooth(old.get(name), value, self._alpha)
        engine.state.metrics.update(self._averages)

    def state_dict(self) -> State:
        return {
            "episode": self._episode,
            "averages": pack(self._averages),
            "best": pack(self._best_avg_reward),
        }

    def load_state_dict(self, state: State) -> None:
        self._episode, self._averages = state["episode"], unpack(state["averages"])
        self._best_avg_reward, self._just_loaded = unpack(state["best"]), True


class EpisodeFPSHandler:
    """At each episode's end sets the metrics `fps`, `avg_fps` and `time_passed`.

    A frame is `fps_mul` per iteration, or per call of `step` if attached with `manual_step`.
    """

    FPS_METRIC = "fps"
    AVG_FPS_METRIC = "avg_fps"
    TIME_PASSED_METRIC = "time_passed"

    def __init__(self, fps_mul: float = 1.0, fps_smooth_alpha: float = 0.98) -> None:
        self._fps_mul = fps_mul
        self._alpha = _checks.fraction("fps_smooth_alpha", fps_smooth_alpha)
        self._started = self._since = time.perf_counter()
        self._steps = 0
        self._average: float | None = None

    def attach(self, engine: Engine, manual_step: bool = False) -> None:
        register(engine, EpisodeEvents)
        engine.state.metrics.setdefault(self.AVG_FPS_METRIC, 0)
        if not manual_step:
            engine.add_event_handler(Events.ITERATION_STARTED, self.step)
        engine.add_event_handler(EpisodeEvents.EPISODE_COMPLETED, self)

    def step(self) -> None:
        self._steps += 1

    def __call__(self, engine: Engine) -> None:
        now, metrics = time.perf_counter(), engine.state.metrics
        metrics[self.TIME_PASSED_METRIC] = now - self._started
        # The first iteration includes the warm-up, and episodes that end together share a rate.
        if engine.state.iteration > 1 and self._steps:
            fps = self._fps_mul * self._steps / (now - self._since)
            self._average = _smooth(self._average, fps, self._alpha)
            metrics.update({self.FPS_METRIC: fps, self.AVG_FPS_METRIC: self._average})
        if self._steps or engine.state.iteration <= 1:
            self._steps, self._since = 0, now

    def state_dict(self) -> State:
        return {"seconds": time.perf_counter() - self._started, "average": self._average}

    def load_state_dict(self, state: State) -> None:
        self._since = time.perf_counter()
        self._started, self._average = self._since - state["seconds"], state["average"]


def _smooth(old: float | None, new: float, alpha: float) -> float:
    if old is None or not _can_average(old):
        return new
    return alpha * old + (1 - alpha) * new if _can_average(new) else old


def _can_average(value: float) -> bool:
    small = abs(value) <= _LARGEST_AVERAGED
    return bool(small.all() if hasattr(small, "all") else small)
