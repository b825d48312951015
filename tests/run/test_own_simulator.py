"""An unregistered env, its workers, and an env of its own for evaluation."""

import json
import subprocess
import sys
from functools import partial

import gymnasium as gym
import psutil
import pytest
import tomli_w

from ptan2 import envs, study, train
from ptan2.errors import InputError, WorkerError
from ptan2.evaluate import load_policy
from ptan2.run import read_episodes
from tests import simulators
from tests.commands import ROOT, outcome, part, ptan2, result

SHOP = "tests.simulators:Shop"
BRIEF = dict(steps=96, hidden=(8,), eval_every=48, eval_episodes=3, progress=False, device="cpu")
PPO = dict(BRIEF, agent="ppo", n_envs=3, rollout=8, epochs=1)
REPLAY = dict(BRIEF, n_envs=3, warmup=30, batch_size=8)


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_a_class_or_a_function_goes_wherever_an_id_goes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source = "from tests.simulators import Shop\ndef make(wage):\n    return Shop(wage)\n"
    (tmp_path / "corner_shop.py").write_text(source)
    monkeypatch.delitem(sys.modules, "corner_shop", raising=False)
    train("corner_shop:make", **PPO, env_kwargs={"wage": 0, "max_episode_steps": 4}, out="a")
    ptan2("train --resume a --steps 120")
    ptan2("play a")
    ptan2("export a --out a.pt2")
    capsys.readouterr()
    ptan2("eval a --json --episodes 2 --env corner_shop:Shop")
    assert json.loads(capsys.readouterr().out)["lengths"] == [5, 5]
    assert set(read_episodes("a")["length"]) == {4}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("os:system", "is no env"),
        ("subprocess:run", "is no env"),
        ("ptan2:train", "is no env"),
        ("gymnasium:make", "is no env"),
        ("tests.simulators:Path", "is no env"),
        ("tests.simulators:Shoop", "Did you mean 'Shop'"),
        ("tests.simulators:Licensed", "needs --env-kwargs"),
    ],
)
def test_nothing_but_a_maker_of_envs_is_called(name, cause):
    with pytest.raises(InputError, match=cause):
        envs.make(name)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (SHOP, PPO),
        (SHOP, dict(REPLAY, agent="rainbow", env_kwargs={"start": 1})),
        (SHOP, dict(REPLAY, agent="sac", env_kwargs={"continuous": True})),
        ("ptan2/BitFlipping-v0", dict(REPLAY, agent="dqn+her", env_kwargs={"bits": 3})),
    ],
)
def test_a_seed_gives_the_same_run_with_any_workers_and_across_a_resume(env, settings, tmp_path):
    train(env, **settings, out=tmp_path / "here")
    train(env, **settings | {"steps": 48}, workers=3, out=tmp_path / "apart")
    train(resume=tmp_path / "apart", steps=96, workers=2)
    assert outcome(tmp_path / "apart") == outcome(tmp_path / "here")
    assert [row["runs"] for row in study.compare(tmp_path).rows] == [1]  # One seed of one group.


def test_an_env_that_draws_from_the_global_generator_repeats_in_workers_too(tmp_path):
    settings = dict(PPO, env_kwargs={"draws": "global"})
    train(SHOP, **settings, workers=1, out=tmp_path / "one")
    train(SHOP, **settings | {"steps": 48}, workers=3, out=tmp_path / "three")
    train(resume=tmp_path / "three", steps=96, workers=2)
    assert outcome(tmp_path / "three") == outcome(tmp_path / "one")


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("dies", "died with exit code 3"), ("hangs", "hangs"), ("raises", "The env's own error")],
)
def test_a_worker_that_fails_is_named_and_the_run_goes_on_later(trouble, cause, tmp_path):
    files = {name: str(tmp_path / name) for name in ("trouble", "log")}
    (tmp_path / "trouble").write_text(trouble)
    settings = dict(PPO, steps=360, workers=3, patience=1, env_kwargs=files, out=tmp_path / "run")
    with pytest.raises(WorkerError, match=rf"(?s)env-0 \(pid \d+\).*{cause}"):
        train("tests.simulators:Failing", **settings)
    assert not any(map(is_running, map(int, (tmp_path / "log").read_text().split())))
    assert part(tmp_path / "run", "source")["env_steps"] >= 288
    with pytest.warns(UserWarning, match="restart"):
        assert train(resume=tmp_path / "run")["steps"] >= 360


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setitem(simulators.ENGINE, "started", 0)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("agent", [{}, {"agent": "ppo"}])
def test_an_engine_that_starts_once_is_refused_with_the_flags_that_serve_it(agent, tmp_path):
    with pytest.raises(InputError, match=r"been started.*--workers 8.*--eval-episodes 0"):
        train("tests.simulators:OncePerProcess", **agent, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("way", [dict(workers=2, n_envs=2), dict(n_envs=1, eval_episodes=0)])
def test_an_engine_that_starts_once_trains_with_those_flags(way, tmp_path):
    settings = {name: value for name, value in PPO.items() if name != "agent"}
    assert train("tests.simulators:OncePerProcess", **settings | way, out=tmp_path)["steps"] == 96
    simulators.ENGINE["started"] = 0
    ptan2("eval", tmp_path)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_simulator_with_one_licence_trains_without_evaluations(workers, tmp_path):
    name, own = "tests.simulators:Licensed", dict(env_kwargs={"licence": str(tmp_path / "key")})
    settings = PPO | own | dict(n_envs=1, workers=workers, out=tmp_path / "run")
    with pytest.raises(InputError, match="--eval-episodes 0"):
        train(name, **settings)
    found = train(name, **settings | {"eval_episodes": 0})
    assert (found["eval_mean"], found["eval_episodes"], found["passed"]) == (None, 0, False)
    saved = load_policy(tmp_path / "run").net.state_dict()
    assert all(saved[key].equal(value) for key, value in part(tmp_path / "run", "net").items())
    assert not (tmp_path / "key").exists()


@pytest.mark.parametrize(
    ("own", "most"),
    [
        (dict(eval_env_kwargs={"wage": 0}), 0),
        (dict(eval_env="tests.simulators:make_shop", eval_env_kwargs={"wage": 0}, workers=1), 0),
        (dict(eval_env=partial(simulators.Shop, 0)), 0),
        (dict(wrapper=simulators.Bonus, env_kwargs={"wage": 0}, eval_wrapper=[]), 0),
        (dict(wrapper=simulators.Bonus, eval_env=SHOP, eval_env_kwargs={"wage": 0}), 500),
    ],
)
def test_evaluation_has_an_env_of_its_own(own, most, tmp_path, capsys):
    assert train(SHOP, **PPO, **own, out=tmp_path)["eval_mean"] == most
    assert read_episodes(tmp_path)["reward"].max() > most
    again = {}
    if callable(own.get("eval_env")):
        with pytest.raises(InputError, match="Give that function again"):
            train(resume=tmp_path, steps=120)
        again["eval_env"] = own["eval_env"]
    assert train(resume=tmp_path, steps=120, **again)["eval_mean"] == most
    if not again:
        capsys.readouterr()
        ptan2("eval", tmp_path, "--json")
        assert json.loads(capsys.readouterr().out)["mean"] == most


def test_held_out_data_in_globals_never_reaches_training(tmp_path):
    found = train("tests.simulators:Archive", **PPO, eval_env_kwargs={"year": 2025}, out=tmp_path)
    assert found["eval_mean"] == 5 * 2025
    assert set(read_episodes(tmp_path)["reward"]) == {5 * 2024}


def test_a_run_that_was_given_a_class_is_scored_with_its_arguments(tmp_path, capsys):
    train(simulators.Archive, **PPO, env_kwargs={"year": 7}, out=tmp_path)
    capsys.readouterr()
    ptan2("eval", tmp_path, "--json")
    assert json.loads(capsys.readouterr().out)["mean"] == 5 * 7


def test_the_env_of_evaluation_must_fit_and_brings_its_own_pass_mark(tmp_path):
    with pytest.raises(InputError, match="env of evaluation has observations"):
        train(SHOP, **PPO, eval_env="CartPole-v1", out=tmp_path)
    short = {"max_episode_steps": 9}
    train("CartPole-v1", **PPO, env_kwargs=short, eval_env="CartPole-v1", out=tmp_path / "a")
    train("CartPole-v1", **PPO, eval_env_kwargs=short, out=tmp_path / "b")
    assert [result(tmp_path / name)["pass_mark"] for name in "ab"] == [475, None]


def test_runs_that_are_evaluated_alike_are_ranked_together(tmp_path):
    for wage in (1, 2):
        own = dict(env_kwargs={"wage": wage}, eval_env_kwargs={"wage": 5})
        train(SHOP, **PPO, **own, out=tmp_path / str(wage))
    first, second = study.compare(tmp_path).rows
    assert first["env"] == second["env"]
    assert "train_env_kwargs" in first["group"]


def test_an_id_that_only_this_process_has_registered_reaches_the_workers(tmp_path):
    gym.register("OnlyHere-v0", simulators.Shop, kwargs={"wage": 0})
    assert train("OnlyHere-v0", **PPO, workers=1, out=tmp_path)["eval_mean"] == 0


SCRIPT = """
import gymnasium as gym, ptan2
from tests.simulators import Shop
class Mine(Shop): ...
class Twice(gym.RewardWrapper):
    def reward(self, reward): return 2.0
gym.register("Mine-v0", Mine)
print("The script runs.")
for out, env in enumerate(["Mine-v0", lambda: gym.make("Mine-v0")]):
    ptan2.train(env, "ppo", workers=2, wrapper=Twice, steps=16, rollout=2, out=str(out))
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_runs_once(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout.count(b"The script runs.")) == (0, 1), done.stderr
    assert [result(tmp_path / name)["eval_mean"] for name in "01"] == [10, 10]


@pytest.mark.slow
def test_a_sweep_takes_all_of_a_users_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "swept.py").write_text((ROOT / "tests/simulators.py").read_text("utf-8"), "utf-8")
    own = dict(encoder="swept:Net", handlers=["swept:Curriculum"], eval_env_kwargs={"wage": 0})
    settings = PPO | own | dict(env="swept:Shop", workers=2, grid={"seed": [0]})
    (tmp_path / "study.toml").write_text(tomli_w.dumps(settings))
    assert not study.sweep(tmp_path / "study.toml", tmp_path / "runs").failed
    (row,) = study.compare(tmp_path / "runs").rows
    assert (row["env"], row["iqm"]) == ("swept:Shop", 0)
