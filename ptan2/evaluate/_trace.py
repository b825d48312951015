"""Writing each step of some games to a CSV file."""

import contextlib
import csv
import io
import pickle
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from ptan2._util._files import inert, replacing
from ptan2._util._gym_types import Action, Env, Info, Observation, StepResult, Wrapper

_MOST_NUMBERS = 1024  # A larger array, such as a picture, is left out.


class Trace:
    """An `info` may bring a new column at any step, so the rows wait in a file until the end."""

    def __init__(self, waiting: IO[bytes]) -> None:
        self._waiting, self._rows = waiting, 0
        self._columns: dict[str, None] = {}

    def watch(self, env: Env, player: str) -> Env:
        return _Traced(env, self, player)

    def add(self, row: dict[str, object]) -> None:
        self._columns |= dict.fromkeys(row)
        pickle.dump(row, self._waiting)
        self._rows += 1

    def write(self, text: IO[str]) -> None:
        writer = csv.writer(text)
        writer.writerow(map(inert, self._columns))
        self._waiting.seek(0)
        for _ in range(self._rows):
            row = pickle.load(self._waiting)
            writer.writerow(inert(row.get(name)) for name in self._columns)


@contextlib.contextmanager
def tracing(path: Path) -> Iterator[Trace]:
    """A path that cannot be written fails at once. An error leaves any older file as it was."""
    with replacing(path) as file, tempfile.TemporaryFile() as waiting:
        yield (trace := Trace(waiting))
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        trace.write(text)
        text.detach()


class _Traced(Wrapper):
    def __init__(self, env: Env, trace: Trace, player: str) -> None:
        super().__init__(env)
        self._trace, self._player, self._episode, self._step = trace, player, 1, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Info]:
        seen, info = self.env.reset(seed=seed, options=options)
        self._episode += self._step > 0
        self._step, self._seen = 0, dict(_cells("observation", seen))
        return seen, info

    def step(self, action: Action) -> StepResult:
        chosen = dict(_cells("action", action))
        seen, reward, terminated, truncated, info = result = self.env.step(action)
        self._step += 1
        place = {"player": self._player, "episode": self._episode, "step": self._step}
        ends = {"terminated": bool(terminated), "truncated": bool(truncated)}
        outcome = dict(_cells("reward", reward)) | ends | dict(_cells("info", info or {}))
        self._trace.add(place | self._seen | chosen | outcome)
        self._seen = dict(_cells("observation", seen))
        return result


def _cells(name: str, value: Any) -> Iterator[tuple[str, object]]:
    """Each number and text in `value`, under a name such as observation.stock.0."""
    if isinstance(value, np.ndarray) and value.size > _MOST_NUMBERS:
        return
    if isinstance(value, np.ndarray):
        value = value[()] if value.ndim == 0 else list(value.ravel())
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _cells(f"{name}.{key}", item)
    elif value is not None:
        yield name, value if isinstance(value, int | float | np.number | np.bool_) else str(value)
