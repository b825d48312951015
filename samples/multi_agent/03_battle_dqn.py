"""The same DQN in MAgent2's battle: the red army learns, and the blue one acts at random.

Soldiers are paid for hits and kills, and they die as the episode goes on. The score is the share
of games in which more of red than of blue are left.
"""

from dataclasses import dataclass

import torch
from arena.run import ArenaConfig, ArenaRun
from ignite.engine import Engine
from torch import Tensor

from ptan2 import actions, agent, experience, ignite, losses, replay, schedules


@dataclass
class Config(ArenaConfig):
    env: str = "battle"
    """The world, which the script sets."""


def main(run: ArenaRun) -> None:
    cfg, q_nets = run.config, run.make_nets("red")
    net, target = q_nets["red"], agent.TargetNet(q_nets["red"])
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    teams = run.against_random({"red": agent.DQNAgent(net, selector, run.device)})
    source = experience.MultiAgentSource(
        run.make_world(), teams, cfg.gamma, cfg.n_steps, teams=["red"], env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(
        source, cfg.replay_size, storage=replay.ArrayStorage()
    )
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        device=run.device,
    )

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        next_q = target.target_model(batch.next_states)
        targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        loss = losses.huber(losses.td_error(net(batch.states), batch.actions, targets)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    run.train(engine, batches, source, q_nets, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with ArenaRun.from_flags(Config, __doc__) as run:
        main(run)
