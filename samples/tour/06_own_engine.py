"""DQN on your own Ignite Engine, with our handlers attached one at a time.

Everything above `run.attach` is ordinary library use. That call attaches the handlers for episodes,
evaluation, stopping and checkpoints, and then you run the engine. docs/ignite.md does it by hand.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay, schedules
from ptan2.presets import DQN_PRESETS
from ptan2.run import (
    Count,
    Fraction,
    NetOptions,
    Positive,
    ReplayOptions,
    Run,
    RunConfig,
    UnitOptions,
)


@dataclass
class Config(UnitOptions, NetOptions, ReplayOptions, RunConfig):
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.MLP(encoder.out_features, [], run.action_count)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(
        envs, player, cfg.gamma, steps_count=3, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

    @Engine
    def engine(engine: Engine, batch: experience.Batch) -> dict[str, float]:
        """What it returns goes to TensorBoard."""
        q, next_q = net(batch.states), target.target_model(batch.next_states)
        targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        loss = losses.huber(losses.td_error(q, batch.actions, targets)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.item(), "q": q.mean().item()}

    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, 0.02, 10_000)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    ignite.EpisodeFPSHandler(fps_mul=cfg.steps_per_update).attach(engine)

    @engine.on(ignite.EpisodeEvents.EPISODE_COMPLETED(every=50))
    def report(engine: Engine) -> None:
        metrics = engine.state.metrics
        print(f"step {source.env_steps}: mean reward {metrics['avg_reward']:.0f}")

    run.standardize(net, target)  # So that the env's units do not matter.
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
