"""TRPO and K-FAC against Fisher matrices that are written out in full."""

import copy

import pytest
import torch
from torch import nn
from torch.distributions import Categorical, kl_divergence
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from ptan2 import losses, nets, optim
from ptan2.errors import InputError
from tests.toys import DEVICES


def weights(net):
    return parameters_to_vector(net.parameters()).detach().clone()


def gradient(output, net):
    pieces = torch.autograd.grad(output, list(net.parameters()), retain_graph=True)
    return torch.cat([piece.flatten() for piece in pieces])


def exact_fisher(net, states):
    """The mean over states of Σ p(a) ∇log p(a) ∇log p(a)ᵀ, for a net that gives logits."""
    total = 0
    for log_prob in net(states).log_softmax(dim=1).flatten():
        score = gradient(log_prob, net)
        total += log_prob.exp().detach() * score.outer(score)
    return total / len(states)


def damped_solve(fisher, vector, damping):
    return torch.linalg.solve(fisher + damping * torch.eye(len(fisher)), vector)


def tiny(activation=nn.Tanh):
    return nn.Sequential(nn.Linear(2, 3), activation(), nn.Linear(3, 3)).double()


def test_conjugate_gradient_solves_in_as_many_steps_as_unknowns():
    matrix, b = torch.tensor([[4.0, 1], [1, 3]]), torch.tensor([1.0, 2])
    assert_close(optim.conjugate_gradient(matrix.mv, b, 1), b / 4)
    for iterations in (2, 50):
        assert_close(optim.conjugate_gradient(matrix.mv, b, iterations), torch.tensor([1, 7]) / 11)
    assert optim.conjugate_gradient(matrix.mv, 0 * b).tolist() == [0, 0]


class Problem:
    def __init__(self):
        self.net, self.states = tiny(), torch.randn(6, 2).double()
        self.old = Categorical(logits=self.net(self.states).detach())
        self.actions, self.advantages = self.old.sample(), torch.randn(6).double()

    def measure(self):
        policy = Categorical(logits=self.net(self.states))
        log_probs = policy.log_prob(self.actions), self.old.log_prob(self.actions)
        loss = losses.surrogate(*log_probs, self.advantages).mean()
        return loss, kl_divergence(self.old, policy).mean()


def test_the_fisher_product_is_the_exact_matrix():
    problem = Problem()
    product = optim.fisher_product(problem.measure()[1], problem.net.parameters())
    columns = torch.stack([product(unit) for unit in torch.eye(21).double()])
    assert_close(columns, exact_fisher(problem.net, problem.states))


def test_a_trust_region_step_is_the_natural_gradient_at_the_full_length():
    problem = Problem()
    net, before = problem.net, weights(problem.net)
    downhill = -gradient(problem.measure()[0], net)
    direction = damped_solve(exact_fisher(net, problem.states), downhill, 0.125)
    kl = optim.trust_region_step(net.parameters(), problem.measure, 1e-3, 0.125, iterations=30)
    assert_close(weights(net) - before, direction * (2e-3 / (direction @ downhill)).sqrt())
    assert 0 < kl == problem.measure()[1].item() <= 1e-3


@pytest.mark.parametrize(
    ("loss", "kl", "end"),
    [
        (lambda x: -x, lambda x: x**2 / 2 + 10 * x**4, 0.25),  # 1 and 0.5 diverge too far.
        (lambda x: (x - 0.1) ** 2, lambda x: x**2 / 2, 0.125),  # Longer ones overshoot.
        (lambda x: -x + 1e9 * x**2, lambda x: x**2 / 2, 0),  # Nothing helps.
        (lambda x: 0 * x, lambda x: x**2 / 2, 0),
    ],
)
def test_the_line_search_halves_until_the_step_is_good(loss, kl, end):
    x = torch.zeros((), requires_grad=True)
    optim.trust_region_step([x], lambda: (loss(x), kl(x)), max_kl=0.5, damping=0)
    assert x.item() == end


def kfac_step(net, states, loss, **options):
    """One step, with the expectation over actions taken exactly and not by drawing them."""
    options = {"lr": 1, "max_kl": 1e9, "momentum": 0, "damping": 0.125} | options
    optimizer, before = optim.KFAC(net, **options), weights(net)

    def log_likelihoods():
        log_probs = net(states.repeat_interleave(3, 0)).log_softmax(dim=1)
        chosen = losses.of_actions(log_probs, torch.arange(3).repeat(len(states)))
        return (3 * chosen.exp()).sqrt().detach() * chosen

    optimizer.observe(log_likelihoods)
    loss.backward()
    optimizer.step()
    return before - weights(net)


@pytest.mark.parametrize("kind", ["tanh", "in place", "conv"])
def test_for_one_state_kfac_is_the_exact_fisher_block_of_each_layer(kind):
    net, state = (
        tiny(nn.Tanh if kind == "tanh" else lambda: nn.ELU(inplace=True)),
        torch.randn(1, 2),
    )
    if kind == "conv":
        net[0], state = (
            nn.Sequential(nn.Conv2d(2, 3, 2), nn.Flatten()).double(),
            torch.randn(1, 2, 2, 2),
        )
    fisher, split = exact_fisher(net, state.double()), len(weights(net[0]))
    blocks = torch.block_diag(fisher[:split, :split], fisher[split:, split:])
    loss = net(torch.randn(5, *state.shape[1:]).double()).square().mean()
    expected = damped_solve(blocks, gradient(loss, net), 0.125)
    assert_close(kfac_step(net, state.double(), loss), expected)


def test_kfac_is_exact_for_a_linear_policy_that_is_the_same_everywhere():
    net, states = nn.Linear(2, 3).double(), torch.randn(7, 2).double()
    nn.init.zeros_(net.weight)
    loss = net(states).softmax(dim=1)[:3, 0].mean()
    natural = damped_solve(exact_fisher(net, states), gradient(loss, net), 1e-7)
    step = kfac_step(net, states, loss, damping=1e-7, max_kl=1e-6)
    assert_close(step / step.norm(), natural / natural.norm(), atol=1e-5, rtol=1e-5)


def test_kfacs_step_has_the_divergence_asked_for():
    net, states = nn.Linear(2, 3).double(), torch.randn(7, 2).double()
    nn.init.zeros_(net.weight)
    old = Categorical(logits=net(states).detach())
    loss = -Categorical(logits=net(states)).log_prob(old.sample()).mean()
    kfac_step(net, states, loss, damping=1e-7, max_kl=1e-6)
    kl = kl_divergence(old, Categorical(logits=net(states))).mean().item()
    assert kl == pytest.approx(1e-6, rel=0.01)


def test_a_convolution_counts_each_place():
    # Fisher of y = w·x with unit noise at each of 4 places is Σx² = 30, and the gradient is Σx.
    net, image = nn.Conv2d(1, 1, 1, bias=False), torch.tensor([[[[1.0, 2], [3, 4]]]])
    optimizer, before = optim.KFAC(net, 1, 1e9, damping=1e-9, momentum=0), weights(net)
    optimizer.observe(lambda: (net(image) * torch.tensor([1, -1])).sum().view(1))
    net(image).sum().backward()
    optimizer.step()
    assert (before - weights(net)).item() == pytest.approx(10 / 30)


@pytest.mark.parametrize("device", DEVICES)
def test_kfac_fits_a_gaussian_and_resumes_exactly(device, saved):
    def train(net, optimizer, steps):
        torch.manual_seed(1)
        for _ in range(steps):
            x = torch.randn(64, 2, device=device)
            optimizer.observe(lambda x=x: (policy := net(x)).log_prob(policy.sample()))
            optimizer.zero_grad()
            (-net(x).log_prob(x[:, :1] * 0.5 + 0.1 * torch.randn_like(x[:, :1])).mean()).backward()
            optimizer.step()

    net = nets.GaussianPolicy(2, [-1], [1]).to(device)
    train(net, optimizer := optim.KFAC(net, max_kl=0.05, momentum=0.5), 103)
    assert net.mean.weight[0].tolist() == pytest.approx([0.5, 0], abs=0.03)
    assert net.log_std.weight.exp().item() == pytest.approx(0.1, abs=0.02)
    restored = optim.KFAC(twin := copy.deepcopy(net))
    restored.load_state_dict(saved(optimizer))
    train(net, optimizer, 12)
    train(twin, restored, 12)
    assert torch.equal(weights(net), weights(twin))


def test_kfac_names_what_it_cannot_do():
    with pytest.raises(InputError, match="not this LayerNorm"):
        optim.KFAC(nets.MLP(2, layer_norm=True))
    optimizer = optim.KFAC(net := nn.Linear(2, 2))
    with pytest.raises(InputError, match="run once"):
        optimizer.observe(lambda: net(net(torch.ones(1, 2))))
    net(torch.ones(1, 2)).sum().backward()
    with pytest.raises(InputError, match="observe"):
        optimizer.step()
