"""Recording what an env draws, as a GIF or an MP4."""

import contextlib
import importlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from ptan2._util import _checks
from ptan2._util._checks import explain_missing
from ptan2._util._files import PathLike, replacing
from ptan2._util._gym_types import Env, StepResult, Wrapper
from ptan2.errors import InputError

# Pillow holds a whole GIF in memory, so a longer one is cut here. An MP4 has no limit.
_GIF_FRAMES = 3000

_DRAW_WITH_MUJOCO = """
import importlib, os, mujoco
context = importlib.import_module("mujoco." + os.environ["MUJOCO_GL"]).GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100)
os._exit(0)
"""


class Video:
    """Frames into a .gif or .mp4 file, which is whole once this is closed."""

    def __init__(self, path: PathLike, fps: float) -> None:
        self.path = Path(path)
        kind = self.path.suffix.lower()
        if kind not in (".gif", ".mp4"):
            raise InputError(f"A video's name must end in .gif or .mp4, not {self.path.name!r}.")
        _refuse_unwritable(self.path)
        self._writer = (_Gif if kind == ".gif" else _Mp4)(self.path, _checks.positive("fps", fps))

    def add(self, frame: object) -> None:
        frame = np.ascontiguousarray(frame)
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise InputError(
                f"A frame must be uint8 [height, width, 3], but this env drew {frame.dtype} "
                f"{list(frame.shape)}."
            )
        self._writer.add(frame)

    def close(self) -> None:
        self._writer.close()


class Recorder(Wrapper):
    """Films each step of an env made with `render_mode="rgb_array"`, into a .gif or .mp4 file.

    The file is whole once the env is closed, as by `with Recorder(env, path) as env:`. With no
    steps, none is written. A GIF holds the first 3,000 frames; an MP4 needs the "play" extra.

    Args:
        fps: Steps in a second of video. By default, the env's own speed.
    """

    def __init__(self, env: Env, path: PathLike, fps: float | None = None) -> None:
        super().__init__(env)
        if env.render_mode != "rgb_array":
            raise InputError('To be recorded, an env must be made with render_mode="rgb_array".')
        self._video = Video(path, _speed_of(env) if fps is None else fps)
        self.path = self._video.path
        prepare_opengl(env)

    def step(self, action: object) -> StepResult:
        result = self.env.step(action)
        try:
            self._video.add(self.env.render())
        except gym.error.DependencyNotInstalled as error:
            raise explain_missing(error, "Drawing this env") from error
        return result

    def close(self) -> None:
        try:
            self._video.close()
        finally:
            super().close()


class _Gif:
    """Pillow writes a GIF in one call, so its frames wait here, at one byte for each pixel."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path = path
        self._milliseconds = max(20, round(1000 / fps))  # Browsers slow a faster GIF right down.
        self._images: list[Image.Image] = []

    def add(self, frame: np.ndarray) -> None:
        if len(self._images) < _GIF_FRAMES:
            self._images.append(Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE))

    def close(self) -> None:
        if self._images:
            (first, *rest), self._images = self._images, []
            with replacing(self._path) as file:
                first.save(
                    file,
                    "GIF",
                    save_all=True,
                    append_images=rest,
                    duration=self._milliseconds,
                    loop=0,
                )


class _Mp4:
    def __init__(self, path: Path, fps: float) -> None:
        self._ffmpeg = _checks.import_extra("imageio_ffmpeg", "Writing an MP4", "play")
        # Absolute, so that ffmpeg cannot take the name for an option or a URL.
        self._name, self._fps = str(path.resolve()), fps
        self._writer: Any = None

    def add(self, frame: np.ndarray) -> None:
        if self._writer is None:
            size = (frame.shape[1], frame.shape[0])
            self._writer = self._ffmpeg.write_frames(
                self._name, size, fps=self._fps, macro_block_size=2
            )
            self._writer.send(None)
        self._writer.send(frame)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def _speed_of(env: Any) -> float:
    if not hasattr(env.unwrapped, "ale"):
        return float(env.metadata.get("render_fps") or 30)
    # ALE's metadata says 30, however many of the console's 60 frames a step lasts.
    repeat = env.get_wrapper_attr("_repeat") if env.has_wrapper_attr("_repeat") else 1
    return 60 / float(repeat * np.mean(env.unwrapped._frameskip))


def _refuse_unwritable(path: Path) -> None:
    """Otherwise a GIF would fail only after the last step, and ffmpeg perhaps in silence."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = os.path.lexists(path)
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write the video {path}: {error.strerror}.") from error


def prepare_opengl(env: Env) -> None:
    """On Linux, see that a MuJoCo env can draw. If MUJOCO_GL is unset, set it to what works."""
    if sys.platform != "linux" or not hasattr(env.unwrapped, "mujoco_renderer"):
        return
    # A CUDA build of torch loads Triton with the first optimizer. Were Mesa loaded by then, their
    # two copies of LLVM would crash the process.
    with contextlib.suppress(ImportError):
        importlib.import_module("triton")
    if env.render_mode == "human":
        if not _mujoco_draws_with("glfw"):
            raise InputError("MuJoCo cannot open a window on this display. Record with --video.")
        return
    chosen = os.environ.get("MUJOCO_GL")
    for backend in [chosen] if chosen else ["glfw"] * has_display() + ["egl", "osmesa"]:
        if backend in ("glfw", "egl", "osmesa") and _mujoco_draws_with(backend):
            os.environ["MUJOCO_GL"] = backend
            return
    cause = f"MUJOCO_GL={chosen} gives it no" if chosen else "it finds no"
    raise InputError(
        f"MuJoCo cannot draw, as {cause} OpenGL. With no display, set MUJOCO_GL=egl (Debian's "
        "libegl1 and libgl1-mesa-dri) or MUJOCO_GL=osmesa (libosmesa6)."
    )


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _mujoco_draws_with(backend: str) -> bool:
    """Tried in another process, since a backend that fails may abort the one that it is in."""
    command = [sys.executable, "-P", "-c", _DRAW_WITH_MUJOCO]
    variables = os.environ | {"MUJOCO_GL": backend}
    try:
        return not subprocess.run(
            command, env=variables, capture_output=True, timeout=60
        ).returncode
    except subprocess.TimeoutExpired:
        return False
