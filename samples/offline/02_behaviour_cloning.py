"""Behaviour cloning (Pomerleau 1988): make the recorded actions likely, and ignore the rewards.

It is the baseline of offline RL. Playing its likeliest action averages the teacher's noise away,
so it can score above the data. But it copies a bad habit as readily as a good one.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor

from ptan2 import experience
from ptan2.run import OfflineConfig, OfflineRun


@dataclass
class Config(OfflineConfig):
    unused: ClassVar[str] = "gamma clip_reward"


def main(run: OfflineRun[Config]) -> None:
    cfg = run.config
    net = run.make_policy()
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    batches = run.load_batches()

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        loss: Tensor = -net(batch.states).log_prob(batch.actions).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    # Nothing plays, so the batches are also the source that tells the time.
    run.train(Engine(update), batches, batches, net, optimizer=optimizer)


if __name__ == "__main__":
    with OfflineRun.from_flags(Config, __doc__) as run:
        main(run)
