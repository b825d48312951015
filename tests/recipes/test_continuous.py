"""SAC and TD3."""

import json
from functools import partial
from math import log

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import ptan2
from ptan2 import replay, values
from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.recipes import recipe_for
from ptan2.run import Run
from tests import commands
from tests.commands import median_passes, outcome, part, reward_scale, run_script, sample
from tests.toys import Aim, plain

TINY = dict(hidden=(8,), batch_size=8, warmup=20, eval_episodes=1, progress=False, device="cpu")
SMALL = TINY | dict(hidden=(32,), batch_size=64, warmup=300, lr=5e-3, tau=0.1, eval_episodes=30)
BITS = dict(env="ptan2/BitFlippingContinuous-v0", env_kwargs={"bits": 4})


def test_sac_without_its_additions_is_the_sample(tmp_path):
    flags = "--steps 420 --warmup 380 --eval-episodes 1 --device cpu --no-progress --out"
    papers = "--atoms 0 --pessimism 1 --n-steps 1 --policy-delay 1 --no-layer-norm --weight-decay 0"
    papers += " --target-entropy -1 --temperature 0.02 --warmup-hold 1 --hidden 128 128"
    papers += " --gamma 0.98 --lr 2e-3 --batch-size 128"
    flags = f"--no-normalize-rewards {flags}"
    commands.ptan2("train Pendulum-v1 --agent sac", papers, flags, tmp_path / "recipe")
    run_script(sample("trust_region/04"), flags, tmp_path / "sample")
    recipe, script = (part(tmp_path / name, "net") for name in ("recipe", "sample"))
    torch.testing.assert_close(recipe, script, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        dict(env="Pendulum-v1", agent="sac", normalize_states=True),
        dict(env="Pendulum-v1", agent="td3", n_envs=2, n_steps=3, theta=0.15, policy_delay=3),
        dict(BITS, agent="sac+her", n_steps=2),
        dict(BITS, agent="td3+her", n_envs=3, replay_size=90),
    ],
)
def test_a_resumed_run_is_the_whole_one(settings, tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    ptan2.train(**TINY, **settings, steps=70, out=whole)
    ptan2.train(**TINY, **settings, steps=41, out=cut)
    before = plain(part(cut, "net"))
    ptan2.train(resume=cut, steps=70)
    assert outcome(cut) == outcome(whole)
    assert plain(part(cut, "critics")) == plain(part(whole, "critics"))
    assert plain(part(cut, "net")) != before


class Ridge(gym.Env):
    """Two steps. The second action, from 2 to 6, costs the square of its distance from 4."""

    observation_space, action_space = spaces.Discrete(3), spaces.Box(2, 6, (1,))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        return self.t, -(float(action[0] - 4) ** 2) * (self.t == 2), self.t == 2, False, {}


def first_value(folder, agent):
    """The critics' mean value of Ridge's first state."""
    recipe = recipe_for(agent)
    run = Run.from_settings(recipe.Config, "ptan2 train", Ridge, resume=folder)
    kind = [values.Categorical(run.config.atoms)] if agent == "sac" else []
    critics = torch.nn.ModuleList(recipe.make_critic(run, *kind) for _ in range(2))
    critics.load_state_dict(part(folder, "critics"))
    pairs = torch.zeros(9, dtype=torch.long), torch.linspace(2.4, 5.6, 9)[:, None]
    return torch.stack([critic(pairs) for critic in critics]).mean().item()


def test_td3s_targets_feel_clipped_noise_in_the_actions_own_units(tmp_path):
    # Noise this wide is nearly always clipped, to half of the radius of 2. That costs 1.
    noise = dict(target_noise=50, noise_clip=0.5, noise=0.5)
    ptan2.train(Ridge, "td3", **SMALL, **noise, gamma=0.5, steps=900, out=tmp_path)
    assert first_value(tmp_path, "td3") / reward_scale(tmp_path) == pytest.approx(0.5 * -1, abs=0.1)


def test_sacs_values_hold_the_entropy_of_its_best_policy(tmp_path):
    # At temperature T the soft value of the last step is T log ∫ exp(-x² / T) dx = T/2 log(πT).
    entropy = dict(temperature=1.0, tune_temperature=False, normalize_rewards=False, n_steps=1)
    ptan2.train(Ridge, "sac", **SMALL, **entropy, gamma=0.9, steps=900, out=tmp_path)
    assert first_value(tmp_path, "sac") == pytest.approx(0.9 * log(np.pi) / 2, abs=0.12)
    assert part(tmp_path, "temperature")["log"] == 0


def in_large_units():
    """Aim, with observations near 5,000 and actions from 2,000 to 6,000."""
    seen = spaces.Box(-np.inf, np.inf, (2,))
    env = gym.wrappers.TransformObservation(Aim(), lambda x: 5000 + 100 * x, seen)
    return gym.wrappers.TransformAction(env, lambda a: a / 1000, spaces.Box(2000, 6000, (1,)))


@pytest.mark.parametrize("agent", ["sac", "td3"])
def test_an_env_in_large_units_is_learned(agent, tmp_path):
    result = ptan2.train(in_large_units, agent, **SMALL, steps=1100, out=tmp_path)
    assert result["eval_mean"] > -0.5  # Always naming the middle earns -1.


class Shows(gym.Env):
    action_space = spaces.Box(-1, 1, (2, 2), np.float64)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed or 0)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), float(action.sum()), False, True, {}


@pytest.mark.parametrize("agent", ["sac", "td3"])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(2)]),
        spaces.Box(0, 255, (40, 40, 3), np.uint8),
        spaces.Dict(
            board=spaces.Box(0, 9, (5, 5, 2), np.int8),
            more=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1, ())]),
            task=spaces.Text(9),
        ),
    ],
)
def test_any_observation_space_trains_and_gives_a_policy(agent, space, tmp_path):
    ptan2.train(partial(Shows, space), agent, **TINY, steps=24, out=tmp_path)
    assert Shows.action_space.contains(load_policy(tmp_path)(space.sample()))
    assert part(tmp_path, "actor_optimizer")["state"]


SHARED = dict(
    n_steps=3, gamma=0.5, tau=0.5, lr=0.1, adam_eps=0.1, grad_clip=0.01, tanh=True, policy_delay=1,
    normalize_states=False, batch_size=9, replay_size=10, warmup_hold=5, steps_per_update=2,
    updates_per_collect=4, her_goals=1, normalize_rewards=False,
)  # fmt: skip
OWN = {
    "sac+her": dict(
        temperature=0.1,
        tune_temperature=False,
        target_entropy=0.69,
        layer_norm=False,
        atoms=0,
        pessimism=0.5,
        weight_decay=0.0,
    ),
    "td3+her": dict(layer_norm=True, noise=0.5, theta=0.5, target_noise=0.0, noise_clip=0.01),
}


@pytest.mark.parametrize("agent", OWN)
def test_every_setting_changes_what_is_learned(agent, tmp_path):
    def weights(name="agent", value=agent):
        settings = TINY | BITS | {"agent": agent, "steps": 30, name: value}
        ptan2.train(**settings, out=(out := tmp_path / f"{name}{value}"))
        return plain(part(out, "net"))

    usual = weights()
    changes = SHARED | OWN[agent] | {"agent": agent.removesuffix("+her")}
    assert [name for name, value in changes.items() if weights(name, value) == usual] == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (dict(agent="sac+her"), "needs a goal env"),
        (dict(agent="td3", her_goals=2), r"needs --agent td3\+her"),
        (dict(agent="td3", tau=0), "--tau"),
        (dict(agent="sac", target_entropy=1), "--target-entropy"),
        (dict(agent="sac", store="compressed"), "no use for store"),
        (dict(agent="td3", ram=True), "td3 has no setting ram"),
        (dict(agent="sac", masks=True), "masks"),
        (dict(BITS, agent="sac+her", her_goals=10**9), "at most 1,000"),
    ],
)
def test_bad_settings_leave_nothing(settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        ptan2.train(**settings, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_the_default_buffer_is_smaller_for_images():
    image = spaces.Box(0, 255, (100, 100, 1), np.uint8)
    assert replay.size_for(spaces.Box(-1, 1, (17,))) == 1_000_000
    assert replay.size_for(spaces.Dict(a=image, b=spaces.Tuple([image]))) == 50_000


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The update runs uncompiled")
@pytest.mark.parametrize("agent", ["sac+her", "td3+her"])
def test_the_updates_compile(agent, tmp_path):
    for name in ("plain", "compiled"):
        settings = dict(TINY, **BITS, compile=name == "compiled")
        ptan2.train(agent=agent, **settings, steps=60, out=tmp_path / name)
    eager, compiled = (part(tmp_path / name, "critics") for name in ("plain", "compiled"))
    torch.testing.assert_close(compiled, eager, atol=0.02, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["sac", pytest.param("td3", marks=pytest.mark.long)])
def test_pendulum_is_solved_with_no_flags(agent, tmp_path):
    assert median_passes(partial(commands.ptan2, "train Pendulum-v1 --agent", agent), tmp_path)
    assert json.loads((tmp_path / "0/result.json").read_text())["pass_mark"] == -200
