"""DQN with noisy nets (Fortunato et al. 2018).

There is no ε. The agent explores because its weights are noisy, and it learns how noisy each
should be. Every dense layer has noise, and an encoder's convolutions have none.
"""

import functools
from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, diagnostics, envs, experience, ignite, losses, nets, replay
from ptan2.presets import DQN_PRESETS, book_preset
from ptan2.run import Count, Fraction, NonNegative, PixelConfig, Positive, Run, Whole


@dataclass
class Config(PixelConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    layer_norm: bool = False  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    adam_eps: Positive = 1e-8  # Adam's ε.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.
    warmup: Whole = 1000  # Learning starts after this many random steps.
    warmup_hold: Count = 1  # Each of those random actions lasts this many steps, on average.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    updates_per_collect: Count = 1  # Gradient steps in a row, between two collections.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    returns_every: Count | None = None  # Gradient steps between checks of Q against real returns.
    sigma0: NonNegative = 0.5  # The noise that a layer starts with.
    noisy_encoder: bool = True  # The encoder's dense layers are noisy too, as in the paper.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs, and each env's pass mark.
    named_presets: ClassVar = book_preset("rainbow/04")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = nets.encoder_for(
        run.observation_space,
        cfg.hidden,
        cfg.layer_norm,
        run.patch_encoder(),
        cfg.tanh,
        noisy=cfg.noisy_encoder,
        sigma0=cfg.sigma0,
    )
    head = nets.NoisyLinear(encoder.out_features, run.action_count, cfg.sigma0)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DQNAgent(net, actions.ArgmaxActionSelector(), run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    env = envs.make_many(cfg.env, cfg.n_envs, **run.env_options)
    source = experience.ExperienceSourceFirstLast(env, player, cfg.gamma, env_seed=run.env_seed)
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
    held_out = functools.cache(run.sample_states)  # States of random play, never learned from.

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = losses.huber(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if run.updates % 100 == 0:
            run.log(mean_q=diagnostics.mean_q(net, held_out()))
            run.log(**diagnostics.signal_to_noise(net))
        if cfg.returns_every and run.updates % cfg.returns_every == 0:
            run.log(**diagnostics.q_and_returns(net, run.sample_episodes(net, cfg.gamma)))
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
