"""Tabular Q-learning (Watkins 1989).

No model and no sweeps: after each step, move that one entry a little of the way towards r + γ max
Q(s', ·). The max makes it learn the best policy while it plays a careless one.
"""

from dataclasses import dataclass
from typing import Any

from ignite.engine import Engine
from torch import Tensor

from ptan2 import actions, agent, experience, tabular
from ptan2.run import Count, Fraction, TableConfig, TableRun


@dataclass
class Config(TableConfig):
    steps: Count = 500000
    """The budget in env steps, over all envs."""
    lr: Fraction = 0.1
    """The share of the way that an entry moves."""


def main(run: TableRun[Config]) -> None:
    cfg = run.config
    table = tabular.Table(run.state_count, run.action_count).to(run.device)
    player = agent.DQNAgent(table, actions.EpsilonGreedyActionSelector(cfg.epsilon), run.device)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, env_seed=run.env_seed
    )

    def update(engine: Engine, step: Any) -> Tensor:
        target = step.reward + step.discount * table.q[step.next_state].max()
        error: Tensor = target - table.q[step.state, step.action]
        table.q[step.state, step.action] += cfg.lr * error
        return error.square()

    run.train(Engine(update), source, source, table)


if __name__ == "__main__":
    with TableRun.from_flags(Config, __doc__) as run:
        main(run)
