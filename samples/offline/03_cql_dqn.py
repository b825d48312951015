"""Conservative Q-learning, or CQL (Kumar et al. 2020), on a double DQN.

Online, an action that is valued too highly gets tried, and so corrected. Offline it never is, and
the target's maximum spreads the error. CQL adds a penalty that pushes all Q-values down, the
highest most, and the recorded action's back up. Compare --cql-weight 0.

The paper puts the penalty on QR-DQN. It is the same on any Q-net.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, losses, offline, replay
from ptan2.presets import OFFLINE_PRESETS
from ptan2.run import (
    Count,
    DatasetConfig,
    Fraction,
    NetOptions,
    NonNegative,
    Positive,
    PositiveFraction,
    Run,
    UnitOptions,
)


@dataclass
class Config(UnitOptions, NetOptions, DatasetConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.
    n_steps: Count = 1  # Steps of real reward before the bootstrap.
    tau: PositiveFraction = 0.02
    """The share of each net that is blended into its target at each step."""
    cql_weight: NonNegative = 0.1  # The weight of the penalty. 0 is the same method without CQL.
    cql_budget: float | None = None  # Tune the weight to hold the mean penalty at this.
    cql_temperature: Positive = 0.01  # The softness of the penalty's maximum over actions.

    presets: ClassVar = OFFLINE_PRESETS.plus(hidden=(128, 128))  # For other envs, and each budget.


def main(run: Run[Config]) -> None:
    cfg, count = run.config, run.action_count
    dataset = run.load_dataset()
    encoder = run.encoder(cfg.hidden)
    net = nn.Sequential(encoder, nn.Linear(encoder.out_features, count)).to(run.device)
    target = agent.TargetNet(net)
    weight = offline.PenaltyWeight(cfg.cql_weight, cfg.cql_budget).to(run.device)
    learned = [*net.parameters(), *weight.parameters()]
    optimizer = torch.optim.Adam(learned, cfg.lr, eps=cfg.adam_eps, fused=True)

    buffer = run.buffer_of(dataset, cfg.gamma, cfg.n_steps)
    batches = offline.Batches(buffer, cfg.batch_size, device=run.device)

    run.standardize(net, target)  # So that the env's units do not matter.
    for batch in run.loop(batches, batches, net, target=target, weight=weight, optimizer=optimizer):
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            choosing_q = net(batch.next_states)
            targets = losses.double_q_target(batch.rewards, batch.discounts, choosing_q, next_q)
        q = net(batch.states)
        errors = losses.td_error(q, batch.actions, targets)
        penalties = losses.cql_penalty(q, batch.actions, cfg.cql_temperature)
        loss = (losses.huber(errors) + weight(penalties)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        target.alpha_sync(1 - cfg.tau)
        run.log(loss=loss, penalty=penalties.mean(), weight=weight.value)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
