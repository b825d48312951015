"""Many envs side by side.

A forward pass costs little more for eight observations than for one, so acting gets cheaper.
A source takes a list of envs as it takes one.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, envs, experience, ignite, losses, schedules
from ptan2.run import Count, DQNConfig, DQNRun, Fraction


@dataclass
class Config(DQNConfig):
    env: str = "Pong"
    """An Atari game, or any other env with discrete actions."""
    n_steps: Count = 3
    """Steps of real reward before the bootstrap."""
    eps_final: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 20_000
    """Env steps over which it falls."""

    # Long enough to measure the speed, and not to win.
    presets: ClassVar[dict[str, Any]] = {"pong": {"steps": 20_000, "store": "frames"}}


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nn.Linear(encoder.out_features, run.action_count)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    env = [
        envs.make(
            cfg.env,
            clip_reward=cfg.clip_reward,
            episodic_life=cfg.episodic_life,
            ram=cfg.ram,
            size=cfg.frame_size,
        )
        for _ in range(cfg.n_envs)
    ]
    source = experience.ExperienceSourceFirstLast(
        env, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())
    batches = run.make_batches(buffer)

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
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
