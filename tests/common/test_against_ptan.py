"""PTAN 0.8.1 as a reference, where it is installed: `pip install --no-deps ptan==0.8.1`."""

import importlib
import inspect
from dataclasses import astuple

import gymnasium as gym
import pytest
import torch

import ptan2
from tests.toys import plain, take

ptan = pytest.importorskip("ptan")

MODULES = ["actions", "agent", "experience", "ignite", "common.utils", "common.runfile"]
MODULES += ["common.wrappers", "common.wrappers_simple"]
LEFT_OUT = {"BatchPreprocessor", "QLearningPreprocessor"}


def public(module_name):
    module = importlib.import_module(f"ptan.{module_name}")
    for name, value in vars(module).items():
        own = getattr(value, "__module__", None) == module.__name__
        if own and name[0] != "_" and name not in LEFT_OUT:
            yield name, value


@pytest.mark.parametrize("module_name", MODULES)
def test_every_name_takes_ptans_arguments_in_ptans_order(module_name):
    module = importlib.import_module(f"ptan2.{module_name}")
    for name, theirs in public(module_name):
        ours = getattr(module, name)
        pairs = [(theirs, ours)] if inspect.isfunction(theirs) else []
        for member, value in vars(theirs).items():
            if member in ("__init__", "__call__") or member[0] != "_":
                assert hasattr(ours, member), (name, member)
                if inspect.isfunction(value):
                    pairs.append((value, getattr(ours, member)))
        for pair in pairs:
            old, new = (list(inspect.signature(f).parameters.values()) for f in pair)
            assert [p.name for p in new[: len(old)]] == [p.name for p in old], pair
            assert all(p.default is not p.empty for p in new[len(old) :]), pair
            for a, b in zip(old, new, strict=False):
                if isinstance(a.default, int | float | str):
                    assert a.default == b.default, pair


@pytest.mark.parametrize("n", [1, 3])
def test_one_program_gives_the_same_records_under_both(n):
    def program(library):
        env = gym.make("CartPole-v1", max_episode_steps=30)
        env.reset(seed=0)
        torch.manual_seed(0)
        player = library.agent.DQNAgent(
            torch.nn.Linear(4, 2), library.actions.ArgmaxActionSelector()
        )
        source = library.experience.ExperienceSourceFirstLast(env, player, 0.5, steps_count=n)
        return [plain(astuple(e)[:4]) for e in take(source, 200)], source.pop_rewards_steps()[:5]

    assert program(ptan2) == program(ptan)
