"""Many agents, one DQN: tigers learn to hunt deer that wander at random.

Each tiger sees only the cells around it, so all can share one net and one buffer. To each, the
others are just part of the env. The score is their return, in multiples of random tigers'.
"""

import torch
from arena.run import ArenaConfig, ArenaRun
from ignite.engine import Engine
from torch import Tensor

from ptan2 import actions, agent, experience, ignite, losses, replay, schedules


def main(run: ArenaRun) -> None:
    cfg, q_nets = run.config, run.make_nets("tiger")
    net, target = q_nets["tiger"], agent.TargetNet(q_nets["tiger"])
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    teams = run.against_random({"tiger": agent.DQNAgent(net, selector, run.device)})
    source = experience.MultiAgentSource(
        run.make_world(), teams, cfg.gamma, cfg.n_steps, teams=["tiger"], env_seed=run.env_seed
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
    with ArenaRun.from_flags(ArenaConfig, __doc__) as run:
        main(run)
