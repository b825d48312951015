"""Both sides learn: tigers to hunt and deer to flee, each with a DQN and a buffer of its own.

Each side's env now changes as the other learns, so old records go stale and buffers are small.
The score is still the tigers' against random deer, and the run ends with how the deer do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import torch
from arena.run import ArenaConfig, ArenaRun
from ignite.engine import Engine
from torch import Tensor

from ptan2 import actions, agent, experience, ignite, losses, replay, schedules


@dataclass
class Config(ArenaConfig):
    # Deer take five steps to a tiger's one, and are given the whole budget to catch up.
    presets: ClassVar = {
        "forest": dict(
            steps=300_000,
            eval_every=300_000,
            pass_margin=99,
            steps_per_update=96,
            eps_steps=100_000,
        )
    }


def main(run: ArenaRun) -> None:
    cfg, q_nets = run.config, run.make_nets("tiger", "deer")
    target = agent.TargetNet(q_nets)
    optimizer = torch.optim.Adam(q_nets.parameters(), cfg.lr, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    teams = {team: agent.DQNAgent(net, selector, run.device) for team, net in q_nets.items()}
    source = experience.MultiAgentSource(
        run.make_world(), teams, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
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
    run.train(engine, batches(), source, q_nets, target=target, optimizer=optimizer, **buffers)


if __name__ == "__main__":
    with ArenaRun.from_flags(Config, __doc__) as run:
        main(run)
