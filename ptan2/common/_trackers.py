"""PTAN's running statistics, for loops that do not use Ignite."""

import time
from collections import deque
from datetime import timedelta
from typing import Self

import numpy as np
import torch

from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._runs._board import GuardedWriter, Writer
from ptan2._util import _checks


class _Saved:
    """`state_dict` for a class whose state is the attributes that `_SAVED` names."""

    _SAVED: tuple[str, ...] = ()

    def state_dict(self) -> State:
        return {name: pack(getattr(self, name)) for name in self._SAVED}

    def load_state_dict(self, state: State) -> None:
        vars(self).update({name: unpack(state[name]) for name in self._SAVED})


class SMAQueue(_Saved):
    """The last `size` numbers. Add one, or a list of them, with `+=`."""

    _SAVED = ("queue",)

    def __init__(self, size: int) -> None:
        self.size = _checks.count("size", size)
        self.queue: deque[float] = deque(maxlen=self.size)

    def __iadd__(self, other: float | list[float] | tuple[float, ...]) -> Self:
        self.queue.extend(other if isinstance(other, list | tuple) else [other])
        return self

    def __len__(self) -> int:
        return len(self.queue)

    def __repr__(self) -> str:
        return f"SMAQueue(size={self.size})"

    def __str__(self) -> str:
        return f"SMAQueue(size={self.size}, len={len(self)})"

    def min(self) -> float | None:
        return np.min(self.queue) if self.queue else None

    def mean(self) -> float | None:
        return float(np.mean(self.queue)) if self.queue else None

    def max(self) -> float | None:
        return np.max(self.queue) if self.queue else None


class SpeedMonitor(_Saved):
    """Times batches and epochs since its last `reset`. Averages count the one under way."""

    _SAVED = ("batches", "epoches")

    def __init__(self, batch_size: int, autostart: bool = True) -> None:
        self.batch_size = batch_size
        self.start_ts: float | None = time.time() if autostart else None
        self.batches = self.epoches = 0

    def reset(self) -> None:
        self.start_ts = time.time()
        self.batches = self.epoches = 0

    def batch(self) -> None:
        self.batches += 1

    def epoch(self) -> None:
        self.epoches += 1

    def seconds(self) -> float | None:
        return None if self.start_ts is None else time.time() - self.start_ts

    def samples_per_sec(self) -> float | None:
        seconds = self.seconds()
        return (self.batches + 1) * self.batch_size / seconds if seconds else seconds

    def epoch_time(self) -> timedelta | None:
        return self._time_per(self.epoches + 1)

    def batch_time(self) -> timedelta | None:
        return self._time_per(self.batches + 1)

    def _time_per(self, count: int) -> timedelta | None:
        seconds = self.seconds()
        return None if seconds is None else timedelta(seconds=seconds / count)


class _WriterOwner(_Saved):
    writer: Writer
    _guard: GuardedWriter | None = None

    @property
    def _guarded(self) -> GuardedWriter:
        if self._guard is None or self._guard.target is not self.writer:
            self._guard = GuardedWriter(self.writer)
        return self._guard

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._guarded.close()


class TBMeanTracker(_WriterOwner):
    """Writes the mean of each `batch_size` values of a name to a TensorBoard writer."""

    _SAVED = ("_pending",)

    def __init__(self, writer: Writer, batch_size: int) -> None:
        self.writer = writer
        self.batch_size = _checks.count("batch_size", batch_size)
        self._pending: dict[str, list[float]] = {}

    def track(
        self, param_name: str, value: float | np.ndarray | torch.Tensor, iter_index: int
    ) -> None:
        """`value` is a number, or an array or tensor, which counts as its mean."""
        mean = value.detach().float().mean() if isinstance(value, torch.Tensor) else np.mean(value)
        values = self._pending.setdefault(param_name, [])
        values.append(float(mean))
        if len(values) == self.batch_size:
            self._guarded.add(
                {param_name: float(np.mean(self._pending.pop(param_name)))}, iter_index
            )


class RewardTracker(_WriterOwner):
    """Logs each episode, and prints progress at most every `min_ts_diff` seconds.

    TensorBoard shows only a frame's last point, so that is the mean of the frame's episodes.
    """

    _SAVED = ("total_rewards", "ts_frame")

    def __init__(self, writer: Writer, min_ts_diff: float = 1.0) -> None:
        self.writer = writer
        self.min_ts_diff = min_ts_diff
        self.total_rewards: list[float] = []
        self.ts, self.ts_frame = time.time(), 0
        self._frame, self._at_frame = -1, 0

    def __enter__(self) -> Self:
        self.ts = time.time()
        return self

    def reward(self, reward: float, frame: int, epsilon: float | None = None) -> float | None:
        """Return the mean of the last 100 rewards, or None for the first 30 episodes."""
        self.total_rewards.append(reward)
        count, mean = len(self.total_rewards), float(np.mean(self.total_rewards[-100:]))
        self._frame, self._at_frame = frame, self._at_frame + 1 if frame == self._frame else 1
        if self._at_frame > 1:
            reward = float(np.mean(self.total_rewards[-self._at_frame :]))
        scalars = {"speed": None, "epsilon": epsilon, "reward_100": mean, "reward": reward}
        elapsed = time.time() - self.ts
        if elapsed > self.min_ts_diff:
            scalars["speed"] = speed = (frame - self.ts_frame) / elapsed
            self.ts, self.ts_frame = time.time(), frame
            line = f"{frame}: done {count} episodes, mean reward {mean:.3f}, speed {speed:.2f} f/s"
            print(line if epsilon is None else f"{line}, eps {epsilon:.2f}", flush=True)
        self._guarded.add({k: v for k, v in scalars.items() if v is not None}, frame)
        return mean if count > 30 else None
