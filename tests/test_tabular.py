import gymnasium as gym
import pytest
import torch

from ptan2 import tabular
from ptan2.experience import Batch, ExperienceFirstLast


def step(state, action, reward, reached, discount):
    return ExperienceFirstLast(state, action, reward, reached, discount=discount)


def test_a_model_averages_what_it_counted(saved):
    model, twin = tabular.Model(3, 2), tabular.Model(3, 2)
    steps = [step(0, 1, 1, 1, 0.5)] * 2 + [step(0, 1, 4, 2, 0.0), step(1, 0, 2, 2, 0.5)]
    model.add(Batch.from_records(steps))
    twin.load_state_dict(saved(model))
    assert twin.action_values(torch.tensor([99.0, 6, 10])).tolist() == [[0, 4], [7, 0], [0, 0]]


def test_iterating_the_true_model_finds_frozenlakes_known_value():
    lake, model = gym.make("FrozenLake-v1").unwrapped.P, tabular.Model(16, 4)
    steps = [
        step(state, action, reward, reached, 0.0 if over else 1.0)
        for state in lake
        for action in lake[state]
        for _, reached, reward, over in lake[state][action]
    ]
    model.add(Batch.from_records(steps))
    values = torch.zeros(16)
    for _ in range(1000):
        values = model.action_values(values).amax(dim=1)
    assert values[0].item() == pytest.approx(14 / 17, abs=1e-4)
