"""The same DQN in MAgent2's battle: the red army learns, and the blue one acts at random.

Soldiers are paid for hits and kills, and they die as the episode goes on. The score is the share
of games in which more of red than of blue are left.
"""

from dataclasses import dataclass

import torch
from arena.task import ArenaConfig, ArenaTask
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay, schedules
from ptan2.run import Count, Fraction, NonNegative, Positive, Run


@dataclass
class Config(ArenaConfig):
    env: str = "battle"
    """The world, which the script sets."""
    map_size: int = 20  # The side of the world. The number of agents grows with its area.
    cycles: Count = 100  # An episode is truncated once every agent has had this many steps.
    pass_mark: float | None = 0.8
    """The share of games won that counts as solved."""
    pass_margin: NonNegative = 0.2  # Stop when an evaluation is this far above the pass mark.
    hidden: tuple[int, ...] = (128, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.95  # The discount per step.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 30_000  # Records in the replay buffer.
    warmup: Count = 2000  # Learning starts after this many steps.
    steps_per_update: Count = 16  # The training frequency: agents' steps per gradient step.
    target_period: Count = 100  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.05  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 30_000  # Steps over which that share falls.


def main(run: Run[Config, ArenaTask]) -> None:
    cfg, task = run.config, run.task
    layers = nets.MLP(task.observation_sizes["red"], cfg.hidden, task.action_counts["red"])
    net = nn.Sequential(nn.Flatten(), layers).to(run.device)
    q_nets = nn.ModuleDict({"red": net})  # The run scores and saves the nets by team.
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    teams = task.against_random({"red": agent.DQNAgent(net, selector)})
    source = experience.MultiAgentSource(
        task.make_world(), teams, cfg.gamma, cfg.n_steps, teams=["red"], env_seed=run.env_seed
    )
    storage = replay.ArrayStorage()
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=storage)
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
    with run.attach(engine, batches, source, q_nets, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=ArenaTask) as run:
        main(run)
