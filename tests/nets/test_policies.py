import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import AffineTransform, Normal, TanhTransform, TransformedDistribution
from torch.testing import assert_close

from ptan2 import agent, evaluate, nets, noise
from ptan2.errors import DivergedError, InputError
from ptan2.experience import RolloutSource
from tests.toys import DEVICES, ENV_KINDS, Always, Toy, many, plain

BOX = spaces.Box(np.float32([0, -1]), np.float32([10, 1]))
HEADS = [nets.GaussianPolicy, nets.SquashedPolicy, nets.DeterministicPolicy]


def head(kind, mean, space=BOX):
    net = kind(1, space.low, space.high)
    net.mean.bias.data[:] = torch.tensor(mean)
    return net


def test_a_gaussian_is_in_the_envs_units_and_its_mode_is_in_bounds():
    policy = head(nets.GaussianPolicy, [0.2, 3.0])(torch.zeros(1, 1))
    assert (policy.mean.tolist(), policy.stddev.tolist()) == ([[6, 3]], [[5, 1]])
    assert policy.mode.tolist() == [[6, 1]]
    expected = -math.log(2 * math.pi * 5) - 0.5 - 2
    assert policy.log_prob(torch.tensor([[11.0, 1]])).item() == pytest.approx(expected)


def test_a_squashed_density_sums_to_one_and_matches_its_draws():
    net = head(nets.SquashedPolicy, [0.5], spaces.Box(0, 10, (1,)))
    grid = torch.linspace(0.0005, 9.9995, 10_000).unsqueeze(1)
    policy = net(torch.zeros(10_000, 1))
    mass = policy.log_prob(grid).exp() / 1000
    assert mass.sum().item() == pytest.approx(1, abs=1e-3)
    assert mass[:5000].sum().item() == pytest.approx(0.3085, abs=1e-3)  # Φ(-0.5)
    drawn = policy.rsample()
    assert (drawn < 5).float().mean().item() == pytest.approx(0.3085, abs=0.015)
    assert_close(policy.log_prob(drawn), policy.log_prob(drawn.clone()), atol=0.01, rtol=0)
    assert policy.mode[0].item() == pytest.approx(5 + 5 * math.tanh(0.5))


def test_a_saturated_draw_keeps_its_log_probability_and_gradient():
    net = head(nets.SquashedPolicy, [30.0], spaces.Box(-1, 1, (1,)))
    policy = net(torch.zeros(2000, 1))
    log_probs = policy.log_prob(policy.rsample())
    log_probs.mean().backward()
    assert log_probs.mean().item() == pytest.approx(60 - math.log(4) - 1.4189, abs=0.2)
    assert net.mean.bias.grad.item() == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("shape", [(), (2,), (2, 3)])
def test_any_box_is_played_saved_and_rebuilt(kind, shape, device, tmp_path):
    space = spaces.Box(1, 3, shape)
    net = head(kind, 0.5, space).to(device)
    if kind is not nets.DeterministicPolicy:
        policy = net(torch.zeros(4, 1, device=device))
        assert policy.log_prob(policy.sample()).shape == (4,)
        assert agent.DistributionAgent(net, device)(np.zeros((4, 1)))[0].shape == (4, *shape)
    evaluate.Policy(net, {"env_id": "Pendulum-v1"}, continuous=True).save(tmp_path / "p")
    action = evaluate.load_policy(tmp_path / "p", device)(np.zeros(1))
    expected = 2.5 if kind is nets.GaussianPolicy else 2 + math.tanh(0.5)
    np.testing.assert_allclose(action, np.full(shape, expected, np.float32), 1e-6, strict=True)


def test_only_a_gaussian_does_without_bounds():
    space = spaces.Box(-np.inf, np.inf, (1,))
    assert head(nets.GaussianPolicy, [7.0], space)(torch.zeros(1, 1)).mode.item() == 7
    for kind in HEADS[1:]:
        with pytest.raises(InputError, match="finite bounds"):
            head(kind, 0.0, space)


def test_a_discrete_policy_is_drawn_from_and_its_mode_is_greedy():
    net = nets.DiscretePolicy(1, 3)
    net.logits.bias.data[:] = torch.tensor([0.1, 0.6, 0.3]).log()
    actions, _ = agent.DistributionAgent(net)(np.zeros((10_000, 1)))
    np.testing.assert_allclose(np.bincount(actions) / 10_000, [0.1, 0.6, 0.3], atol=0.015)
    assert agent.GreedyAgent(net)(np.zeros((2, 1)))[0].tolist() == [1, 1]


@pytest.mark.parametrize("kind", [*HEADS[:2], nets.DiscretePolicy])
def test_a_policy_of_nan_says_that_it_diverged(kind):
    net = kind(1, 2) if kind is nets.DiscretePolicy else head(kind, 0.0)
    for weight in net.parameters():
        weight.data.fill_(np.nan)
    for player in (agent.DistributionAgent(net), agent.GreedyAgent(net)):
        with pytest.raises(DivergedError, match="diverged"):
            player(np.ones((1, 1)))


def test_torchs_own_squashed_gaussian_can_be_played_greedily():
    def policy(x):
        return TransformedDistribution(Normal(x, 1), [TanhTransform(), AffineTransform(1, 2)])

    assert agent.GreedyAgent(policy)([np.ones(1)])[0].item() == pytest.approx(1 + 2 * math.tanh(1))


def test_noise_is_scaled_to_the_bounds_kept_per_env_and_clipped():
    fading = noise.OrnsteinUhlenbeck(sigma=0, theta=0.5)
    player = agent.DeterministicAgent(head(nets.DeterministicPolicy, 0.0), BOX, fading)
    actions, states = player(np.zeros((2, 1)), [np.array([1.0, 4]), player.initial_state()])
    assert actions.tolist() == [[7.5, 1], [5, 0]]
    assert np.array(states).tolist() == [[0.5, 2], [0, 0]]


@pytest.mark.parametrize(("kind", "memory"), [(noise.OrnsteinUhlenbeck, 0.85), (noise.Gaussian, 0)])
def test_noise_has_its_stationary_spread_and_memory_and_resumes(kind, memory, saved):
    process, x = kind(0.2, seed=0), np.zeros(20_000)
    for _ in range(40):
        last, x = x, process(x)
    assert x.std() == pytest.approx(0.2 / math.sqrt(1 - memory**2), rel=0.02)
    assert np.corrcoef(last, x)[0, 1] == pytest.approx(memory, abs=0.02)
    (twin := kind()).load_state_dict(saved(process))
    assert np.array_equal(twin(x), process(x))


def test_a_normalizer_has_the_moments_of_all_that_it_saw():
    rows, normalizer = torch.randn(100, 2) * torch.tensor([1e-2, 5]) + 7, nets.Normalizer(2)
    for chunk in rows.split([1, 0, 60, 39]):
        normalizer.update(chunk)
    expected = (rows - rows.mean(0)) / rows.std(0, correction=0)
    assert_close(normalizer(rows), expected, atol=1e-3, rtol=0)
    assert normalizer(torch.tensor([[1e6, -1e6]])).tolist() == [[10, -10]]


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_a_rollouts_rewards_are_scaled_by_the_size_of_their_returns(kind):
    normalizer = nets.RewardNormalizer(2)
    source = RolloutSource(many(kind, [Toy, lambda: Toy("truncated")]), Always(), 0.5, 4)
    normalizer.update(next(iter(source)))
    # The rewards are 1 to 4, and seven discounts in eight are 0.5.
    size = ((2.5 / (1 - 0.5 * 7 / 8)) ** 2 + 1.25 / (1 - 0.25 * 7 / 8)) ** 0.5
    assert normalizer(torch.tensor(3.0)).item() == pytest.approx(3 * 5 / size)


def test_statistics_are_saved_with_the_policy_and_frozen_in_it(tmp_path):
    parts = nn.Flatten(), nets.GaussianPolicy(1, [-1], [1]), nn.Linear(1, 1)
    net = nets.ActorCritic(*parts, nets.Normalizer(1), nets.RewardNormalizer(1))
    net.actor.mean.weight.data[:] = 1
    rollout = next(iter(RolloutSource(Toy(), Always(), 0.0, 4)))
    net.track_states(torch.tensor([[10.0], [14]]))
    assert_close(net.scale_rewards(rollout).rewards, rollout.rewards * 5 / 7.5**0.5)
    evaluate.Policy(net, {"env_id": "Pendulum-v1"}, continuous=True).save(tmp_path / "p")
    policy = evaluate.load_policy(tmp_path / "p")
    policy.net.track_states(torch.tensor([[500.0]]))
    policy.net.scale_rewards(rollout)
    assert policy(np.array([13.0])).tolist() == [0.5]
    assert plain(policy.net.state_dict()) == plain(net.state_dict())


def test_a_discrete_policy_draws_and_scores_as_torchs_categorical_does():
    torch.manual_seed(0)
    head, x = nets.DiscretePolicy(3, 5), 300 * torch.randn(500, 3)
    ours, theirs = head(x), torch.distributions.Categorical(logits=head.logits(x))
    seen = []
    for policy in (ours, theirs):
        torch.manual_seed(1)
        drawn = policy.sample()
        loss = policy.log_prob(drawn).sum() + policy.entropy().sum()
        (gradient,) = torch.autograd.grad(loss, head.logits.weight)
        more = policy.sample((2,)), policy.expand((2, 500)).probs, policy.param_shape
        seen.append((drawn, policy.mode, loss, gradient, *more))
    torch.testing.assert_close(*seen, rtol=1e-5, atol=0)
    assert not torch.distributions.kl_divergence(ours, theirs).any()


def test_a_score_of_minus_infinity_bans_an_action_and_nan_is_divergence():
    head, states = nets.DiscretePolicy(1, 2), [np.zeros(1, np.float32)] * 20
    for player in (agent.DistributionAgent(head), agent.GreedyAgent(head)):
        head.logits.bias.detach()[0] = -torch.inf
        assert player(states)[0].tolist() == [1] * 20
        head.logits.bias.detach()[0] = torch.nan
        with pytest.raises(DivergedError):
            player(states)
