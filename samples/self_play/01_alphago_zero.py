"""AlphaGo Zero (Silver et al. 2017) on Connect 4.

A net guides a tree search, and the search plays better than the net alone. So the net learns to
predict what the search chose, and who went on to win, which makes the next search better still.
The value is the game's result, with no discount.

The paper keeps a new net only if it beats the last, and here the latest always plays. This net is
far smaller, has no batch norm, and learns by Adam with no weight decay. Each move gets a new tree.
"""

from dataclasses import dataclass

import torch
from connect4.models import Judged
from connect4.networks import AlphaGoZeroNet
from connect4.source import SelfPlay
from connect4.task import SelfPlayConfig, SelfPlayTask
from torch.nn import functional as F

from ptan2 import experience, losses, replay
from ptan2.run import Count, Positive, Run, Whole


@dataclass
class Config(SelfPlayConfig):
    channels: Count = 24  # The channels of each convolution.
    simulations: Count = 24  # Nodes that a search adds to its tree, for each move.
    games: Count = 128  # Games that are played side by side.
    lr: Positive = 2e-3  # Adam's learning rate.
    batch_size: Count = 128  # Positions in a batch.
    replay_size: Count = 30_000  # Positions in the replay buffer.
    warmup: Whole = 2000  # Learning starts after this many positions.
    steps_per_update: Positive = 32  # The training frequency: new positions per gradient step.


def main(run: Run[Config, SelfPlayTask]) -> None:
    cfg = run.config
    net = AlphaGoZeroNet(cfg.channels).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    source = SelfPlay(Judged(net), cfg.games, cfg.simulations)
    storage = replay.ArrayStorage()
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=storage)
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        device=run.device,
    )

    for batch in run.loop(batches, source, net, optimizer=optimizer):
        logits, values = net.predict(net.represent(batch.states))
        loss = F.cross_entropy(logits, batch.extras["policies"][:, 0])
        loss += losses.squared(batch.extras["values"][:, 0] - values).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=SelfPlayTask) as run:
        main(run)
