"""What each recipe has trained is scored, exported, and played through the exported file."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

import ptan2
from ptan2 import nets
from ptan2._util import _nest
from ptan2.evaluate import export_policy, load_policy, score_policy
from tests.recipes.ppo_tasks import CueRecall, Extremes

ON_POLICY = {"steps": 64, "n_envs": 2, "rollout": 16, "epochs": 1, "batch_size": 16}
OFF_POLICY = {"steps": 80, "warmup": 60, "batch_size": 8, "replay_size": 200}
MASKED = {"masks": True}
RUNS = [
    ("ppo", "Extremes-dict-v0", ON_POLICY),
    ("ppo", "Extremes-multi-v0", ON_POLICY),
    ("ppo", partial(Extremes, "multi"), ON_POLICY),
    ("ppo", partial(Extremes, "binary"), ON_POLICY),
    ("ppo+memory", "CueRecall-masked-parts-v0", ON_POLICY | MASKED),
    ("ppo+memory", "Pendulum-v1", ON_POLICY),
    ("pqn", "CueRecall-masked-v0", {"steps": 64, "n_envs": 2} | MASKED),
    ("rainbow", partial(CueRecall, 2, masked=True), OFF_POLICY | MASKED),
    ("iqn+memory", "CueRecall-masked-v0", OFF_POLICY | MASKED),
    ("sac", partial(gym.make, "Pendulum-v1"), OFF_POLICY),
    ("td3+her", "ptan2/BitFlippingContinuous-v0", OFF_POLICY),
    ("ppo", "minigrid:MiniGrid-Empty-5x5-v0", ON_POLICY),
]


def as_batch(value):
    if isinstance(value, str):
        return torch.tensor(nets.TextEncoder.to_bytes([value]))
    return torch.tensor(np.asarray(value)[None])


@pytest.mark.parametrize(("agent", "env", "settings"), RUNS, ids=[run[0] for run in RUNS])
def test_the_exported_file_plays_the_users_own_env_as_the_policy_does(
    agent, env, settings, tmp_path
):
    if "minigrid" in str(env):
        pytest.importorskip("minigrid")
    quick = {"hidden": (8, 8), "eval_episodes": 1, "device": "cpu", "progress": False}
    ptan2.train(env, agent=agent, out=tmp_path, **quick, **settings)
    policy = load_policy(tmp_path)
    module = torch.export.load(export_policy(policy, tmp_path / "p.pt2").path).module()

    own = env() if callable(env) else gym.make(env)
    (observation, info), score, over = own.reset(seed=0), 0, False
    memory = [torch.zeros(1, policy.net.size)] if "memory" in agent else []
    while not over:
        mask = [info["action_mask"]] if "masks" in settings else []
        output = module(*_nest.map_leaves(as_batch, (observation, *mask)), *memory)
        actions, *memory = output if memory else [output]
        action = _nest.map_leaves(lambda batch: batch.numpy()[0], actions)
        assert action in own.action_space
        seen = {"observation": observation, "action_mask": mask[0]} if mask else observation
        _nest.map_leaves(partial(np.testing.assert_allclose, atol=1e-5), action, policy(seen))
        observation, reward, terminated, truncated, info = own.step(action)
        score, over = score + reward, terminated or truncated
    if not callable(env):
        assert score_policy(policy, 1).scores == [pytest.approx(score, rel=1e-4)]
