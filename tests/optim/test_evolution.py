import pytest
import torch

from ptan2 import optim


def test_ranks_ignore_size_and_share_ties():
    ranks = optim.centred_ranks(torch.tensor([1e9, -3, 5, 5, 0]))
    assert ranks.tolist() == [0.5, -0.5, 0.125, 0.125, -0.25]
    assert optim.centred_ranks(torch.full((4,), 500.0)).tolist() == [0] * 4


def test_mirrored_noise_finds_the_gradient_of_a_quadratic():
    noises = torch.tensor([[1.0, 1], [1, -1], [-1, -1], [-1, 1]])
    scores = (torch.tensor([3.0, -1]) + 0.5 * noises).square().sum(dim=1)
    assert optim.evolution_gradient(noises, scores, 0.5).tolist() == [6, -2]


def test_seeded_noise_repeats_and_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    first, again, other = (optim.seeded_noise(seed, 5000) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert (first - other).var().item() == pytest.approx(2, abs=0.15)
    assert torch.equal(before, torch.get_rng_state())
