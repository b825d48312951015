"""Many envs side by side.

A forward pass costs little more for eight observations than for one, so acting gets cheaper.
A source takes a list of envs as it takes one.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, envs, experience, ignite, losses, nets, replay, schedules
from ptan2.presets import ATARI_DQN_PRESETS, book_preset
from ptan2.run import Count, Fraction, PixelConfig, Positive, Run, Whole


@dataclass
class Config(PixelConfig):
    env: str = "Pong"  # An Atari game, or any other env with discrete actions.
    n_envs: Count = 8  # Envs that are played side by side.
    clip_reward: bool = True  # Learn from rewards clipped to ±1. Reported scores stay real.
    episodic_life: bool = True  # A lost life ends the learner's episode.
    frame_size: Count = 75  # The side of the grey square that the screen is shrunk to.
    pixels: Literal["conv", "patches"] = "patches"  # The Nature DQN's encoder, or a cheaper one.
    hidden: tuple[int, ...] = (256,)  # The sizes of the dense layers.
    layer_norm: bool = False  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 7e-4  # Adam's learning rate.
    adam_eps: Positive = 1e-5  # Adam's ε.
    batch_size: Count = 64  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.
    warmup: Whole = 3000  # Learning starts after this many random steps.
    warmup_hold: Count = 1  # Each of those random actions lasts this many steps, on average.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    updates_per_collect: Count = 2  # Gradient steps in a row, between two collections.
    target_period: Count = 100  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.002  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 15_000  # Env steps over which that share falls.
    n_steps: Count = 5  # Steps of real reward before the bootstrap.

    # Long enough to measure the speed, and not to win.
    presets: ClassVar = ATARI_DQN_PRESETS.plus({"pong": dict(steps=20_000)})
    named_presets: ClassVar = book_preset("speedup/02")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = nets.encoder_for(
        run.observation_space, cfg.hidden, cfg.layer_norm, run.patch_encoder(), cfg.tanh
    )
    head = nn.Linear(encoder.out_features, run.action_count)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    env = [envs.make(cfg.env, **run.single_env_options) for _ in range(cfg.n_envs)]
    source = experience.ExperienceSourceFirstLast(
        env, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    storage = replay.storage_for(cfg.env, cfg.ram, cfg.store)
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=storage)
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        updates_per_collect=cfg.updates_per_collect,
        device=run.device,
    )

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
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
