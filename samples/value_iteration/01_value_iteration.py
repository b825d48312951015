"""Value iteration on a learned model (Bellman 1957).

Count where each action leads and what it pays. Then sweep the Bellman equation over all the states:
V(s) ← max over a of the mean of r + γ V(s'). Values alone do not say what to do, so one more look
through the model fills the table that the agent acts from.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch

from ptan2 import actions, agent, experience, tabular
from ptan2.presets import EVALUATION_PRESETS, book_preset
from ptan2.run import Count, Fraction, GymConfig, Run


@dataclass
class Config(GymConfig):
    env: str = "FrozenLake-v1"  # A Gymnasium id or module:Id, with numbered states and actions.
    device: str = "cpu"  # cpu, cuda, cuda:N or mps. A table gains nothing from a GPU.
    gamma: Fraction = 0.99  # The discount per step.
    epsilon: Fraction = 0.5  # The share of random actions.
    collect: Count = 200  # Env steps between two rounds of planning.
    sweeps: Count = 20  # Passes over all the states in a round.

    presets: ClassVar = EVALUATION_PRESETS  # How often each env is evaluated, and on how much.
    unused: ClassVar = "init_from"  # The table is worked out anew from the model.
    named_presets: ClassVar = book_preset("value_iteration/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    table = tabular.Table(run.state_count, run.action_count).to(run.device)
    player = agent.DQNAgent(table, actions.EpsilonGreedyActionSelector(cfg.epsilon))
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)
    model = tabular.Model(run.state_count, run.action_count)
    values = torch.zeros(run.state_count)

    def batches() -> Iterator[experience.Batch]:
        while True:
            yield experience.Batch.from_records(list(itertools.islice(source, cfg.collect)))

    for batch in run.loop(batches(), source, table, model=model, values={"values": values}):
        model.add(batch)
        for _ in range(cfg.sweeps):
            values.copy_(model.action_values(values).amax(dim=1))
        table.q.copy_(model.action_values(values))
        run.log(mean_value=values.mean())


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
