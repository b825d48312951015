"""A `DeviceBuffer` inside a compiled `Update`, which draws and writes priorities by itself."""

import gymnasium as gym
import pytest
import torch
from gymnasium.wrappers import FrameStackObservation

from ptan2 import losses, optim, schedules
from ptan2.agent import RandomAgent
from ptan2.collect import ExperienceSourceFirstLast
from ptan2.replay import DeviceBuffer, UpdateStream
from tests.optim.builds import count_builds
from tests.toys import DEVICES


def train(device, compile):
    """The weights and the priorities after 40 updates."""
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 2)).to(device)
    env = FrameStackObservation(gym.make("CartPole-v1"), 3)
    source = ExperienceSourceFirstLast(env, RandomAgent(env.action_space, seed=0), 0.9, env_seed=0)
    buffer = DeviceBuffer(source, 60, 0.5, device=device, stacked_frames=True)
    beta = schedules.Linear(0, 1, 100)
    updates = UpdateStream(buffer, 8, warmup=10, steps_per_update=2, beta=beta, act_ahead=True)

    def replay_loss():
        batch = updates.draw()
        targets = losses.q_target(batch.rewards, batch.discounts, net(batch.next_states))
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        buffer.update_priorities(batch.indices, errors.abs())
        return (batch.weights * losses.huber(errors)).mean()

    optimizer = torch.optim.Adam(net.parameters(), 0.01, fused=True)
    update = optim.Update(replay_loss, optimizer, compile=compile)
    for _ in zip(range(40), updates, strict=False):
        update()
    return net[1].weight.flatten().tolist(), buffer.priorities


@pytest.mark.filterwarnings("error:The update runs uncompiled")
@pytest.mark.parametrize("device", DEVICES[:2])
def test_it_learns_the_same_while_records_come_and_go_and_beta_rises(device, monkeypatch):
    builds = count_builds(monkeypatch)
    weights, priorities = train(device, compile=True)
    eager_weights, eager_priorities = train(device, compile=False)
    assert weights == pytest.approx(eager_weights, abs=1e-4)
    assert priorities == pytest.approx(eager_priorities, abs=1e-4)
    assert [build.runs for build in builds] == [39]
