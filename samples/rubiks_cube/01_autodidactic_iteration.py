"""Autodidactic iteration (McAleer et al. 2018): learn the cube from states near the solved one.

Random play never solves a cube, so walk away from the goal instead. The moves are known, so each
state's target comes from all of its children: a move costs 1, and then the best child's value
counts. Knowledge spreads outwards from the goal, whose value is held at 0. A search then makes up
for what the net gets wrong. Try --env 3x3.

The paper pays +1 for the move that solves the cube, and does not hold the goal's value at 0. It
also has a far larger net, RMSProp, and a Monte Carlo tree search where this one is best-first.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from cubing.search import think
from cubing.source import Scrambles
from cubing.task import CubeConfig, CubeTask
from torch.nn import functional as F

from ptan2 import losses, nets
from ptan2.presets import Presets
from ptan2.run import Count, Positive, Run


@dataclass
class Config(CubeConfig):
    hidden: tuple[int, ...] = (256, 256)  # The sizes of the dense layers.
    lr: Positive = 2e-3  # Adam's learning rate.
    depth: Count = 14  # Training states are up to this many quarter turns from solved.
    walks: Count = 32  # A batch holds every state of this many random walks of that length.

    presets: ClassVar = Presets(
        {
            "2x2": dict(pass_mark=0.9, pass_margin=0.06),
            "3x3": dict(depth=12, scramble=7, search=10_000, eval_every=1_000_000),
        }
    )


def main(run: Run[Config, CubeTask]) -> None:
    cfg, cube = run.config, run.task.cube
    # It takes each sticker's colour, one-hot, and gives the state's value and a logit per move.
    net = nets.MLP(6 * len(cube.solved), cfg.hidden, 1 + len(cube.moves)).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    source = Scrambles(cube, cfg.walks, cfg.depth, run.env_seed)

    for states, depths in run.loop(source, source, net, optimizer=optimizer):
        with torch.no_grad():
            children = cube.children(states)
            solved = torch.from_numpy(cube.is_solved(children)).to(run.device)
            child_values, _ = think(net, children)
            targets, best = (child_values.masked_fill(solved, 0) - 1).max(dim=1)
        values, logits = think(net, states)
        errors = losses.squared(targets - values) + F.cross_entropy(logits, best, reduction="none")
        # The targets of far states rest on the values of near ones, so near ones count for more.
        loss = (errors / torch.from_numpy(depths).to(run.device)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=CubeTask) as run:
        main(run)
