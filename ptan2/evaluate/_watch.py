"""Watching a policy play, in a window or as a video."""

import base64
import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym

from ptan2._util._checks import explain_missing
from ptan2._util._files import PathLike
from ptan2._util._gym_types import Env
from ptan2.envs._games import Cast, FoundGame, is_game
from ptan2.errors import InputError
from ptan2.evaluate._episodes import play_episodes
from ptan2.evaluate._games import Referee
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._video import Recorder, Video, has_display, prepare_opengl


@dataclass(frozen=True)
class Playback:
    """What `watch` saw. As the last value of a notebook cell, it shows its video."""

    scores: list[float]
    video: Path | None

    def __str__(self) -> str:
        scores = ", ".join(f"{score:g}" for score in self.scores)
        return f"Scores: {scores}." + (f" Video: {self.video}" if self.video else "")

    def _repr_html_(self) -> str | None:
        if self.video is None:
            return None
        data = base64.b64encode(self.video.read_bytes()).decode()
        if self.video.suffix.lower() == ".gif":
            return f'<img src="data:image/gif;base64,{data}">'
        return f'<video controls src="data:video/mp4;base64,{data}"></video>'


def watch(
    policy: Policy,
    video: PathLike | None = None,
    episodes: int = 1,
    seed: int = 0,
    make_env: Callable[[str | None], Env] | None = None,
    *,
    max_steps: int | None = None,
) -> Playback:
    """Play into a .gif or .mp4 file, or else in a window. With no display, just keep score.

    `make_env` takes a render mode. By default it is the policy's. A game is cut at `max_steps`,
    as in `play_episodes`.
    """
    make_env = functools.partial(_env_or_game, make_env or policy.make_env)
    path = None if video is None else Path(video)
    env = make_env(None)
    modes = getattr(env, "metadata", {}).get("render_modes", ())
    if path is not None and "rgb_array" not in modes:
        env.close()
        raise InputError("This env cannot draw itself, as it has no rgb_array render mode.")
    mode = "rgb_array" if path else "human" if "human" in modes and has_display() else None
    if mode is not None:
        env.close()
        env = make_env(mode)
    try:
        if is_game(env):
            return _watch_game(policy, env, path, range(seed, seed + episodes), max_steps)
        if path is not None:
            env = Recorder(env, path)
        elif mode is not None:
            prepare_opengl(env)
        scores = play_episodes(env, policy, episodes, seed, max_steps)
        return Playback(scores, path)
    except gym.error.DependencyNotInstalled as error:
        raise explain_missing(error, "Drawing this env") from error
    finally:
        env.close()


def _env_or_game(make_env: Callable[[str | None], Env], render_mode: str | None) -> Any:
    try:
        return make_env(render_mode)
    except FoundGame as found:
        return found.game


def _watch_game(
    policy: Policy, game: Any, path: Path | None, seeds: range, max_steps: int | None
) -> Playback:
    """The policy takes every seat. A game's score is its members' mean return."""
    with contextlib.ExitStack() as stack:
        video = None if path is None else stack.enter_context(contextlib.closing(Video(path, 10)))
        cast, limit = Cast(game, policy.takes_masks), max_steps or policy.max_steps
        referee = Referee(game, cast, limit, lambda: video.add(game.render()) if video else None)
        games = [referee.together(policy.agents_for(cast), seed) for seed in seeds]
    return Playback([fmean(returns.values()) for returns in games], path)
