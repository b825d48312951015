"""AlphaGo Zero (Silver et al. 2017) on Connect 4.

A net guides a tree search, and the search plays better than the net alone. So the net learns to
predict what the search chose, and who went on to win, which makes the next search better still.
"""

import torch
from connect4.models import Judged
from connect4.networks import AlphaGoZeroNet
from connect4.run import SelfPlayConfig, SelfPlayRun
from connect4.source import SelfPlay
from ignite.engine import Engine
from torch import Tensor
from torch.nn import functional as F

from ptan2 import experience, losses


def main(run: SelfPlayRun) -> None:
    cfg = run.config
    net = AlphaGoZeroNet(cfg.channels).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    source = SelfPlay(Judged(net), cfg.games, cfg.simulations)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        logits, values = net.predict(net.represent(batch.states))
        loss = F.cross_entropy(logits, batch.extras["policies"][:, 0])
        loss += losses.squared(batch.extras["values"][:, 0] - values).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run.train(Engine(update), run.make_batches(source), source, net, optimizer=optimizer)


if __name__ == "__main__":
    with SelfPlayRun.from_flags(SelfPlayConfig, __doc__) as run:
        main(run)
