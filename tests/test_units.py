"""An env's units change nothing that is learned, and odd values do not end learning."""

import json
import math
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.testing import assert_close

from ptan2 import agent, checkpoint, exploration, nets, train, units
from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.records import Batch
from tests.commands import learned, part, ptan2, run_script, sample
from tests.unit_tasks import Sign, Target


def batch_of(rewards, discounts, states=None):
    rewards, count = torch.as_tensor(rewards, dtype=torch.float32), len(rewards)
    states = torch.randn(count, 2) if states is None else states
    discounts = torch.as_tensor(discounts, dtype=torch.float32).expand(count)
    actions, weights = torch.zeros(count, dtype=torch.long), torch.ones(count)
    return Batch(states, actions, rewards, discounts, states, weights, np.arange(count), {})


def fitted(rows, size=256):
    normalizer = nets.Normalizer(rows.shape[1])
    for rows_now in rows.split(size):
        normalizer.update(rows_now)
    return normalizer


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (100, 500), (1e20, -3e21)])
def test_a_normalizer_gives_the_same_in_any_units(scale, shift):
    torch.manual_seed(0)
    rows = torch.randn(2048, 3)
    other = rows * scale + shift
    assert_close(fitted(other)(other), (rows - rows.mean(0)) / rows.std(0), atol=2e-3, rtol=0)


def test_a_normalizers_mean_still_moves_after_many_rows():
    normalizer = fitted(torch.tensor([[999.0], [1001.0]]))
    normalizer.count.fill_(10**7)
    for _ in range(500):  # Each moves it by a tenth of the gap between two floats.
        normalizer.update(torch.full((20, 1), 1003.0))
    assert float(normalizer.mean) - 1000 == pytest.approx(3 * 10**4 / 10**7, abs=1e-4)


@pytest.mark.parametrize("row", [0, 1000])
def test_a_wild_value_hardly_moves_the_statistics(row):
    torch.manual_seed(0)
    rows = torch.randn(2048, 1)
    rows[row : row + 2] = 1e30
    normalizer = fitted(rows)
    assert float(normalizer.mean) == pytest.approx(0, abs=0.1)
    assert float(normalizer.scale) == pytest.approx(1, abs=0.15)


def test_a_rare_move_comes_out_near_three_and_an_idle_feature_as_zero():
    rows = torch.tensor([0.0, 1e20]).repeat(4096, 1)
    rows[::300, 0] = 7e-5
    spike, idle = fitted(rows)(rows)[0]
    assert float(spike) == pytest.approx(3, abs=0.2)
    assert idle == 0


def test_a_normalizer_anywhere_in_a_net_is_tracked():
    inside = nets.Normalizer(2)
    net = nets.ActorCritic(
        nn.Identity(), nets.DiscretePolicy(2, 2), nn.Sequential(inside, nn.Linear(2, 1))
    )
    net.track_states(torch.tensor([[1.0, 10.0], [3.0, 30.0]]))
    assert inside.mean.tolist() == [2, 20]
    nets.track_inputs(net.critic, torch.tensor([[4.0, 40.0], [4.0, 40.0]]))
    assert inside.mean.tolist() == [3, 30]


def test_a_picture_in_units_of_its_own_is_standardised_and_one_of_bytes_is_not():
    def normalizers(low, high):
        space = spaces.Box(low, high, (1, 40, 40))
        encoder = nets.encoder_for(space, (), normalize=True, pictures=True)
        return sum(isinstance(layer, nets.Normalizer) for layer in encoder.modules())

    assert [normalizers(250, 350), normalizers(0, 255), normalizers(0, 1)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("rewards", "discount", "size"),
    [
        ([2e-3, 2e-3], 0.9, 2e-2),  # The same reward for ever.
        ([100, 101], 0.0, math.sqrt((100**2 + 101**2) / 2)),  # Episodes of one step.
        ([-1e25, 1e25], 0.6, 1e25 / math.sqrt(1 - 0.36)),  # A random walk.
    ],
)
def test_rewards_are_scaled_to_returns_of_five(rewards, discount, size):
    normalizer = nets.RewardNormalizer()
    for batch in (batch_of([0, 0], discount), batch_of(rewards, discount), batch_of([0], 0.0)):
        normalizer.update(batch)
    assert_close(normalizer(torch.tensor(rewards).float()), torch.tensor(rewards) * (5 / size))


def test_a_support_widens_to_every_return_that_the_data_allows():
    net = nets.Categorical(nn.Linear(2, 3), atoms=3)
    target = agent.TargetNet(net)
    standardize = units.Standardizer(net, target)
    standardize(batch_of([0, 0], 0.9))
    assert net.support.tolist() == [-1, 0, 1]
    standardize(batch_of([-1, -1], 0.9))
    standardize(batch_of([-1, 100], [0.9, 0.0]))  # A goal, met at last.
    for one in (net, target.target_model):
        assert_close(one.support / standardize.reward_scale, torch.tensor([-10.0, 45, 100]))


def test_a_target_does_not_keep_the_scale_of_a_first_batch_that_was_nearly_still():
    torch.manual_seed(0)
    net = nets.encoder_for(spaces.Box(-9, 9, (2,)), (), normalize=True)
    target = agent.TargetNet(net)
    standardize, states = units.Standardizer(net, target), torch.randn(256, 2)
    standardize(batch_of([1] * 256, 0.9, states * torch.tensor([1e-3, 1])))
    at_first = target.target_model(states)
    for _ in range(15):
        standardize(batch_of([1] * 256, 0.9))
    lagging = target.target_model(states)
    assert float(lagging[:, 0].std() / net(states)[:, 0].std()) == pytest.approx(2, abs=0.1)
    assert_close(lagging[:, 1], at_first[:, 1])  # A scale that is about right stays until a sync.


def test_an_end_that_is_given_stays_in_the_envs_units():
    net = nets.Categorical(nn.Linear(2, 2), atoms=2, v_min=-300.0)
    standardize, batch = units.Standardizer(net), batch_of([2, 2], 0.9)
    standardize(batch)
    assert_close(batch.rewards, torch.tensor([0.5, 0.5]))
    assert_close(net.support, torch.tensor([-75.0, 5.0]))


def test_a_bonus_follows_the_size_of_the_rewards():
    bonus = exploration.Curiosity(lambda *_: np.ones(3), scale=0.5, relative=True)
    rewards = np.array([0.0, -0.001, 0.003])
    assert bonus(None, None, rewards, None) == pytest.approx(rewards + 0.001)


def test_a_search_holds_random_actions_until_rewards_differ():
    class Always(agent.BaseAgent):
        def __call__(self, states, agent_states):
            return np.zeros(len(states), int), agent_states

    search = agent.RandomSearch(Always(), spaces.Discrete(99, start=1), 1000, hold=10**6, seed=0)
    first, _ = search([0] * 4, [None] * 4)
    search.notice(batch_of([-1, -1.9], [0.9, 0.81]))  # One and two steps of the same cost.
    assert (first != 0).tolist() == [True, False, True, False]
    assert search([0] * 4, [None] * 4)[0].tolist() == first.tolist()
    search.notice(batch_of([-1, -1], [0.9, 0.0]))
    assert not search([0] * 4, [None] * 4)[0].any()


def test_correlated_noise_keeps_the_policys_distribution():
    torch.manual_seed(0)
    policy = torch.distributions.Normal(torch.full((20_000, 1), 3.0), 2.0)
    player = agent.CorrelatedAgent(lambda _: policy, memory=0.8)
    first, noise = player(np.zeros((20_000, 1)), [None] * 20_000)
    second, _ = player(np.zeros((20_000, 1)), noise)
    assert [second.mean(), second.std()] == pytest.approx([3, 2], abs=0.05)
    assert np.corrcoef(first[:, 0], second[:, 0])[0, 1] == pytest.approx(0.8, abs=0.02)


REPLAY = "--warmup 200 --steps 240"
ON_PENDULUM = f"{REPLAY} --steps-per-update 8 --hidden 16 16"
BRIEFLY = {
    "rainbow": REPLAY,
    "dqn": f"{REPLAY} --bonus rnd --one-step-weight 1",
    "miqn": REPLAY,
    "drqn": f"{REPLAY} --unroll 2",
    "btr": REPLAY,
    "pqn": "--n-envs 4 --steps 128",
    "ppo": "--rollout 16 --steps 128",
    "sac": ON_PENDULUM,
    "td3": ON_PENDULUM,
    "rainbow/01": REPLAY,
    "rainbow/07": REPLAY,
    "beyond_rainbow/04": REPLAY,
    "actor_critic/01": "--steps 100",
    "continuous/03": ON_PENDULUM,
    "trust_region/04": ON_PENDULUM,
    "black_box/01": "--steps 100",
    "offline/03": "--data-steps 300 --steps 5",
    "offline/05": "--data-steps 300 --steps 5",
}


@pytest.mark.parametrize("name", BRIEFLY)
def test_a_run_learns_the_same_weights_in_other_units(name, tmp_path):
    game = "Pendulum-v1" if BRIEFLY[name] is ON_PENDULUM or name == "offline/05" else "CartPole-v1"
    # Adam makes a full step of a gradient that is only rounding, unless its ε is larger.
    flags = f"--env tests.unit_tasks:InUnits-v0 {BRIEFLY[name]} --adam-eps 1e-3 --eval-episodes 1"
    weights = []
    for out, units_now in {"plain": {}, "other": dict(scale=4096, shift=3, reward=0.001)}.items():
        options = json.dumps({"game": game, **units_now}, separators=(",", ":"))
        given = f"{flags} --no-progress --env-kwargs {options} --out", tmp_path / out
        run_script(sample(name), *given) if "/" in name else ptan2("train --agent", name, *given)
        weights.append(learned(part(tmp_path / out, "net")))
    assert weights[0]
    assert_close(*weights, atol=3e-5, rtol=0)


@pytest.mark.parametrize(
    "name", ["cross_entropy/01", "q_learning/02", "policy_gradient/02", "ppo+memory"]
)
def test_a_net_that_acts_before_it_has_statistics_soon_has_them(name, tmp_path):
    flags = '--env tests.unit_tasks:InUnits-v0 --env-kwargs {"shift":500} --eval-episodes 1'
    given = flags, "--steps 1100 --no-progress --out", tmp_path
    run_script(sample(name), *given) if "/" in name else ptan2("train --agent", name, *given)
    (mean,) = (value for key, value in part(tmp_path, "net").items() if key.endswith(".mean"))
    assert mean.tolist() == pytest.approx([500] * 4, abs=1)


def accuracy(folder, idle=0.0):
    policy, numbers = load_policy(folder), np.random.default_rng(0).normal(size=300)
    return np.mean([(np.sum(policy(np.float32([x, idle]))) > 0) == (x > 0) for x in numbers])


INFINITE_IS_EXPECTED = pytest.mark.filterwarnings("ignore:.*gave an infinite number")


@pytest.mark.parametrize(
    ("name", "oddity"),
    [
        ("ppo", dict(base=100.0)),
        ("ppo", dict(wild=1e6, idle=1e20)),
        ("ppo", dict(wild_reward=1e6)),
        pytest.param("ppo", dict(wild=np.inf, idle=np.inf), marks=INFINITE_IS_EXPECTED),
        ("rainbow", dict(wild=1e6, idle=1e20)),
        ("rainbow", dict(base=100.0)),
        ("sac", dict(wild=1e6, idle=1e20, continuous=True)),
    ],
    ids=str,
)
def test_an_odd_value_does_not_end_learning(name, oddity, tmp_path):
    budget = {
        "ppo": dict(steps=8000),
        "rainbow": dict(steps=5000, hidden=(32,)),
        "sac": dict(steps=900, warmup=500, hidden=(32,)),
    }[name]
    train(partial(Sign, **oddity), name, out=tmp_path, eval_every=10**6, progress=False, **budget)
    assert accuracy(tmp_path, oddity.get("idle", 0.0)) >= 0.95


def test_ppo_finds_an_action_beyond_its_one_bound(tmp_path):
    make = partial(Target, spaces.Box(11, np.inf, (1,)))
    train(make, "ppo", steps=8000, out=tmp_path, progress=False)
    assert load_policy(tmp_path)(np.float32([0])) == pytest.approx([13], abs=0.15)


def test_an_entropy_bonus_cannot_widen_an_idle_action_without_end(tmp_path):
    make = partial(Target, spaces.Dict(dial=spaces.Box(-1, 1, (1,))))
    train(make, "ppo", steps=2000, entropy=1.0, lr=0.3, out=tmp_path, progress=False)
    policy = load_policy(tmp_path).net(torch.zeros(1, 1))
    assert 0.5 < float(policy.parts["dial"].stddev.detach()) <= 2


def test_a_run_that_cannot_learn_says_why(tmp_path, capsys):
    with pytest.raises(InputError, match="learns nothing from one"):
        train("CartPole-v1", "ppo", n_envs=1, rollout=1, out=tmp_path / "ppo")
    train("CartPole-v1", "dqn", steps=50, eval_episodes=1, out=tmp_path / "dqn", progress=False)
    assert "Nothing was learned, as the run ended within its --warmup" in capsys.readouterr().err


def test_the_statistics_travel_with_an_exported_policy(tmp_path):
    def make():
        return gym.make("tests.unit_tasks:InUnits-v0", game="Pendulum-v1", scale=1000, shift=50)

    train(make, "sac", steps=120, warmup=100, hidden=(8,), eval_episodes=1, out=tmp_path / "run")
    ptan2("export", tmp_path / "run", "--out", tmp_path / "policy.pt2")
    seen = np.stack([make().reset(seed=seed)[0] for seed in range(4)])
    weights = checkpoint.read(tmp_path / "run/policy.ptan2")["weights"]
    assert float(weights["0.first.second.mean"][0]) == pytest.approx(50_000, abs=1000)
    exported = torch.export.load(tmp_path / "policy.pt2").module()(torch.from_numpy(seen))
    actions = np.array([load_policy(tmp_path / "run")(one) for one in seen])
    assert exported.detach().numpy() == pytest.approx(actions, abs=1e-5)
    assert np.ptp(actions) > 0
