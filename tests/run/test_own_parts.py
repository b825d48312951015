"""A user's own encoder and handlers, in a stock agent."""

import shutil
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from ignite.engine import Events
from ignite.metrics import RunningAverage
from torch import nn

from ptan2 import ignite, nets, train
from ptan2.errors import InputError
from ptan2.evaluate import export_policy, load_policy
from ptan2.nets._own import OwnEncoder
from ptan2.run import read_episodes
from tests import simulators
from tests.commands import outcome, part, ptan2

SHOP, NET = "tests.simulators:Shop", "tests.simulators:Net"
BRIEF = dict(steps=96, hidden=(8,), eval_every=48, eval_episodes=3, progress=False, device="cpu")
PPO = dict(BRIEF, agent="ppo", n_envs=2, rollout=8, epochs=1)
REPLAY = dict(BRIEF, n_envs=2, warmup=30, batch_size=8, steps_per_update=2)
CONTINUOUS = dict(REPLAY, env_kwargs={"continuous": True})
AGENTS = [
    PPO,
    dict(PPO, agent="ppo+memory", unroll=4),
    dict(PPO, agent="pqn"),
    dict(REPLAY, agent="rainbow"),
    dict(REPLAY, agent="btr", replay_size=200),
    dict(CONTINUOUS, agent="sac"),
    dict(CONTINUOUS, agent="td3"),
]


def own_encoders(net):
    return [layer for layer in net.modules() if isinstance(layer, OwnEncoder)]


@pytest.mark.parametrize("settings", AGENTS, ids=lambda settings: settings["agent"])
def test_every_agent_takes_an_encoder_that_resumes_loads_and_exports(settings, tmp_path):
    whole, halves = tmp_path / "whole", tmp_path / "halves"
    train(SHOP, **settings, encoder=simulators.Net, out=whole)
    train(SHOP, **settings | {"steps": 48}, encoder=NET, out=halves)
    ptan2("train --steps 96 --resume", halves)
    assert outcome(whole) == outcome(halves)
    policy = load_policy(whole, policy="last")
    (encoder,) = own_encoders(policy.net)
    assert (type(encoder.module), encoder.out_features) == (simulators.Net, 7)
    assert encoder.standardize(torch.tensor([[1000.0, 2.0]])).abs().max() < 1
    assert export_policy(policy, tmp_path / "policy.pt2").path.exists()  # It checks the actions.


def test_an_encoder_learns_in_natural_units_and_is_taken_over_by_a_new_run(tmp_path):
    settings = dict(agent="ppo", progress=False, rollout=32, encoder=NET)
    assert train(SHOP, **settings, steps=4000, out=tmp_path / "a")["eval_mean"] > 4.5
    found = train(SHOP, steps=16, rollout=2, lr=1e-9, init_from=tmp_path / "a", out=tmp_path / "b")
    assert found["eval_mean"] > 4.5


class Car(gym.Env):
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (40, 40, 3), np.uint8),
        gear=spaces.Discrete(4),
        speed=spaces.Box(900, 1100, (1,)),
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def test_observations_keep_their_form(tmp_path):
    train(Car, **PPO, encoder=simulators.Panels, out=tmp_path)
    policy, seen = load_policy(tmp_path), []
    (encoder,) = own_encoders(policy.net)
    hook = encoder.module.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    policy({"camera": np.full((40, 40, 3), 51, np.uint8), "gear": 3, "speed": np.float32([1000])})
    hook.remove()
    assert seen[0]["camera"].equal(torch.full((1, 40, 40, 3), 0.2))
    assert seen[0]["gear"].tolist() == [3]
    assert abs(float(seen[0]["speed"])) < 0.5
    assert export_policy(policy, tmp_path / "policy.onnx").path.exists()


def test_a_lambda_must_be_given_again_as_it_was(tmp_path):
    def encoder(width):
        return lambda space: nn.Linear(space.shape[0], width)

    train(SHOP, **PPO, encoder=encoder(3), out=tmp_path)
    with pytest.raises(InputError, match="cannot change"):
        train(resume=tmp_path, encoder=encoder(4))
    assert train(resume=tmp_path, encoder=encoder(3), steps=112)["steps"] == 112
    assert own_encoders(load_policy(tmp_path).net)[0].out_features == 3


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        ("os:system", "subclass of torch.nn.Module"),
        ("tests.simulators:Nett", "Did you mean Net"),
        (nn.Flatten(), "In place of the module itself"),
        (lambda space: nn.Linear(3, 3), "fails on a batch"),
        (lambda space: nn.Flatten(0), r"must give \[batch, features\]"),
    ],
)
def test_an_unfit_encoder_is_named(encoder, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(SHOP, **PPO, encoder=encoder, out=tmp_path)


@pytest.mark.parametrize("setting", ["encoder", "handlers", "eval_env"])
def test_code_that_came_with_a_run_folder_is_not_imported(setting, tmp_path, monkeypatch):
    module, name = "brought", {"encoder": "Net", "handlers": "Curriculum", "eval_env": "Shop"}
    (tmp_path / f"{module}.py").write_text("from tests.simulators import *")
    monkeypatch.chdir(tmp_path)
    train(SHOP, **PPO, **{setting: f"{module}:{name[setting]}"}, out="run")
    shutil.move(f"{module}.py", "run")
    sys.modules.pop(module, None)  # An env of evaluation is imported in its own process.
    monkeypatch.chdir("run")
    with pytest.raises(InputError, match="inside the run folder"):
        train(resume=".") if setting != "encoder" else load_policy(".")


def test_an_actor_critic_takes_any_encoder():
    encoder = nets.ConvEncoder((3, 40, 40))
    head = nets.DiscretePolicy(encoder.out_features, 2)
    net = nets.ActorCritic.from_encoder(encoder, head, nn.Linear(encoder.out_features, 1))
    assert net.value(torch.zeros(5, 3, 40, 40)).shape == (5,)


@pytest.mark.parametrize("settings", [PPO, dict(REPLAY, agent="dqn"), dict(PPO, workers=2)])
def test_a_curriculum_changes_the_training_envs_and_is_saved(settings, tmp_path):
    train(SHOP, **settings, handlers=[first := simulators.Curriculum()], out=tmp_path)
    with pytest.raises(InputError, match=r"handler Curriculum\. Give it again"):
        train(resume=tmp_path, steps=128)
    found = train(resume=tmp_path, steps=128, handlers=[second := simulators.Curriculum()])
    assert 0 < first.level < second.level == part(tmp_path, "engine")["counters"]["iteration"]
    assert read_episodes(tmp_path)["reward"].max() > 10 * first.level
    assert found["eval_mean"] <= 5


@pytest.mark.parametrize("workers", [0, 2])
def test_each_way_to_change_an_env_reaches_it(workers, tmp_path):
    class Changing:
        def attach(self, engine):
            for env in engine.state.envs:
                env.flat = env.rates["day"] + 1
                env.unwrapped.extras += 20
                env.raise_rate(300)

    train("tests.simulators:Payroll", **PPO, workers=workers, handlers=[Changing()], out=tmp_path)
    assert set(read_episodes(tmp_path)["reward"]) == {5 * 321}


def test_a_change_that_cannot_reach_a_worker_is_refused(tmp_path):
    class Changing:
        def attach(self, engine):
            rates = engine.state.envs[0].rates
            rates["day"] = engine.state.envs[0].rates["day"] + 1

    with pytest.raises(InputError, match=r"env\.rates gives a copy"):
        train("tests.simulators:Payroll", **PPO, workers=1, handlers=[Changing()], out=tmp_path)


def test_a_handler_that_needs_more_than_an_engine_is_named(tmp_path):
    with pytest.raises(InputError, match=r"RunningAverage needs more.*'name'"):
        train(SHOP, **PPO, handlers=[RunningAverage(output_transform=float)], out=tmp_path)


def test_a_handlers_state_is_found_whatever_other_kinds_come_before_it(tmp_path):
    class Other(simulators.Curriculum): ...

    first, second = simulators.Curriculum(), simulators.Curriculum()
    second.level = 100
    train(SHOP, **PPO, handlers=[Other(), first, second], out=tmp_path)
    again = [simulators.Curriculum(), simulators.Curriculum(), Other()]
    train(resume=tmp_path, steps=128, handlers=again)
    assert [one.level for one in again] == [8, 108, 8]


def test_a_named_handler_is_made_again_at_a_resume(tmp_path):
    train(SHOP, **PPO, handlers="tests.simulators:Curriculum", out=tmp_path)
    ptan2("train --steps 128 --resume", tmp_path)
    assert part(tmp_path, "handler Curriculum") == {"level": 8}


@pytest.mark.parametrize("settings", [PPO, dict(REPLAY, agent="dqn")])
def test_a_handler_reads_the_scores_and_stops_the_run_in_order(settings, tmp_path):
    seen = []

    class Impatient:
        def attach(self, engine):
            @engine.on(ignite.EvaluationEvents.EVALUATION_COMPLETED)
            def stop():
                seen.append((engine.state.source.env_steps, engine.state.metrics["eval_reward"]))
                engine.terminate()

            engine.add_event_handler(Events.ITERATION_STARTED, lambda: engine.state.run.log(x=1))

    found = train(SHOP, **settings, handlers=[Impatient()], out=tmp_path)
    ((steps, score),) = seen
    assert 48 <= steps == found["steps"] < 60
    assert part(tmp_path, "evaluator")["best_reward"] == score


@pytest.mark.parametrize("handler", [print, simulators.Curriculum, "os:system"])
def test_what_is_no_handler_is_refused(handler, tmp_path):
    with pytest.raises(InputError, match=r"attach\(engine\)"):
        train(SHOP, **PPO, handlers=[handler], out=tmp_path)
