"""Q-iteration on a learned model.

Keep a value for each action, not each state: Q(s, a) ← the mean of r + γ max Q(s', ·). The table is
larger, but it is the policy: acting no longer needs the model.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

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

    def batches() -> Iterator[experience.Batch]:
        while True:
            yield experience.Batch.from_records(list(itertools.islice(source, cfg.collect)))

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Tensor]:
        model.add(batch)
        for _ in range(cfg.sweeps):
            table.q.copy_(model.action_values(table.q.amax(dim=1)))
        return {"mean_value": table.q.amax(dim=1).mean()}

    run.train(Engine(update), batches(), source, table, model=model)


if __name__ == "__main__":
    with TableRun.from_flags(Config, __doc__) as run:
        main(run)
