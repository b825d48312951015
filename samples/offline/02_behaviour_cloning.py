"""Behaviour cloning (Pomerleau 1988): make the recorded actions likely, and ignore the rewards.

It is the baseline of offline RL. Playing its likeliest action averages the teacher's noise away,
so it can score above the data. But it copies a bad habit as readily as a good one.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import nets, offline, replay
from ptan2.presets import OFFLINE_PRESETS
from ptan2.run import Count, DatasetConfig, InputOptions, NetOptions, Positive, Run


@dataclass
class Config(InputOptions, NetOptions, DatasetConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.

    presets: ClassVar = OFFLINE_PRESETS.plus(hidden=(128, 128))  # For other envs, and each budget.
    unused: ClassVar = "clip_reward"


def main(run: Run[Config]) -> None:
    cfg = run.config
    dataset = run.load_dataset()
    encoder = run.encoder(cfg.hidden)
    head = nets.policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    # The records have discounts, but cloning never looks at them.
    buffer = run.buffer_of(dataset, gamma=0.99)
    batches = offline.Batches(buffer, cfg.batch_size, device=run.device)

    run.standardize(net)  # So that the env's units do not matter.
    # Nothing plays, so the batches are also the source that counts the steps.
    for batch in run.loop(batches, batches, net, optimizer=optimizer):
        loss = -net(batch.states).log_prob(batch.actions).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
