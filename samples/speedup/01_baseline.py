"""The bottom of the ladder: n-step DQN on one Atari env, preprocessed in Python.

Each later script changes how the same learner is fed. With --pixels conv --frame-size 84 it
has the Nature DQN's net, whose cost on a CPU hides every other.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, replay, schedules
from ptan2.presets import ATARI_DQN_PRESETS, book_preset
from ptan2.run import AtariConfig, Count, Fraction, Positive, Run


@dataclass
class Config(AtariConfig):
    hidden: tuple[int, ...] = (256,)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 7e-4  # Adam's learning rate.
    batch_size: Count = 64  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    target_period: Count = 100  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.002  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 15_000  # Env steps over which that share falls.
    n_steps: Count = 5  # Steps of real reward before the bootstrap.

    # Long enough to measure the speed, and not to win.
    presets: ClassVar = ATARI_DQN_PRESETS.plus({"pong": dict(steps=20_000)})
    named_presets: ClassVar = book_preset("speedup/01")
    unused: ClassVar = "n_envs"


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nn.Linear(encoder.out_features, run.action_count)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs(1, native=False)
    source = experience.ExperienceSourceFirstLast(
        envs, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = losses.huber(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    run.standardize(net, target)  # So that the env's units do not matter.
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
