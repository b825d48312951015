"""Watching a policy play, in a window or as a video."""

import base64
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from ptan2 import _checks, envs
from ptan2._files import PathLike
from ptan2.envs._atari import FRAME_SKIP
from ptan2.envs._make import explain_missing
from ptan2.errors import InputError
from ptan2.evaluate._episodes import play_episodes
from ptan2.evaluate._policy import Policy

# Pillow holds a whole GIF in memory, so a longer one is cut here. An MP4 has no limit.
_GIF_FRAMES = 3000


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
    policy: Policy, video: PathLike | None = None, episodes: int = 1, seed: int = 0
) -> Playback:
    """Play into a .gif or .mp4 file, or else in a window. With no display, just keep score."""
    path = None if video is None else Path(video)
    if path is not None and path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"A video's name must end in .gif or .mp4, not {path.name!r}.")
    with closing(policy.make_env()) as probe:
        modes, fps = probe.metadata.get("render_modes", ()), probe.metadata.get("render_fps") or 30
    if path is not None and "rgb_array" not in modes:
        raise InputError("This env cannot draw itself, as it has no rgb_array render mode.")
    if envs.is_atari(policy.env_options["env_id"]):
        fps = 60 / FRAME_SKIP
    mode = "rgb_array" if path else "human" if "human" in modes and _has_display() else None
    recording = _recording(path, fps) if path else nullcontext(None)
    try:
        with closing(policy.make_env(mode)) as env, recording as add_frame:
            filmed = env if add_frame is None else _Filmed(env, add_frame)
            return Playback(play_episodes(filmed, policy.agent, episodes, seed), path)
    except gym.error.DependencyNotInstalled as error:
        raise explain_missing(error, "Drawing this env") from error


class _Filmed(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any, add_frame: Any) -> None:
        super().__init__(env)
        self._add_frame = add_frame

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._add_frame(self.env.render())
        return result


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _recording(path: Path, fps: float) -> Any:
    path.parent.mkdir(parents=True, exist_ok=True)
    return (_gif if path.suffix.lower() == ".gif" else _mp4)(path, fps)


@contextmanager
def _gif(path: Path, fps: float) -> Iterator[Any]:
    images: list[Image.Image] = []

    def add(frame: np.ndarray) -> None:
        if len(images) < _GIF_FRAMES:
            images.append(Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE))

    yield add
    milliseconds = max(20, round(1000 / fps))  # Browsers slow a faster GIF right down.
    images[0].save(path, save_all=True, append_images=images[1:], duration=milliseconds, loop=0)


@contextmanager
def _mp4(path: Path, fps: float) -> Iterator[Any]:
    ffmpeg = _checks.import_extra("imageio_ffmpeg", "Writing an MP4", "play")
    writers: list[Any] = []

    def add(frame: np.ndarray) -> None:
        if not writers:
            # Absolute, so that ffmpeg cannot take the name for an option or a URL.
            name, size = str(path.resolve()), (frame.shape[1], frame.shape[0])
            writers.append(ffmpeg.write_frames(name, size, fps=fps, macro_block_size=2))
            writers[0].send(None)
        writers[0].send(np.ascontiguousarray(frame))

    try:
        yield add
    finally:
        for writer in writers:
            writer.close()
