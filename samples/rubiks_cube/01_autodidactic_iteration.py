"""Autodidactic iteration (McAleer et al. 2018): learn the cube from states near the solved one.

Random play never solves a cube, so walk away from the goal instead. The moves are known, so each
state's target comes from all of its children: a move costs 1, and then the best child's value
counts. Knowledge spreads outwards from the goal, whose value is held at 0. A search then makes up
for what the net gets wrong. Try --env 3x3.
"""

import numpy as np
import torch
from cubing.run import CubeConfig, CubeRun, Scrambles
from cubing.search import think
from ignite.engine import Engine
from torch import Tensor
from torch.nn import functional as F

from ptan2 import losses, nets


def main(run: CubeRun) -> None:
    cfg, cube = run.config, run.cube
    net = nets.MLP(6 * len(cube.solved), cfg.hidden, 1 + len(cube.moves)).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    source = Scrambles(cube, cfg.walks, cfg.depth, run.env_seed)

    def update(engine: Engine, batch: tuple[np.ndarray, np.ndarray]) -> Tensor:
        states, depths = batch
        with torch.no_grad():
            children = cube.children(states)
            solved = torch.from_numpy(cube.is_solved(children)).to(run.device)
            targets, best = (think(net, children)[0].masked_fill(solved, 0) - 1).max(dim=1)
        values, logits = think(net, states)
        errors = losses.squared(targets - values) + F.cross_entropy(logits, best, reduction="none")
        # Far states' targets rest on near ones', so those count for more.
        loss = (errors / torch.from_numpy(depths).to(run.device)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with CubeRun.from_flags(CubeConfig, __doc__) as run:
        main(run)
