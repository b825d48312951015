"""Both sides learn: tigers to hunt and deer to flee, each with a DQN and a buffer of its own.

Each side's env now changes as the other learns, so old records go stale and buffers are small.
The score is still the tigers' against random deer, and the run ends with how the deer do.

There are five deer to each tiger, so most steps are theirs. The run does not stop when the tigers
pass their mark, which gives the deer the whole budget to catch up.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from arena.task import ArenaConfig, ArenaTask
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay, schedules
from ptan2.run import Count, Fraction, NonNegative, Positive, Run


@dataclass
class Config(ArenaConfig):
    pass_mark: float | None = 2.0
    """The multiple of random tigers' return that counts as solved."""
    pass_margin: NonNegative = 99.0  # Stop when an evaluation is this far above the pass mark.
    eval_every: Count = 300_000  # Steps between evaluations.
    hidden: tuple[int, ...] = (128, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.95  # The discount per step.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in each team's batch.
    replay_size: Count = 30_000  # Records in each team's replay buffer.
    warmup: Count = 2000  # Learning starts after this many steps.
    steps_per_update: Count = 96  # The training frequency: agents' steps per gradient step.
    target_period: Count = 100  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.05  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 100_000  # Steps over which that share falls.


def main(run: Run[Config, ArenaTask]) -> None:
    cfg, task = run.config, run.task

    def q_net(team: str) -> nn.Module:
        layers = nets.MLP(task.observation_sizes[team], cfg.hidden, task.action_counts[team])
        return nn.Sequential(nn.Flatten(), layers)

    q_nets = nn.ModuleDict({"tiger": q_net("tiger"), "deer": q_net("deer")}).to(run.device)
    target = agent.TargetNet(q_nets)
    optimizer = torch.optim.Adam(q_nets.parameters(), cfg.lr, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    teams = {team: agent.DQNAgent(net, selector) for team, net in q_nets.items()}
    source = experience.MultiAgentSource(
        task.make_world(), teams, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    buffers = {
        team: experience.ExperienceReplayBuffer(
            None, cfg.replay_size, storage=replay.ArrayStorage()
        )
        for team in teams
    }

    def batches() -> Iterator[dict[str, experience.Batch]]:
        while True:
            for record in islice(source, cfg.steps_per_update):
                buffers[record.team].add(record)
            if source.env_steps >= cfg.warmup and all(buffers.values()):
                yield {
                    team: buffers[team].sample_batch(cfg.batch_size, run.device) for team in teams
                }

    def loss_of(team: str, batch: experience.Batch) -> Tensor:
        next_q = target.target_model[team](batch.next_states)
        targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(q_nets[team](batch.states), batch.actions, targets)
        return losses.huber(errors).mean()

    def update(engine: Engine, batch: dict[str, experience.Batch]) -> Tensor:
        loss = loss_of("tiger", batch["tiger"]) + loss_of("deer", batch["deer"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    parts = dict(target=target, optimizer=optimizer, **buffers)
    with run.attach(engine, batches(), source, q_nets, **parts) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=ArenaTask) as run:
        main(run)
