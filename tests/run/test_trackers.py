"""--track, against MLflow's local file store and Weights & Biases in offline mode."""

import importlib.util
import json
import sys

import pytest

from ptan2.errors import InputError
from ptan2.run import Run
from ptan2.run._trackers import _MLflow, import_tracker
from tests.commands import outcome
from tests.dials import DIAL
from tests.run import tiny


@pytest.fixture(autouse=True)
def _local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))


def tracker(name):
    """Not importorskip, since the package must be told first to send no telemetry."""
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"It needs the {name} extra.")
    return import_tracker(name)


def test_mlflow_gets_one_run_across_a_resume_and_changes_no_training(tmp_path):
    mlflow = tracker("mlflow")
    settings = dict(env=DIAL, env_kwargs={"pay": 3}, info_keys="depth")
    tiny.by_settings(**settings, track="mlflow", out="run")
    tiny.by_settings(resume="run", track="mlflow", steps=18)
    tiny.by_settings(**settings, steps=18, out="plain")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "plain")

    client = mlflow.MlflowClient((tmp_path / "mlruns").as_uri())
    (run,) = client.search_runs([client.get_experiment_by_name("ptan2").experiment_id])
    assert (run.info.run_name, run.info.status, run.data.params["env"]) == ("run", "FINISHED", DIAL)
    assert (run.data.metrics["result/eval_mean"], run.data.metrics["result/depth"]) == (6, 20)
    history = client.get_metric_history(run.info.run_id, "episodes/reward")
    assert [(point.step, point.value) for point in history] == [(2 * i, 6) for i in range(1, 10)]


def test_wandb_gets_the_curves_and_the_result(tmp_path, monkeypatch):
    wandb = tracker("wandb")
    summaries, finish = [], wandb.Run.finish

    def note_and_finish(run, **options):
        summaries.append({name: run.summary.get(name) for name in names} | {"env": run.config.env})
        finish(run, **options)

    names = ("episodes/reward", "result/eval_mean", "env_steps")
    monkeypatch.setattr(wandb.Run, "finish", note_and_finish)
    try:
        tiny.by_settings(env=DIAL, track="wandb", out="run")
    finally:
        wandb.teardown()
    assert summaries == [dict(zip(names, (2, 2, 12), strict=True), env=DIAL)]
    id = json.loads((tmp_path / "run/trackers.json").read_text())["ids"]["wandb"]
    (log,) = tmp_path.glob(f"run/wandb/offline-run-*-{id}/*.wandb")
    assert b"evaluation/reward" in log.read_bytes()


@pytest.mark.parametrize("failing", ["create_run", "log_batch", "set_terminated"])
def test_a_trackers_failure_is_one_warning(failing, monkeypatch):
    def fail(*args, **options):
        raise ConnectionError("It is down.")

    monkeypatch.setattr(tracker("mlflow").MlflowClient, failing, fail)
    with pytest.warns(UserWarning, match="mlflow failed.*It is down") as warned:
        assert tiny.by_settings(env=DIAL, track="mlflow", out="run")["steps"] == 12
    assert sum("mlflow failed" in str(one.message) for one in warned) == 1


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"pip install .*\[wandb\]"):
        Run.from_settings(tiny.Config, track="wandb")


@pytest.mark.parametrize("names", [("a/cost", "a/cost/energy"), ("cost/energy", "cost")])
def test_mlflows_file_store_gets_a_name_that_is_a_folder_of_another(names, tmp_path):
    mlflow = tracker("mlflow")
    entry = _MLflow(mlflow, tmp_path, None, {})
    entry.send([({names[0]: 1.0, names[1]: 2.0}, 0), ({names[1]: 3.0}, 1)])
    client = mlflow.MlflowClient((tmp_path / "mlruns").as_uri())
    assert sorted(client.get_run(entry.id).data.metrics.values()) == [1, 3]
