"""Ways to explore, under DQN: --bonus none, counts, rnd or icm, and --noisy in place of ε.

MountainCar pays -1 a step until the car reaches a flag, which takes a long run of the right
pushes. Random ones cancel out, so until then every action looks the same. A bonus for new states
gives the agent something to learn meanwhile.

A source's `shaper` is a function that changes the rewards, and the bonus is one. Reported scores
never include it. The noisy nets paper draws new noise at each step. Here one draw plays for many,
since only a consistent policy gets up the hill.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from ignite.engine import Engine, Events
from torch import nn

from ptan2 import (
    actions,
    agent,
    envs,
    experience,
    exploration,
    ignite,
    losses,
    nets,
    replay,
    schedules,
)
from ptan2.presets import BONUS_PRESETS, DQN_PRESETS, book_preset
from ptan2.run import Count, Fraction, NonNegative, PixelConfig, Positive, Run, Whole


@dataclass
class Config(PixelConfig):
    env: str = "MountainCar-v0"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    layer_norm: bool = True  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    adam_eps: Positive = 1e-8  # Adam's ε.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.
    warmup: Whole = 1000  # Learning starts after this many random steps.
    warmup_hold: Count = 1  # Each of those random actions lasts this many steps, on average.
    steps_per_update: Positive = 8  # The training frequency: env steps per gradient step.
    updates_per_collect: Count = 1  # Gradient steps in a row, between two collections.
    target_period: Count = 100  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.02  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 20_000  # Env steps over which that share falls.
    n_steps: Count = 5  # Steps of real reward before the bootstrap.
    noisy: bool = False  # Explore by noise in the weights, and not by ε.
    noisy_encoder: bool = True  # With --noisy, the encoder's dense layers are noisy too.
    sigma0: NonNegative = 0.1  # The noise that a layer starts with.
    noise_steps: Count = 800  # Env steps that one draw of the noise plays for.
    bonus: Literal["none", "counts", "rnd", "icm"] = "counts"  # A reward for what is new.
    learn_from: Literal["task", "both", "curiosity"] = "both"  # Which of the rewards count.
    bonus_scale: Positive = 1.0  # The bonus of a first visit, or for rnd and icm of an early step.
    bins: Count = 20  # counts: the parts that each dimension of a small observation is cut into.
    bits: Count = 32  # counts: the length of the hash that any other observation is counted by.
    bonus_lr: Positive = 1e-3  # rnd, icm: the model's learning rate.
    bonus_every: Count = 32  # rnd, icm: env steps between the model's gradient steps.

    presets: ClassVar = DQN_PRESETS.plus(BONUS_PRESETS.by_env).plus(
        {"MountainCar-v0": dict(steps=200_000, pass_mark=-130.0, pass_margin=20, eval_from=-195.0)},
        hidden=(128, 128), layer_norm=False, n_steps=3, sigma0=0.5,
    )  # fmt: skip
    named_presets: ClassVar = book_preset("exploration/02")


def main(run: Run[Config]) -> None:
    cfg = run.config

    def make_encoder(noisy: bool = False) -> Any:
        options = cfg.hidden, cfg.layer_norm, run.patch_encoder(), cfg.tanh
        return nets.encoder_for(run.observation_space, *options, noisy=noisy, sigma0=cfg.sigma0)

    encoder = make_encoder(cfg.noisy and cfg.noisy_encoder)
    sizes = encoder.out_features, run.action_count
    head = nets.NoisyLinear(*sizes, cfg.sigma0) if cfg.noisy else nn.Linear(*sizes)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector(0.0)
    policy = agent.DQNAgent(net, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    curiosity = exploration.curiosity_for(
        cfg.bonus,
        run.observation_space,
        run.action_space,
        make_encoder,
        run.sample_states,
        scale=cfg.bonus_scale,
        learn_from=cfg.learn_from,
        bins=cfg.bins,
        bits=cfg.bits,
        lr=cfg.bonus_lr,
        every=cfg.bonus_every,
        stacked_frames=envs.is_atari(cfg.env),
        device=run.device,
        seed=run.seed_for("bonus"),
    )
    env = envs.make_many(cfg.env, cfg.n_envs, **run.env_options)
    source = experience.ExperienceSourceFirstLast(
        env, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed, shaper=curiosity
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

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Any]:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = losses.huber(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.detach(), "bonus": curiosity and curiosity.mean_bonus}

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    if cfg.noisy:

        @engine.on(Events.GET_BATCH_STARTED)
        def play_with_one_draw() -> None:
            nets.hold_noise(net, seed=run.env_seed + source.env_steps // cfg.noise_steps)

        engine.add_event_handler(Events.ITERATION_STARTED, nets.set_noise, net, True)
    else:
        epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
        ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
