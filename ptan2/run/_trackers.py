"""--track: copying a run's settings, curves and result to MLflow or to Weights & Biases."""

import contextlib
import json
import os
import re
import secrets
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ptan2._data._random import separate_globals
from ptan2._runs._folder import Folder
from ptan2._util._checks import import_extra
from ptan2._util._files import write_json

_IDS, _IDS_VERSION = "trackers.json", 1
_SECONDS_BETWEEN_SENDS = 10
# A server that is down holds training up for as long as each try takes.
_SECONDS_AFTER_A_FAILURE = 300
# Both would report on their own use to their makers. The user's own values win over these.
_ENVIRONMENT = {
    "mlflow": {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    },
    "wandb": {"WANDB_ERROR_REPORTING": "false"},
}

_Point = tuple[Mapping[str, float], int]


def import_tracker(name: str) -> Any:
    for variable, value in _ENVIRONMENT[name].items():
        os.environ.setdefault(variable, value)
    with _own_generators():
        return import_extra(name, f"--track {name}", name)


class Tracker:
    """A run's entry in a tracker. A failure there is a warning, and never ends the run."""

    def __init__(self, name: str, folder: Folder, settings: dict[str, Any]) -> None:
        self._name, self._warned = name, False
        self._waiting: list[_Point] = []
        self._due = time.monotonic() + _SECONDS_BETWEEN_SENDS
        self._entry: _MLflow | _WandB | None = None
        with self._guarded():
            ids = _saved_ids(folder.path)
            kind = _MLflow if name == "mlflow" else _WandB
            self._entry = entry = kind(import_tracker(name), folder.path, ids.get(name), settings)
            write_json(folder.path / _IDS, _IDS_VERSION, {"ids": ids | {name: entry.id}})

    def add(self, values: Mapping[str, float], step: int) -> None:
        self._waiting.append((values, step))
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_SENDS
            self._send()

    def close(self, result: Mapping[str, Any] | None) -> None:
        """Without a result, the entry is marked as failed. A resume opens it again."""
        if result is not None:
            numbers = {name: result[name] for name in ("eval_mean", "last_eval_mean")}
            numbers = {name: one for name, one in numbers.items() if one is not None}
            numbers |= result["figures"]
            self._waiting.append(({f"result/{k}": v for k, v in numbers.items()}, result["steps"]))
        self._send()
        if self._entry is not None:
            with self._guarded():
                self._entry.close(finished=result is not None)

    def _send(self) -> None:
        points, self._waiting = self._waiting, []
        if self._entry is not None and points:
            with self._guarded():
                self._entry.send(points)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with _own_generators():
                yield
        except Exception as error:
            self._due = time.monotonic() + _SECONDS_AFTER_A_FAILURE
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"{self._name} failed, and will lack some or all of this run. Training goes "
                    f"on, and its folder has everything. {error}",
                    stacklevel=1,
                )


class _MLflow:
    def __init__(self, mlflow: Any, folder: Path, id: str | None, settings: dict[str, Any]) -> None:
        store = None if mlflow.is_tracking_uri_set() else Path("mlruns").resolve().as_uri()
        self._entities, self._client = mlflow.entities, mlflow.MlflowClient(store)
        self._names: set[str] = set()
        if id is not None:
            self._names.update(self._client.get_run(id).data.metrics)
            self._client.update_run(id, status="RUNNING")
            self.id: str = id
            return
        experiment = self._experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", "ptan2"))
        self.id = self._client.create_run(experiment, run_name=folder.resolve().name).info.run_id
        params = [self._entities.Param(name, str(value)) for name, value in settings.items()]
        self._client.log_batch(self.id, params=params)

    def send(self, points: list[_Point]) -> None:
        now = int(1000 * time.time())
        metrics = [
            self._entities.Metric(self._accepted(name), value, now, step)
            for values, step in points
            for name, value in values.items()
        ]
        self._client.log_batch(self.id, metrics)

    def close(self, finished: bool) -> None:
        self._client.set_terminated(self.id, "FINISHED" if finished else "FAILED")

    def _accepted(self, name: str) -> str:
        """MLflow refuses a whole batch for one name with an odd sign in it.

        Its file store makes a path of each name, so none may be a folder of another.
        """
        name = re.sub(r"[^\w/ -]", "_", name)
        if name not in self._names and any(
            name.startswith(f"{other}/") or other.startswith(f"{name}/") for other in self._names
        ):
            name = name.replace("/", ".") if "/" in name else f"{name}_"
        self._names.add(name)
        return name

    def _experiment(self, name: str) -> str:
        try:
            return str(self._client.create_experiment(name))
        except Exception:  # It exists. Asking first would race with the other runs of a sweep.
            if (found := self._client.get_experiment_by_name(name)) is None:
                raise
            return str(found.experiment_id)


class _WandB:
    def __init__(self, wandb: Any, folder: Path, id: str | None, settings: dict[str, Any]) -> None:
        self.id = id or secrets.token_hex(8)
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "ptan2"),
            name=folder.resolve().name,
            id=self.id,
            resume=None if id is None else "allow",
            dir=folder,
            config=settings,
            allow_val_change=True,
            reinit="create_new",
            settings=wandb.Settings(console="off"),
        )
        # Its own step may never go back, as ours does at a resume.
        self._run.define_metric("*", step_metric="env_steps")

    def send(self, points: list[_Point]) -> None:
        for values, step in points:
            self._run.log({**values, "env_steps": step})

    def close(self, finished: bool) -> None:
        self._run.finish(exit_code=0 if finished else 1)


def _saved_ids(folder: Path) -> dict[str, str]:
    """A tracker makes a path of an id, so only plain ones are taken from a folder."""
    if not (folder / _IDS).exists():
        return {}
    ids = json.loads((folder / _IDS).read_bytes())["ids"]
    return {name: id for name, id in ids.items() if re.fullmatch(r"\w+", id)}


def _own_generators() -> contextlib.AbstractContextManager[None]:
    """A tracker draws names and delays at random, which must not change the training."""
    return separate_globals(secrets.randbits(32))
