"""MuZero (Schrittwieser et al. 2020): AlphaGo Zero that is not given the rules.

Its search moves through hidden states that a net imagines. Nothing makes those resemble boards.
They are only trained to predict, along the moves that were really played, what matters to a search:
the reward, the value and the policy.

For board games the paper predicts no reward, imagines five moves in training, and scales hidden
states to [0, 1]. This predicts whether a move wins, imagines three, and uses layer norm. Its search
does not rescale values, and its net and optimizer are as small and plain as in 01_alphago_zero.py.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from connect4.models import Imagined
from connect4.networks import MuZeroNet
from connect4.source import SelfPlay
from connect4.task import SelfPlayConfig, SelfPlayTask
from torch import Tensor
from torch.nn import functional as F

from ptan2 import experience, losses, replay
from ptan2.run import Count, NonNegative, Positive, Run, Whole


@dataclass
class Config(SelfPlayConfig):
    opponent: Literal["random", "mcts"] = "random"
    """The score is the share of wins against random moves, or plain MCTS of equal simulations."""
    pass_mark: float | None = 0.9  # The share of wins that counts as solved.
    pass_margin: NonNegative = 0.05  # Stop when an evaluation is this far above the pass mark.
    channels: Count = 24  # The channels of each convolution.
    simulations: Count = 24  # Nodes that a search adds to its tree, for each move.
    games: Count = 128  # Games that are played side by side.
    lr: Positive = 2e-3  # Adam's learning rate.
    batch_size: Count = 128  # Positions in a batch.
    replay_size: Count = 30_000  # Positions in the replay buffer.
    warmup: Whole = 2000  # Learning starts after this many positions.
    steps_per_update: Positive = 32  # The training frequency: new positions per gradient step.
    unroll: Count = 3  # Moves that are imagined in training.


def main(run: Run[Config, SelfPlayTask]) -> None:
    cfg = run.config
    net = MuZeroNet(cfg.channels).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    source = SelfPlay(Imagined(net), cfg.games, cfg.simulations, cfg.unroll)
    storage = replay.ArrayStorage()
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=storage)
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        device=run.device,
    )

    def prediction_loss(hidden: Tensor, batch: experience.Batch, ahead: int) -> Tensor:
        logits, values = net.predict(hidden)
        loss = F.cross_entropy(logits, batch.extras["policies"][:, ahead])
        return loss + losses.squared(batch.extras["values"][:, ahead] - values).mean()

    for batch in run.loop(batches, source, net, optimizer=optimizer):
        hidden = net.represent(batch.states)
        loss = prediction_loss(hidden, batch, 0)
        for step in range(cfg.unroll):
            hidden, wins = net.imagine(hidden, batch.actions[:, step])
            # Wins are rare, and yet they are most of what the search gains from imagining.
            reward_loss = 5 * F.binary_cross_entropy_with_logits(wins, batch.rewards[:, step])
            loss = loss + (reward_loss + prediction_loss(hidden, batch, step + 1)) / cfg.unroll
            hidden = (hidden + hidden.detach()) / 2  # Halve the gradient that later steps send.
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=SelfPlayTask) as run:
        main(run)
