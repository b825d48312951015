"""Tabular Q-learning (Watkins 1989).

No model and no sweeps: after each step, move that one entry a little of the way towards r + γ max
Q(s', ·). The max makes it learn the best policy while it plays a careless one.
"""

from dataclasses import dataclass
from typing import ClassVar

from ptan2 import actions, agent, experience, tabular
from ptan2.presets import EVALUATION_PRESETS, book_preset
from ptan2.run import Count, Fraction, GymConfig, Run


@dataclass
class Config(GymConfig):
    env: str = "FrozenLake-v1"  # A Gymnasium id or module:Id, with numbered states and actions.
    device: str = "cpu"  # cpu, cuda, cuda:N or mps. A table gains nothing from a GPU.
    gamma: Fraction = 0.99  # The discount per step.
    epsilon: Fraction = 0.5  # The share of random actions.
    steps: Count = 500_000  # The budget in env steps, over all envs.
    lr: Fraction = 0.1  # The share of the way that an entry moves.

    presets: ClassVar = EVALUATION_PRESETS  # How often each env is evaluated, and on how much.
    named_presets: ClassVar = book_preset("q_learning/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    table = tabular.Table(run.state_count, run.action_count).to(run.device)
    player = agent.DQNAgent(table, actions.EpsilonGreedyActionSelector(cfg.epsilon))
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)

    for step in run.loop(source, source, table):
        target = step.reward + step.discount * table.q[step.next_state].max()
        error = target - table.q[step.state, step.action]
        table.q[step.state, step.action] += cfg.lr * error
        run.log(loss=error.square())


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
