"""Value iteration on a learned model (Bellman 1957).

Count where each action leads and what it pays. Then sweep the Bellman equation over all the states:
V(s) ← max over a of the mean of r + γ V(s'). Values alone do not say what to do, so one more look
through the model fills the table that the agent acts from.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor

from ptan2 import actions, agent, experience, tabular
from ptan2.run import Count, TableConfig, TableRun


@dataclass
class Config(TableConfig):
    collect: Count = 200
    """Env steps between two rounds of planning."""
    sweeps: Count = 20
    """Passes over all the states in a round."""


def main(run: TableRun[Config]) -> None:
    cfg = run.config
    table = tabular.Table(run.state_count, run.action_count).to(run.device)
    player = agent.DQNAgent(table, actions.EpsilonGreedyActionSelector(cfg.epsilon), run.device)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, env_seed=run.env_seed
    )
    model = tabular.Model(run.state_count, run.action_count)
    values = torch.zeros(run.state_count)

    def batches() -> Iterator[experience.Batch]:
        while True:
            yield experience.Batch.from_records(list(itertools.islice(source, cfg.collect)))

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Tensor]:
        model.add(batch)
        for _ in range(cfg.sweeps):
            values.copy_(model.action_values(values).amax(dim=1))
        table.q.copy_(model.action_values(values))
        return {"mean_value": values.mean()}

    run.train(Engine(update), batches(), source, table, model=model, values={"values": values})


if __name__ == "__main__":
    with TableRun.from_flags(Config, __doc__) as run:
        main(run)
